#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/observers/sidecar/squid_sidecar.h"
#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/events.h"
#include "harness/runtimes/docker/runtime.h"

namespace evpack::harness {

// The run's containers that are not the sandbox: its relays, and what lies behind them. Their own
// routes are not held against the run, so nobody may run the agent's commands there. A relay
// that is seen to be a Squid and nothing else becomes an enforcer.
class Sidecars : public Observer {
 public:
  // `engine` must outlive this.
  Sidecars(Recorder& recorder, const DockerEngine& engine,
           const std::vector<std::string>& /*containers*/)
      : recorder_(recorder), engine_(engine) {}
  void Use(DockerRuntime& /*runtime*/) {}

  void Amend(std::vector<v1::FenceReading>& readings) override;
  void Describe() override;
  std::vector<v1::Probe> Probe() override;
  void Begin() override;
  int changes() const override { return events_ ? events_->fd() : -1; }
  void Follow() override;
  void Kill() noexcept override { shut_.Set(); }
  std::optional<uint32_t> Confirm() override;
  void TearDown(v1::Teardown& teardown) override;
  void End() override;

 private:
  struct Sidecar {
    // The engine's, and the one by which a policy knows it.
    std::string container;
    std::string name;
    std::optional<std::string> health_check;
    bool entered = false;
    std::unique_ptr<SquidSidecar> squid;
    // Why a relay that runs a Squid is no enforcer.
    std::string why_not;
  };

  Sidecar& Meet(const v1::FenceReading& reading, const std::vector<v1::FenceReading>& all);
  void Recognise(const std::string& id, Sidecar& sidecar, const std::string& client);

  Recorder& recorder_;
  const DockerEngine& engine_;
  const Latch shut_;
  // By id.
  std::map<std::string, Sidecar> sidecars_;
  std::optional<EngineEvents> events_;
  int64_t begun_wall_ns_ = 0;
  std::vector<SquidSidecar*> squids_;
};

}  // namespace evpack::harness
