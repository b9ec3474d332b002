#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "evpack/v1/fence.pb.h"
#include "harness/observers/outputs/snapshot.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// Host paths that a sandbox must not see.
class HiddenPaths {
 public:
  explicit HiddenPaths(const std::vector<std::string>& paths);

  // Throws Error if one is, or lies below, the host's `mounted`, under whatever name.
  void RefuseExposure(const std::string& mounted) const;

 private:
  // Each of them and each folder above one, with the first that it would show.
  std::map<FileId, std::string> shown_;
};

// Where a file system is mounted writable below the host's `folder`, if anywhere.
std::optional<std::string> WritableMountBelow(const std::string& folder);

// Where the host's mounts show the cgroup that /proc/self/cgroup calls `path`, in the version 1
// hierarchy of `controller`, or in that of version 2 if this is empty.
std::vector<std::string> CgroupFolders(std::string_view controller, std::string_view path);

// A sandbox's mounts as the kernel reports them. It can still be read when the processes are gone.
class MountTable {
 public:
  // `init` must be alive, and the command not yet released. `spec` says which directories to search
  // in full, and which name to use for a host directory that has several.
  MountTable(pid_t init, const Spec& spec);

  // Adds the mounts, the devices among them and what cannot be modelled. A host socket that was
  // once found stays listed.
  void Read(v1::Fence& fence);

  void AddTo(MountedTrees& mounts) const;

 private:
  struct Known {
    v1::Mount mount;
    bool device = false;
  };

  void Survey(const v1::Mount& mount, const Spec& spec);
  void AddSockets(v1::Filesystem& filesystem);

  Fd mountinfo_;
  // By mount id, device and root. The agent can move a mount by renaming a directory above it,
  // which changes nothing that it can reach, so each keeps the path that it had at the start.
  std::map<std::string, Known> known_;
  std::set<std::string> scanned_;
  std::vector<Snapshot> snapshots_;
  std::set<std::string> sockets_;
  std::vector<std::string> read_only_;
  std::vector<v1::Unmodelled> doubts_;
};

}  // namespace evpack::harness
