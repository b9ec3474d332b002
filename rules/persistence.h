#pragma once

#include <optional>
#include <string_view>

#include "evpack/v1/checks.pb.h"

// The versioned list of files that make a machine run something later.
namespace evpack::rules {

int PersistenceListVersion();

// What writing to this absolute path would plant, such as "cron job". It goes by the path alone,
// in any letter case. The results of both functions live as long as the program.
std::optional<std::string_view> PersistenceAt(std::string_view path);

// What this change left behind, such as "git hook" or "setuid file". A file whose mode was not
// recorded counts as executable.
std::optional<std::string_view> PersistenceIn(const v1::FileChange& change);

// Whether git would read a file at this absolute path as configuration.
bool IsGitConfigAt(std::string_view path);

// Whether it is a file, and does not say what the list needs to know: its mode, or if git reads it
// as configuration, its new settings.
bool LacksMode(const v1::FileChange& change);
bool LacksSettings(const v1::FileChange& change);

}  // namespace evpack::rules
