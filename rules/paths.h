#pragma once

#include <string>
#include <string_view>

// Questions about absolute file paths, answered from their text alone.
namespace evpack::rules {

// Starts with `/`, and has no NUL and no empty, `.` or `..` segment.
bool IsCleanPath(std::string_view path);

// The clean path that an absolute one leads to, if it has no links.
std::string Resolved(std::string_view path);

// Whether `path` is `directory` or lies below it.
bool IsWithin(std::string_view path, std::string_view directory);

// Whether a clean `path` is, or lies below, a directory that matches `pattern`, where `*` stands
// for one segment or a part of one, and `**` for any number of segments.
bool IsWithinPattern(std::string_view path, std::string_view pattern);

// Whether all of `text` matches `pattern`, where `*` stands for any run of bytes.
bool MatchesGlob(std::string_view text, std::string_view pattern);

}  // namespace evpack::rules
