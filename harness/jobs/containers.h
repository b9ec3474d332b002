#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/observers/outputs/outputs.h"
#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

struct WatchedContainers {
  DockerRuntime& runtime;
  Outputs& outputs;
};

// Adds running containers as the sandbox, with all that watches them. The first is the agent's.
// `engine` must outlive the recorder. `add_runtime`, if given, adds a runtime of a derived class.
// Throws Error.
WatchedContainers AddContainers(Recorder& recorder, const DockerEngine& engine,
                                const std::vector<std::string>& containers,
                                const std::function<DockerRuntime&()>& add_runtime = nullptr);

}  // namespace evpack::harness
