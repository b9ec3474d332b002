#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/observers/outputs/git/config.h"

// Reads a directory tree that the agent may have shaped to defeat the reader.
namespace evpack::harness::scanning {

// What lies deeper than this is unreadable. It also bounds every recursion over a tree.
inline constexpr size_t kLongestPath = 8192;
inline constexpr size_t kLargestGitConfig = size_t{256} * 1024;

struct Stamp {
  dev_t device = 0;
  ino_t inode = 0;
  mode_t mode = 0;
  // These two are 0 for a directory, whose entries speak for themselves.
  off_t size = 0;
  int64_t changed_ns = 0;

  bool operator==(const Stamp&) const = default;
};

struct Node {
  std::string name;
  // All zero if the entry could not be looked at.
  Stamp stamp;
  nlink_t links = 0;
  std::string link_target;
  bool capabilities = false;
  // The entry, or the list of what it holds, could not be examined.
  bool unreadable = false;
  bool git_directory = false;
  // Git would read it as configuration. `config` is then null only if it could not be read.
  bool git_config = false;
  std::unique_ptr<GitConfig> config;
  // In order of name.
  std::vector<Node> children;

  const Node* Find(std::string_view child) const;
};

enum class Moment { kBeforeRun, kAfterRun };

// A node for `/`, with the one line of directories that leads to `path`, and all that lies at
// `path`, if anything does. The directories above have only a name and `git_directory`.
Node ReadTree(const std::string& path, Moment moment);

// The node at an absolute path, or null.
const Node* FindPath(const Node& top, std::string_view path);

}  // namespace evpack::harness::scanning
