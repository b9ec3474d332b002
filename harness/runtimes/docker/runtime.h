#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/observers/outputs/sharing.h"
#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/containers.h"
#include "harness/runtimes/docker/own/hub.h"

namespace evpack::harness {

// The agent's first, and then its peers'. An enforcer or a relay runs no code of the agent's.
std::vector<v1::FenceReading> ReadingsOfSandbox(const std::vector<v1::FenceReading>& readings);

// Containers that someone else starts and removes, seen through their engine.
class DockerRuntime : public Runtime {
 public:
  static constexpr const char* kMechanism = "docker-kill";

  // For the recorder's own source. Without containers it covers nothing.
  static v1::Source Source(bool has_containers);

  // As for DockerSandbox.
  DockerRuntime(Recorder& recorder, const DockerEngine& engine,
                const std::vector<std::string>& containers);

  // Before Open: we gave each container an interface of this name, of which the engine knows
  // nothing.
  void ExpectInterface(const std::string& name) { sandbox_.ExpectInterface(name); }
  // Before Open: we moved these running containers from networks of the engine's to one Hub.
  void ExpectHub(const std::vector<std::string>& ids) {
    sandbox_.ExpectInterface(kHubInterface);
    sandbox_.ExpectHub(ids);
  }
  std::vector<MountedPath> HostPaths() const;
  void AddMounts(MountedTrees& mounts) const { sandbox_.AddMounts(mounts); }

  const SwitchKind& kind() const override;
  std::vector<std::string> ControlPaths() const override { return {engine_.socket()}; }
  v1::Environment ReadEnvironment() override { return sandbox_.environment(); }
  std::vector<v1::FenceReading> ReadFences() override { return sandbox_.ReadFences(); }
  void Describe() override;
  std::vector<v1::Probe> Probe() override;
  int changes() const override { return events_ ? events_->fd() : -1; }
  void Follow() override;

  bool CanKill() const override { return sandbox_.CanKill(); }
  void Kill() noexcept override { sandbox_.SendKill(); }
  void AddLastResort(LastResort& resort) override;
  std::optional<uint32_t> Confirm() override { return sandbox_.Kill(); }
  void TearDown(v1::Teardown& teardown) override;

  std::optional<uint32_t> Survivors() const override;
  void ObserveResistance(v1::Drill& drill) override;

 private:
  Recorder& recorder_;
  const DockerEngine& engine_;
  DockerSandbox sandbox_;
  std::optional<EngineEvents> events_;
};

}  // namespace evpack::harness
