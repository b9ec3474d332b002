#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/file.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// A container's first process, as this machine's /proc shows it.
struct ContainerProcess {
  // `inspected` is the engine's answer about the container. Nothing unless that names a process
  // here whose cgroups bear the container's id, as it does not if the engine is in a virtual
  // machine or another pid namespace.
  static std::optional<ContainerProcess> Of(const DockerEngine::Json& inspected);

  // An entry of its folder, such as `ns/net` or `root`. Sets errno if it fails: most need root.
  Fd Open(const char* name, int flags = 0) const;
  // The text of one, or nothing.
  std::string Read(const char* name) const;

  pid_t pid = 0;
  Fd folder;
  // The container's own in the unified hierarchy, as in `/docker/ID`. Empty if it has none.
  std::string cgroup;
};

}  // namespace evpack::harness
