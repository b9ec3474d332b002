#include "harness/observers/outputs/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <memory>
#include <optional>

#include "base/file.h"
#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

std::optional<Stamp> StampOf(const Fd& fd) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return std::nullopt;
  return ToStamp(status);
}

bool IsAt(const Fd& fd, const Node& node) {
  const auto stamp = StampOf(fd);
  return stamp && stamp->device == node.stamp.device && stamp->inode == node.stamp.inode;
}

// A directory with no HEAD counts too: a `commondir` file elsewhere can send git to its hooks.
template <typename Has>
bool IsGitDirectory(std::string_view name, Has has) {
  return Lower(name) == ".git" || (has("objects") && has("refs")) ||
         (has("HEAD") && has("commondir"));
}

bool List(const Fd& directory, Node& node) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(ProcPath(directory).c_str()), closedir);
  if (!stream) return false;
  std::vector<std::string> names;
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return false;
  std::ranges::sort(names);
  for (std::string& name : names) node.children.push_back({.name = std::move(name)});
  return true;
}

// Holds one directory open at a time, so that depth costs no descriptors.
class Walker {
 public:
  Walker(Fd directory, size_t length, bool comparing)
      : here_(std::move(directory)), length_(length), comparing_(comparing) {}

  // Fills in `node`, an entry of the current directory.
  void Visit(Node& node, const Node* earlier) {
    length_ += 1 + node.name.size();
    node.unreadable =
        !Describe(node, earlier) || (S_ISDIR(node.stamp.mode) && !Descend(node, earlier));
    length_ -= 1 + node.name.size();
  }

 private:
  Fd Open(const Node& node) const {
    return Fd(openat(here_.get(), node.name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }

  bool Describe(Node& node, const Node* earlier) const {
    struct stat status {};
    if (fstatat(here_.get(), node.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    node.stamp = ToStamp(status);
    node.links = status.st_nlink;
    if (S_ISLNK(status.st_mode)) {
      std::string target(PATH_MAX, '\0');
      const ssize_t size = readlinkat(here_.get(), node.name.c_str(), target.data(), target.size());
      if (size < 0) return false;
      node.link_target = target.substr(0, size);
    } else if (S_ISREG(status.st_mode) && comparing_ &&
               (earlier == nullptr || earlier->stamp != node.stamp)) {
      const std::string path = ProcPath(here_) + "/" + node.name;
      node.capabilities = lgetxattr(path.c_str(), "security.capability", nullptr, 0) >= 0;
      return node.capabilities || errno == ENODATA || errno == ENOTSUP;
    }
    return true;
  }

  bool Descend(Node& node, const Node* earlier) {
    if (length_ > kLongestPath) return false;
    const auto above = StampOf(here_);
    Fd directory = Open(node);
    if (!above || !IsAt(directory, node)) return false;
    bool lifted = false;
    {
      Lift lift(directory, node.stamp.mode, R_OK | X_OK);
      // Without the right to search it, there would be no way back up.
      if (faccessat(directory.get(), ".", X_OK, AT_EACCESS) != 0 || !List(directory, node)) {
        return false;
      }
      lifted = lift.Release();
    }
    node.git_directory =
        IsGitDirectory(node.name, [&](const char* name) { return node.Find(name) != nullptr; });
    here_ = std::move(directory);
    for (Node& child : node.children)
      Visit(child, earlier != nullptr ? earlier->Find(child.name) : nullptr);
    Fd parent(openat(here_.get(), "..", O_PATH | O_CLOEXEC));
    if (lifted) chmod(ProcPath(here_).c_str(), node.stamp.mode & 07777);
    // If the directory was moved meanwhile, all that remains is unreadable.
    here_ = StampOf(parent).value_or(Stamp{}).inode == above->inode ? std::move(parent) : Fd();
    return true;
  }

  Fd here_;
  // Of the current path.
  size_t length_;
  bool comparing_;
};

}  // namespace

Stamp ToStamp(const struct stat& status) {
  Stamp stamp{status.st_dev, status.st_ino, status.st_mode};
  if (S_ISDIR(status.st_mode)) return stamp;
  stamp.owner = uint64_t{status.st_uid} << 32U | status.st_gid;
  stamp.size = status.st_size;
  stamp.changed_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  return stamp;
}

const Node* Node::Find(std::string_view child) const {
  const auto found = std::ranges::lower_bound(
      children, child, {}, [](const Node& node) { return std::string_view(node.name); });
  return found != children.end() && found->name == child ? &*found : nullptr;
}

const Node* Node::Below(std::string_view path) const {
  const Node* node = this;
  for (const std::string_view step : Split(path, '/')) {
    if (node != nullptr && !step.empty()) node = node->Find(step);
  }
  return node;
}

const Node* Tree::Find(std::string_view at) const {
  return rules::IsWithin(at, path) ? top.Below(at) : nullptr;
}

const Node* FindIn(const std::vector<const Tree*>& trees, std::string_view path) {
  for (const Tree* tree : trees) {
    if (const Node* node = tree->Find(path)) return node;
  }
  return nullptr;
}

Tree::Tree(std::string its_path, const Tree* earlier)
    : path(std::move(its_path)), top{.stamp = {.mode = S_IFDIR}} {
  const std::filesystem::path whole(path);
  Node* parent = &top;
  std::string above;
  for (const auto& name : whole.parent_path().relative_path()) {
    above.append("/").append(name.native());
    parent = &parent->children.emplace_back(Node{.name = name, .stamp = {.mode = S_IFDIR}});
    parent->git_directory = IsGitDirectory(parent->name, [&](const char* entry) {
      return faccessat(AT_FDCWD, (above + "/" + entry).c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    });
  }
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) return;
  Walker(Fd(open((above + "/").c_str(), O_PATH | O_CLOEXEC)), above.size(), earlier != nullptr)
      .Visit(parent->children.emplace_back(Node{.name = whole.filename()}),
             earlier != nullptr ? earlier->root() : nullptr);
}

}  // namespace evpack::harness::scanning
