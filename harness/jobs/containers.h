#pragma once

#include <string>
#include <vector>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

// Adds running containers as the sandbox, with all that watches them. The first is the agent's.
// `engine` must outlive the recorder. Throws Error.
DockerRuntime& AddContainers(Recorder& recorder, const DockerEngine& engine,
                             const std::vector<std::string>& containers);

}  // namespace evpack::harness
