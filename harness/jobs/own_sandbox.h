#pragma once

#include <string>

#include "harness/jobs/safe_exit.h"
#include "harness/observers/outputs/outputs.h"
#include "harness/recorder/recorder.h"
#include "harness/runtimes/bubblewrap/runtime.h"

namespace evpack::harness {

struct OwnSandbox {
  BubblewrapRuntime& runtime;
  Outputs& outputs;
  SafeExit& safe_exit;
};

// Adds the sandbox of `spec`, with the observers that the plan asks for, and starts its services.
// `via` is as for Via, or empty. `identity` is the agent's at the proxy. Other runs hear of its
// mounts if it has a command to run for an agent, which is then `spec.connected`. Throws Error.
OwnSandbox AddOwnSandbox(Recorder& recorder, Spec spec, const std::string& via,
                         const std::string& identity);

}  // namespace evpack::harness
