#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Reads the names and stamps of a directory tree that the agent may have shaped to defeat the
// reader.
namespace evpack::harness::scanning {

// What lies deeper than this is unreadable. It also bounds every recursion over a tree.
inline constexpr size_t kLongestPath = 8192;

struct Stamp {
  dev_t device = 0;
  ino_t inode = 0;
  mode_t mode = 0;
  // The rest is 0 for a directory, whose entries speak for themselves. The owner has the group too.
  uint64_t owner = 0;
  off_t size = 0;
  int64_t changed_ns = 0;

  bool operator==(const Stamp&) const = default;
};

Stamp ToStamp(const struct stat& status);

struct Node {
  std::string name;
  // All zero if the entry could not be looked at.
  Stamp stamp;
  nlink_t links = 0;
  std::string link_target;
  // Known only if it differs from an earlier tree's.
  bool capabilities = false;
  // The entry, or the list of what it holds, could not be examined.
  bool unreadable = false;
  bool git_directory = false;
  // In order of name.
  std::vector<Node> children;

  const Node* Find(std::string_view child) const;
  // By a relative path.
  const Node* Below(std::string_view path) const;
};

// Calls `visit` with each node and its path, which starts as that of `node`.
template <typename Visit>
void ForEach(const Node& node, std::string& path, const Visit& visit) {
  visit(node, std::as_const(path));
  for (const Node& child : node.children) {
    const size_t length = path.size();
    ForEach(child, path.append("/").append(child.name), visit);
    path.resize(length);
  }
}

struct Tree {
  // `its_path` is absolute, with links resolved, and is not `/`.
  explicit Tree(std::string its_path, const Tree* earlier = nullptr);

  // These are null if there is nothing at that absolute path, or it is not in the tree.
  const Node* Find(std::string_view at) const;
  const Node* root() const { return Find(path); }

  template <typename Visit>
  void ForEachNode(const Visit& visit) const {
    std::string at = path;
    if (root() != nullptr) ForEach(*root(), at, visit);
  }

  std::string path;
  // A node for `/`, with the one line of directories that leads to `path`, and all that lies there.
  // The directories above have only a name and `git_directory`.
  Node top;
};

// The node at an absolute path in the first of the trees that has it, or null.
const Node* FindIn(const std::vector<const Tree*>& trees, std::string_view path);

}  // namespace evpack::harness::scanning
