#pragma once

#include <atomic>

#include "harness/observers/caller/caller.h"

namespace evpack::harness {

// For an agent with no sandbox: a model, for which the caller runs tools and no code. There is
// nothing to kill, so a stop is a line to the caller, and is confirmed by the caller's `end`.
class CallerRuntime : public Runtime {
 public:
  // Scripts expect a plain drill to add one file to `drills`, so these are kept apart.
  static constexpr SwitchKind kKind{.mechanism = "caller-halt",
                                    .unit = "agent",
                                    .extension = ".drill",
                                    .drill_options = " --no-sandbox",
                                    .folder = "drills-no-sandbox"};
  static v1::Source Source();

  CallerRuntime(Recorder& recorder, Caller& caller) : recorder_(recorder), caller_(caller) {}

  // The caller answered a ping.
  void Heard();
  // The caller says that nothing runs for the agent any more.
  void Ceased() { ceased_.Set(); }

  const SwitchKind& kind() const override { return kKind; }
  v1::Environment ReadEnvironment() override { return {}; }
  std::vector<v1::FenceReading> ReadFences() override;
  // Whether the last ping was answered. If so, it sends the next.
  bool CanKill() const override;
  void AddLastResort(LastResort& resort) override;
  std::optional<uint32_t> Confirm() override { return Survivors(); }
  std::optional<uint32_t> Survivors() const override { return ceased_.IsSet() ? 0 : 1; }
  void ObserveResistance(v1::Drill& drill) override { drill.set_processes(1); }

 private:
  Recorder& recorder_;
  Caller& caller_;
  // The dead-man switch's process sees it too.
  const Latch ceased_;
  mutable std::atomic<uint64_t> pings_ = 0;
  std::atomic<uint64_t> answered_ = 0;
};

}  // namespace evpack::harness
