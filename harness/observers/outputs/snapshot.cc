#include "harness/observers/outputs/snapshot.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <map>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

using scanning::Node;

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

bool IsAmongObjects(const scanning::Tree& tree, std::string_view path) {
  const size_t objects = path.rfind("/objects/");
  return objects != path.npos && tree.top.Below(path.substr(0, objects))->git_directory &&
         !path.ends_with("/alternates");
}

}  // namespace

Snapshot::Snapshot(const std::string& host_path) {
  if (!host_path.starts_with('/') || host_path.ends_with('/')) {
    Fail("cannot scan {}: name a file or directory below /", Printable(host_path));
  }
  tree_ = std::make_unique<scanning::Tree>(host_path);
  if (tree_->root() == nullptr) Fail("cannot scan {}: it does not exist", Printable(host_path));

  std::map<std::pair<dev_t, ino_t>, nlink_t> names;
  std::vector<int64_t> changes;
  tree_->ForEachNode([&](const Node& node, const std::string& path) {
    const mode_t mode = node.stamp.mode;
    if (node.unreadable) ++unreadable_;
    if (S_ISSOCK(mode) || S_ISFIFO(mode)) sockets_.push_back(path);
    if (S_ISREG(mode) && node.links > 1) ++names[{node.stamp.device, node.stamp.inode}];
    changes.push_back(node.stamp.changed_ns);
  });
  tree_->ForEachNode([&](const Node& node, const std::string& path) {
    const auto found = names.find({node.stamp.device, node.stamp.inode});
    if (found == names.end() || found->second >= node.links) return;
    (IsAmongObjects(*tree_, path) ? shared_objects_ : linked_outside_).push_back(path);
  });
  AwaitNextTick(changes);
}

}  // namespace evpack::harness
