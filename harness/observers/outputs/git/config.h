#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reads git's configuration files as git-config(1) describes them, without running git.
namespace evpack::harness::scanning {

inline constexpr size_t kLargestGitConfig = size_t{256} * 1024;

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

// The entries of `after` that are new, or that now have the last word on their key.
GitConfig ChangedEntries(const GitConfig& before, const GitConfig& after);

// `section.*.key` for one that has a subsection, which can hold a secret.
std::string WithoutSubsection(const std::string& key);

}  // namespace evpack::harness::scanning
