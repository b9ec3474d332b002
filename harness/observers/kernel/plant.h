#pragma once

#include <string>

#include "evpack/v1/fence.pb.h"
#include "harness/runtimes/docker/container_process.h"

namespace evpack::harness::kernel {

// Writes the decoy that the plan calls `name` into a running container, for the user of its first
// process. It replaces nothing, follows no link, and writes on no mount of the host's. Returns the
// open file. Throws Error.
Fd PlantDecoy(const ContainerProcess& container, const v1::Fence& fence, const std::string& name);

}  // namespace evpack::harness::kernel
