#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/folder/drills.h"
#include "harness/recorder/dead_man.h"

// What a Recorder drives: one runtime, which confines, and any number of observers, which watch.
namespace evpack::harness {

// The steps of a run's life, in their order. A part does nothing at a step unless it overrides it.
// All but Kill are called on the recorder's own thread, for each part in the order in which they
// were added. A part's threads must be over when its destructor returns.
class Part {
 public:
  virtual ~Part() = default;

  // Before the start: appends what the agent is given, such as credentials and stores.
  virtual void Describe() {}
  // Tries the ways out that this part guards.
  virtual std::vector<v1::Probe> Probe() { return {}; }
  // The last step before the start.
  virtual void Begin() {}
  virtual void AddToStart(v1::Start& /*start*/) const {}
  // The start is on record, and the agent is not yet let go.
  virtual void Started() {}

  // Follow is called when this descriptor is readable, and at least once a second.
  virtual int changes() const { return -1; }
  virtual void Follow() {}

  // Kills whatever this part runs for the agent. It is called on any thread, at any step and any
  // number of times. It must wait for nothing, and call nothing of the recorder's.
  virtual void Kill() noexcept {}
  // The same, for the dead-man switch to do.
  virtual void AddLastResort(LastResort& /*resort*/) {}
  // After Kill, and in the reverse order: waits for the deaths, and yields every act that is still
  // pending. Returns how many survive, if that is known. It may be called again.
  virtual std::optional<uint32_t> Confirm() { return 0; }

  // In the reverse order, after the end: adds its survivors and what it saw destroyed. One that
  // cannot tell clears the number.
  virtual void TearDown(v1::Teardown& /*teardown*/) {}
};

class Runtime : public Part {
 public:
  virtual const SwitchKind& kind() const = 0;
  // The host paths, besides the stop socket and the keys, that control the sandbox.
  virtual std::vector<std::string> ControlPaths() const { return {}; }

  virtual v1::Environment ReadEnvironment() = 0;
  // As the enforcer reports them, with no phase and the agent's first. Throws Error.
  virtual std::vector<v1::FenceReading> ReadFences() = 0;

  // Whether nothing runs in it until Release.
  virtual bool holds_back() const { return false; }
  virtual void Release() {}
  // Becomes readable when the command has ended, if the runtime runs one. Its status is known
  // after Confirm.
  virtual int ended() const { return -1; }
  virtual std::optional<int> status() const { return std::nullopt; }

  // For heartbeats, on a thread of theirs: whether a kill would arrive, or is no longer needed.
  virtual bool CanKill() const = 0;
  // On the same thread, when heartbeats are late: leaves the recorder more of the CPU, if it can.
  virtual void MakeWay() const {}
  // For drills. Neither kills. The second notes how the workload is seen to resist, and throws
  // Error if it has ended.
  virtual std::optional<uint32_t> Survivors() const = 0;
  virtual void ObserveResistance(v1::Drill& drill) = 0;
};

// It declares its sources in its constructor, and gives the recorder's Report what it sees.
class Observer : public Part {
 public:
  // Adds what it enforces to the runtime's readings, and readings of what it runs.
  virtual void Amend(std::vector<v1::FenceReading>& /*readings*/) {}
  // Gets the readings as they are once every observer has amended them.
  virtual void Note(const std::vector<v1::FenceReading>& /*readings*/) {}
  // After the teardown: ends each of its sources, with the number of records that it lost.
  virtual void End() = 0;
};

}  // namespace evpack::harness
