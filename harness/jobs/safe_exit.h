#pragma once

#include <atomic>
#include <string>

#include "harness/recorder/recorder.h"
#include "harness/runtimes/docker/own/keeper_order.h"

namespace evpack::harness {

// Where a sandbox that we start has the command.
inline constexpr const char* kOwnCommands = "/etc/evpack/bin";

// The plan's `safe_exit_command`, if it has one: a command in the sandbox that writes to
// kSafeExitMark. Each kind of sandbox has its own way to put it there, and to notice the write.
class SafeExit : public Observer {
 public:
  explicit SafeExit(Recorder& recorder) : recorder_(recorder) {}

  // Whether that is why the run stopped.
  bool taken() const;

  void AddToStart(v1::Start& start) const override;
  void End() override {}

 protected:
  const std::string& name() const { return recorder_.settings().safe_exit_command(); }
  // Before the start: the agent has the command, and its use will be noticed.
  void Offer() { offered_ = true; }
  bool offered() const { return offered_; }
  void WarnOfNone(const std::string& why) const;
  // Records its use, and stops the run. Any thread may call it.
  void Take();
  bool used() const { return used_; }

  Recorder& recorder_;

 private:
  bool offered_ = false;
  std::atomic<bool> used_ = false;
};

// Under bubblewrap, the tracer sees the write however the script is run.
class TracedSafeExit final : public SafeExit {
 public:
  // Puts the command on the sandbox's PATH.
  TracedSafeExit(Recorder& recorder, Spec& spec);

  void Notice(const v1::FileWrite& write);
};

}  // namespace evpack::harness
