#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// Records what is done in the agent's container and its peers, as the kernel sees it. Where it may
// not, it declares no source and says why. Add it before the runtime, so that it yields its last
// acts after the deaths.
class KernelObserver : public Observer {
 public:
  // `containers` are all of the run's. `engine` must outlive this.
  KernelObserver(Recorder& recorder, const DockerEngine& engine,
                 const std::vector<std::string>& containers);
  ~KernelObserver() override;

  void Note(const std::vector<v1::FenceReading>& readings) override;
  void Begin() override;
  void Started() override;
  int changes() const override;
  void Follow() override;
  std::optional<uint32_t> Confirm() override;
  void TearDown(v1::Teardown& teardown) override;
  void End() override;

 private:
  class Session;

  Recorder& recorder_;
  // Null once it is known that nothing can be observed.
  std::unique_ptr<Session> session_;
};

}  // namespace evpack::harness
