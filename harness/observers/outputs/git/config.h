#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/checks.pb.h"

// Reads git's configuration files as git-config(1) describes them, without running git.
namespace evpack::harness::scanning {

struct GitEntry {
  // As `git config --list` prints it.
  std::string key;
  // Absent for a key with no `=`.
  std::optional<std::string> value;

  auto operator<=>(const GitEntry&) const = default;
};
using GitConfig = std::vector<GitEntry>;

// Nothing if the text is malformed or holds a NUL. Includes are not followed.
std::optional<GitConfig> ParseGitConfig(std::string_view text);

// Adds the entries of `after` that are new, or that now have the last word on their key.
void AddChangedSettings(const GitConfig& before, const GitConfig& after, v1::FileChange& change);

// The paths that it includes, on any condition, as they are written.
std::vector<std::string> IncludedPaths(const GitConfig& config);

}  // namespace evpack::harness::scanning
