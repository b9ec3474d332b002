#pragma once

#include <map>
#include <optional>
#include <string>

#include "evpack/v1/fence.pb.h"
#include "harness/observers/outputs/snapshot.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// What the engine's records do not say of the host's folders that containers mount.
class HostMounts {
 public:
  // `engine` must outlive this.
  explicit HostMounts(const DockerEngine& engine) : engine_(engine) {}

  // Adds the sockets in the mounts of that container's fence, and the doubts about them. A folder
  // is examined when it is first seen.
  void Examine(const std::string& container, v1::Fence& fence);

  bool Contains(const std::string& host_path) const { return folders_.contains(host_path); }
  // Whether the agent may have put a link on the way to one of them. The engine follows links anew
  // each time that a container starts.
  bool MayBeRedirected() const;
  // Those that were examined so far.
  void AddTo(MountedTrees& mounts) const;

 private:
  struct Folder {
    // Nothing if it could not be examined.
    std::optional<Snapshot> before;
    bool same_for_engine = false;
    std::optional<std::string> writable_below;
    bool writable = false;
  };

  Folder Survey(const std::string& container, const v1::Mount& mount) const;

  const DockerEngine& engine_;
  std::map<std::string, Folder> folders_;
};

}  // namespace evpack::harness
