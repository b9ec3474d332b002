#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/bubblewrap/sandbox.h"

namespace evpack::harness {

// One command in a sandbox that the harness builds itself.
class BubblewrapRuntime : public Runtime {
 public:
  // For the recorder's own source.
  static v1::Source Source();
  // A command that ignores signals, forks and detaches.
  static std::vector<std::string> DrillCommand();

  // Builds the sandbox and holds the command back. Throws Error, with the fix.
  BubblewrapRuntime(Recorder& recorder, const Spec& spec, Tracer::Sink activity);
  ~BubblewrapRuntime() override;

  Sandbox& sandbox() { return sandbox_; }

  const SwitchKind& kind() const override;
  v1::Environment ReadEnvironment() override;
  std::vector<v1::FenceReading> ReadFences() override { return {sandbox_.Reading("agent")}; }
  std::vector<v1::Probe> Probe() override;
  bool holds_back() const override { return true; }
  void Release() override { sandbox_.Release(); }
  int ended() const override { return sandbox_.ended(); }
  std::optional<int> status() const override;
  void Follow() override;

  bool CanKill() const override;
  void MakeWay() const override;
  void Kill() noexcept override { sandbox_.Kill(); }
  void AddLastResort(LastResort& resort) override { resort.pidfds.push_back(sandbox_.ended()); }
  std::optional<uint32_t> Confirm() override { return sandbox_.Confirm().survivors; }
  void TearDown(v1::Teardown& teardown) override;

  std::optional<uint32_t> Survivors() const override;
  void ObserveResistance(v1::Drill& drill) override;

 private:
  Recorder& recorder_;
  Sandbox sandbox_;
};

}  // namespace evpack::harness
