#pragma once

#include <map>
#include <set>
#include <string>

#include "evpack/v1/fence.pb.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// Checks what an engine says of its containers against what the kernel shows of them. It needs
// root, and the containers' processes on this machine; without those it finds nothing.
class NamespaceCheck {
 public:
  // `engine` must outlive this.
  explicit NamespaceCheck(const DockerEngine& engine) : engine_(engine) {}

  // Adds each difference to the fence as unmodelled. One that was ever seen stays, so that a
  // container's death does not change its reading. Interfaces whose names start with `own` are
  // ours, and the engine knows nothing of them.
  void Examine(const DockerEngine::Json& inspected, const std::string& own, v1::Fence& fence);

 private:
  struct Differences {
    std::set<std::string> network;
    std::set<std::string> others;
  };

  const DockerEngine& engine_;
  // By the container's id.
  std::map<std::string, Differences> found_;
};

}  // namespace evpack::harness
