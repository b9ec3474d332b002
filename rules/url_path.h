#pragma once

#include <string_view>

namespace evpack::rules {

// Whether no server would drop, merge or climb out of any of its segments.
bool IsPlainUrlPath(std::string_view path);

// The part of a plain path that has one spelling and that patterns can tell apart: up to its first
// escape, and no longer than the longest path prefix.
std::string_view CertainPart(std::string_view path);

}  // namespace evpack::rules
