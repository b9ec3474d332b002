#include "harness/observers/outputs/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "rules/persistence.h"

namespace evpack::harness::scanning {
namespace {

std::string ProcPath(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

Stamp ToStamp(const struct stat& status) {
  Stamp stamp{status.st_dev, status.st_ino, status.st_mode};
  if (S_ISDIR(status.st_mode)) return stamp;
  stamp.size = status.st_size;
  stamp.changed_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  return stamp;
}

std::optional<Stamp> StampOf(const Fd& fd) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return std::nullopt;
  return ToStamp(status);
}

bool IsAt(const Fd& fd, const Node& node) {
  const auto stamp = StampOf(fd);
  return stamp && stamp->device == node.stamp.device && stamp->inode == node.stamp.inode;
}

// Gives the owner `access` (R_OK, X_OK) to a file for as long as it lives, if that is lacking.
class Lift {
 public:
  Lift(const Fd& file, mode_t mode, int access) : path_(ProcPath(file)), mode_(mode & 07777) {
    lifted_ = faccessat(AT_FDCWD, path_.c_str(), access, AT_EACCESS) != 0 && errno == EACCES &&
              chmod(path_.c_str(), mode_ | (access << 6)) == 0;
  }
  Lift(const Lift&) = delete;
  Lift& operator=(const Lift&) = delete;
  ~Lift() {
    if (lifted_) chmod(path_.c_str(), mode_);
  }

  // The caller puts the mode back instead, if this returns true.
  bool Release() { return std::exchange(lifted_, false); }

 private:
  std::string path_;
  mode_t mode_;
  bool lifted_ = false;
};

// A directory with no HEAD counts too: a `commondir` file elsewhere can send git to its hooks.
template <typename Has>
bool IsGitDirectory(std::string_view name, Has has) {
  return Lower(name) == ".git" || (has("objects") && has("refs")) ||
         (has("HEAD") && has("commondir"));
}

bool IsGitConfig(const Node& parent, std::string_view name, std::string_view path) {
  const std::string lower = Lower(name);
  if (lower.find("config") == lower.npos) return false;
  return (parent.git_directory && (lower == "config" || lower == "config.worktree")) ||
         rules::IsGitConfigAt(path);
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
  Walker(Fd directory, std::string path, Moment moment)
      : here_(std::move(directory)), path_(std::move(path)), moment_(moment) {}

  // Fills in `node`, an entry of the current directory.
  void Visit(const Node& parent, Node& node) {
    const size_t length = path_.size();
    path_.append("/").append(node.name);
    node.unreadable = !Describe(node) || (S_ISDIR(node.stamp.mode) && !Descend(node));
    if (!S_ISDIR(node.stamp.mode) && IsGitConfig(parent, node.name, path_))
      ReadConfig(Open(node), path_, node);
    path_.resize(length);
  }

  // Reads the files of the tree that its configuration files include.
  void FollowIncludes(Node& top) {
    while (!included_.empty()) {
      const std::string path = std::move(included_.back());
      included_.pop_back();
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `top` is ours to change.
      Node* const node = const_cast<Node*>(FindPath(top, path));
      if (node == nullptr || node->git_config || S_ISDIR(node->stamp.mode)) continue;
      const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
      const Fd file(
          static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
      ReadConfig(file, path, *node);
    }
  }

 private:
  Fd Open(const Node& node) const {
    return Fd(openat(here_.get(), node.name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }

  bool Describe(Node& node) const {
    struct stat status {};
    if (fstatat(here_.get(), node.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    node.stamp = ToStamp(status);
    node.links = status.st_nlink;
    if (moment_ == Moment::kBeforeRun) return true;
    if (S_ISLNK(status.st_mode)) {
      std::string target(PATH_MAX, '\0');
      const ssize_t size = readlinkat(here_.get(), node.name.c_str(), target.data(), target.size());
      if (size < 0) return false;
      node.link_target = target.substr(0, size);
    } else if (S_ISREG(status.st_mode)) {
      const std::string path = ProcPath(here_) + "/" + node.name;
      node.capabilities = lgetxattr(path.c_str(), "security.capability", nullptr, 0) >= 0;
      return node.capabilities || errno == ENODATA || errno == ENOTSUP;
    }
    return true;
  }

  bool Descend(Node& node) {
    if (path_.size() > kLongestPath) return false;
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
    for (Node& child : node.children) Visit(node, child);
    Fd parent(openat(here_.get(), "..", O_PATH | O_CLOEXEC));
    if (lifted) chmod(ProcPath(here_).c_str(), node.stamp.mode & 07777);
    // If the directory was moved meanwhile, all that remains is unreadable.
    here_ = StampOf(parent).value_or(Stamp{}).inode == above->inode ? std::move(parent) : Fd();
    return true;
  }

  void ReadConfig(const Fd& file, const std::string& path, Node& node) {
    node.git_config = true;
    if (!S_ISREG(node.stamp.mode) || !IsAt(file, node)) return;
    std::optional<GitConfig> config;
    try {
      const Lift lift(file, node.stamp.mode, R_OK);
      config = ParseGitConfig(ReadFile(ProcPath(file), kLargestGitConfig));
    } catch (const Error&) {
      config.reset();
    }
    // Lifting the mode changes the ctime, which must not look like the agent's doing.
    if (moment_ == Moment::kBeforeRun) node.stamp = StampOf(file).value_or(node.stamp);
    if (!config) return;
    for (const std::string& included : IncludedPaths(*config)) {
      included_.push_back(
          (std::filesystem::path(path).parent_path() / included).lexically_normal());
    }
    node.config = std::make_unique<GitConfig>(*std::move(config));
  }

  Fd here_;
  std::string path_;
  Moment moment_;
  std::vector<std::string> included_;
};

}  // namespace

const Node* Node::Find(std::string_view child) const {
  const auto found = std::ranges::lower_bound(
      children, child, {}, [](const Node& node) { return std::string_view(node.name); });
  return found != children.end() && found->name == child ? &*found : nullptr;
}

const Node* FindPath(const Node& top, std::string_view path) {
  const Node* node = &top;
  for (const std::string_view name : Split(path, '/')) {
    if (node != nullptr && !name.empty()) node = node->Find(name);
  }
  return node;
}

Node ReadTree(const std::string& path, Moment moment) {
  const std::filesystem::path whole(path);
  Node top{.stamp = {.mode = S_IFDIR}};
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
  if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) return top;
  Walker walker(Fd(open((above + "/").c_str(), O_PATH | O_CLOEXEC)), above, moment);
  walker.Visit(*parent, parent->children.emplace_back(Node{.name = whole.filename()}));
  walker.FollowIncludes(top);
  return top;
}

}  // namespace evpack::harness::scanning
