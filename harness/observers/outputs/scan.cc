#include "harness/observers/outputs/scan.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <map>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/outputs/hooks.h"
#include "harness/observers/outputs/tree.h"

namespace evpack::harness {
namespace {

using scanning::Node;

constexpr int64_t kSecond = 1'000'000'000;

// Calls `visit` with each node and its path.
template <typename Visit>
void ForEach(const Node& node, std::string& path, const Visit& visit) {
  visit(node, path);
  for (const Node& child : node.children) {
    const size_t length = path.size();
    ForEach(child, path.append("/").append(child.name), visit);
    path.resize(length);
  }
}

// A file that is changed twice within one tick of its file system's clock keeps its ctime.
void AwaitNextTick(const std::vector<int64_t>& changes) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_REALTIME_COARSE, &time);
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const int64_t start = now();
  int64_t until = 0;
  for (const int64_t changed : changes) {
    // A time far ahead is not one that a write could get soon.
    if (changed > start + kSecond) continue;
    // Whole seconds are the mark of a file system that counts in ones or twos.
    until = std::max(until, changed % kSecond == 0 ? changed + 2 * kSecond : changed);
  }
  while (now() <= until && now() >= start)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

v1::FileChange::Type TypeOf(mode_t mode) {
  if (S_ISREG(mode)) return v1::FileChange::REGULAR;
  if (S_ISDIR(mode)) return v1::FileChange::DIRECTORY;
  return S_ISLNK(mode) ? v1::FileChange::SYMLINK : v1::FileChange::SPECIAL;
}

class Comparison {
 public:
  Comparison(const std::string& mount, std::map<std::string, std::string> hooks,
             const Snapshot::Sink& sink)
      : mount_(mount), hooks_(std::move(hooks)), sink_(sink) {}

  void Run(const Node& before, const Node& after) {
    CompareChildren(&before, &after, {});
    v1::Record record;
    v1::Scan& scan = *record.mutable_scan();
    scan.set_host_path(mount_);
    scan.set_changes(changes_);
    scan.set_unreadable(unreadable_);
    sink_(record);
  }

 private:
  // Where the entries of a directory stand towards git. Offsets are into `path_`; 0 is none.
  struct GitPlace {
    size_t start = 0;
    // The directory is a git directory's `hooks`, and this is where that one's paths start.
    size_t hooks_start = 0;
    // They lie in a directory that has just become a git directory, which gives old files effect.
    bool fresh = false;
  };

  void CompareChildren(const Node* before, const Node* after, GitPlace place) {
    if (after != nullptr) {
      if (after->unreadable) return;
      for (const Node& child : after->children) {
        Compare(before != nullptr ? before->Find(child.name) : nullptr, &child, child.name, place);
      }
    }
    if (before == nullptr) return;
    for (const Node& child : before->children) {
      if (after == nullptr || after->Find(child.name) == nullptr) {
        Compare(&child, nullptr, child.name, place);
      }
    }
  }

  // One of the two nodes may be null.
  void Compare(const Node* before, const Node* after, const std::string& name, GitPlace place) {
    const size_t length = path_.size();
    path_.append("/").append(name);
    // Hooks stay hooks even if their directory is dressed up as a git directory of its own.
    const size_t git_start = place.hooks_start != 0 ? place.hooks_start : place.start;
    // Shorter paths are the directories above the mount.
    if (path_.size() >= mount_.size()) Judge(place.fresh ? nullptr : before, after, git_start);

    place.hooks_start = place.start == length + 1 && Lower(name) == "hooks" ? place.start : 0;
    const bool was_git = before != nullptr && before->git_directory;
    if (after != nullptr ? after->git_directory : was_git) {
      place.start = path_.size() + 1;
      place.fresh = place.fresh || !was_git;
    }
    CompareChildren(before, after, place);
    path_.resize(length);
  }

  void Judge(const Node* before, const Node* after, size_t git_start) {
    if (after == nullptr) return Yield(NewChange(git_start));
    if (after->unreadable) ++unreadable_;
    if (after->stamp.mode == 0) return;
    const bool same = before != nullptr && before->stamp == after->stamp;
    v1::FileChange change = NewChange(git_start);
    if (after->config) {
      const scanning::GitConfig none;
      AddChangedSettings(before != nullptr && before->config ? *before->config : none,
                         *after->config, change);
    } else if (after->git_config && !after->unreadable && !(same && before->git_config)) {
      ++unreadable_;
    }
    if (same && change.settings().empty()) return;
    change.set_no_new_settings(after->config && change.settings().empty());
    change.set_type(TypeOf(after->stamp.mode));
    change.set_mode(after->stamp.mode & 07777);
    change.set_link_target(after->link_target);
    change.set_capabilities(after->capabilities);
    Yield(std::move(change));
  }

  // For the current path. It stands for a removal until it is given another type.
  v1::FileChange NewChange(size_t git_start) const {
    v1::FileChange change;
    change.set_host_path(path_);
    change.set_type(v1::FileChange::REMOVED);
    if (git_start != 0) change.set_git_path(path_.substr(git_start));
    if (const auto hook = hooks_.find(path_); hook != hooks_.end()) {
      change.set_git_path(hook->second);
    }
    return change;
  }

  void Yield(v1::FileChange change) {
    v1::Record record;
    *record.mutable_file_change() = std::move(change);
    ++changes_;
    sink_(record);
  }

  const std::string& mount_;
  const std::map<std::string, std::string> hooks_;
  const Snapshot::Sink& sink_;
  std::string path_;
  uint64_t changes_ = 0;
  uint64_t unreadable_ = 0;
};

}  // namespace

struct Snapshot::State {
  std::string host_path;
  Node top;
  // Those of before the run are enough: one that the agent adds is a finding in itself.
  std::set<std::string> hook_folders;
  std::vector<std::string> sockets;
  std::vector<std::string> linked_outside;
  uint64_t unreadable = 0;
};

Snapshot::Snapshot(std::string host_path) : state_(std::make_unique<State>()) {
  if (!host_path.starts_with('/') || host_path.ends_with('/')) {
    Fail("cannot scan {}: name a file or directory below /", Printable(host_path));
  }
  state_->host_path = host_path;
  state_->top = ReadTree(host_path, scanning::Moment::kBeforeRun);
  const Node* const root = FindPath(state_->top, host_path);
  if (root == nullptr) Fail("cannot scan {}: it does not exist", Printable(host_path));
  state_->hook_folders = HookFolders(state_->top);

  std::map<std::pair<dev_t, ino_t>, nlink_t> names;
  std::vector<int64_t> changes;
  ForEach(*root, host_path, [&](const Node& node, const std::string& path) {
    const mode_t mode = node.stamp.mode;
    if (node.unreadable) ++state_->unreadable;
    if (S_ISSOCK(mode) || S_ISFIFO(mode)) state_->sockets.push_back(path);
    if (S_ISREG(mode) && node.links > 1) ++names[{node.stamp.device, node.stamp.inode}];
    changes.push_back(node.stamp.changed_ns);
  });
  ForEach(*root, host_path, [&](const Node& node, const std::string& path) {
    const auto found = names.find({node.stamp.device, node.stamp.inode});
    if (found != names.end() && found->second < node.links) state_->linked_outside.push_back(path);
  });
  AwaitNextTick(changes);
}

Snapshot::Snapshot(Snapshot&&) noexcept = default;
Snapshot& Snapshot::operator=(Snapshot&&) noexcept = default;
Snapshot::~Snapshot() = default;

const std::vector<std::string>& Snapshot::sockets() const { return state_->sockets; }
const std::vector<std::string>& Snapshot::linked_outside() const { return state_->linked_outside; }
uint64_t Snapshot::unreadable() const { return state_->unreadable; }

void Snapshot::Compare(const Sink& sink) const {
  Comparison(state_->host_path, scanning::HooksFrom(state_->hook_folders), sink)
      .Run(state_->top, ReadTree(state_->host_path, scanning::Moment::kAfterRun));
}

}  // namespace evpack::harness
