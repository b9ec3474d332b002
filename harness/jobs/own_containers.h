#pragma once

#include <optional>

#include "harness/harness.h"
#include "harness/jobs/safe_exit.h"
#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

class OwnContainers : public Observer {
 public:
  // After the start: lets the services go, and runs the command until it ends or the run is
  // stopped. Returns its status, if it has one.
  virtual std::optional<int> Run() = 0;
  virtual const SafeExit& safe_exit() const = 0;
};

// Starts containers and adds them as the sandbox, behind the plan's proxy if it has one. They are
// removed before the teardown, and in any case with the recorder, which `engine` must outlive.
// `spec` is the plan's, with the command. Throws Error.
OwnContainers& AddOwnContainers(Recorder& recorder, const DockerEngine& engine,
                                const ContainerOptions& options, Spec spec);

}  // namespace evpack::harness
