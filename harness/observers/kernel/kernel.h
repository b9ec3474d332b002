#pragma once

#include <string>
#include <vector>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

class KernelObserver : public Observer {
 public:
  KernelObserver(Recorder& /*recorder*/, const DockerEngine& /*engine*/,
                 const std::vector<std::string>& /*containers*/) {}
  void End() override {}
};

}  // namespace evpack::harness
