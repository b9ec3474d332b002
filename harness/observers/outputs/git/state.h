#pragma once

#include <optional>
#include <string_view>

#include "harness/observers/outputs/git/config.h"

// The files of a git directory, other than its configuration, that say what git is to run or where
// it is to look, and two that its hooks and direnv read in part. Each is read as entries whose keys
// start with `state.`.
namespace evpack::harness::scanning {

// The name for a package.json from which a live hook's manager takes its commands.
inline constexpr std::string_view kManifestState = "/package.json";
// And for a file of variables that direnv loads.
inline constexpr std::string_view kVariablesState = "/.env";

// `name` is a path from a git directory, or `.git` for a file of that name. It is in lower case.
bool IsGitState(std::string_view name);
// Whether it belongs to a rebase or the like, and so comes and goes in ordinary work.
bool IsOfAnOperation(std::string_view name);
// Nothing if it is malformed.
std::optional<GitConfig> ParseGitState(std::string_view name, std::string_view text);

}  // namespace evpack::harness::scanning
