#pragma once

#include <string>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "evpack/v1/fence.pb.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// If the container's fence says that the host is out of reach, tries a canary of ours on each of
// the addresses in the engine's network namespace, from the container's. There are no probes
// without root, nor if the container has no interface but loopback and those that start with `own`.
// Throws Error.
std::vector<v1::Probe> ProbeHostAddresses(const DockerEngine& engine, const std::string& id,
                                          const v1::Fence& fence, const std::string& own);

}  // namespace evpack::harness
