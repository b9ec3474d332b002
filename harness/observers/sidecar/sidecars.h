#pragma once

#include <string>
#include <vector>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

class Sidecars : public Observer {
 public:
  Sidecars(Recorder& /*recorder*/, const DockerEngine& /*engine*/,
           const std::vector<std::string>& /*containers*/) {}
  void Use(DockerRuntime& /*runtime*/) {}
  void End() override {}
};

}  // namespace evpack::harness
