#pragma once

#include <string>
#include <vector>

#include "harness/runtimes/docker/container_process.h"

namespace evpack::harness {

struct LiveInterface {
  std::string name;
  int index = 0;
  // As in 02:42:ac:11:00:02.
  std::string hardware;
};

// The interfaces that are up in a container, but for loopback and those whose names start with
// `own`, if that is not empty. None if we may not enter its network, or if it has ended.
std::vector<LiveInterface> LiveInterfaces(const ContainerProcess& process, const std::string& own);

}  // namespace evpack::harness
