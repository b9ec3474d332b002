#pragma once

#include <poll.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "harness/folder/folder.h"
#include "harness/recorder/checkpoint_feed.h"
#include "harness/recorder/journal.h"
#include "harness/recorder/kill_switch.h"
#include "harness/recorder/parts.h"
#include "harness/recorder/stop_conditions.h"
#include "harness/system/aside.h"

namespace evpack::harness {

// A record with this body, which is any member of Record.body.
v1::Record RecordOf(const google::protobuf::Message& body);

// One run's life, whatever its sandbox and whatever it is for. A job makes one, adds its parts, and
// takes these steps: Open, RecordSetting, Probe, Start, Wait, Halt, End, TearDown, Seal and Close.
//
// Four threads keep a stop from waiting for anything. The job's own takes the steps; the
// KillSwitch's kills; the Journal's writes; and one sends heartbeats from the start to the
// teardown. The steps throw Error. A run that fails before its start leaves no file.
class Recorder {
 public:
  struct Setup {
    Key key;
    // Its `run_id` names the stop socket too.
    StreamOptions stream;
    // The recorder's own, which holds the runtime's records.
    v1::Source source;
    // The pack. With no path it is made in memory, and `name` alone is for `evpack stop` to show.
    StreamFile::Place pack;
    // For a drill or a fence test: only the recorder's own records of these kinds are kept.
    std::set<v1::Record::BodyCase> only;
    // If not empty, a file or a pipe to which checkpoints are appended.
    std::string checkpoints;
  };

  // Takes over the process's signals, so make it before any thread. `folder` must outlive it.
  Recorder(const Folder& folder, config::PlanFile file, Setup setup, Tell tell);
  ~Recorder();

  // Before Open. There is at most one runtime.
  template <typename Made, typename... Arguments>
  Made& Add(Arguments&&... arguments) {
    auto part = std::make_unique<Made>(*this, std::forward<Arguments>(arguments)...);
    Made& made = *part;
    const std::lock_guard lock(mutex_);
    if constexpr (std::is_base_of_v<Runtime, Made>) runtime_ = &made;
    if constexpr (std::is_base_of_v<Observer, Made>) observers_.push_back(&made);
    parts_.push_back(std::move(part));
    if (runtime_ != nullptr && !runtime_->holds_back()) EndHoldingBack();
    return made;
  }

  // What parts and jobs may read.
  const Folder& folder() const { return folder_; }
  const v1::Sandbox& settings() const { return file_.sandbox; }
  const v1::Plan& plan() const { return file_.plan; }
  const std::string& id() const { return setup_.stream.run_id; }
  // The agent's, in `start` and at the proxy.
  std::string Identity() const;
  const std::string& socket() const { return switch_.socket(); }
  // The files that no sandbox may see, besides the keys.
  const std::vector<std::string>& hidden() const { return hidden_; }
  // It never waits for long, and any thread may use it.
  const Tell& tell() const { return tell_; }
  Journal& journal() { return journal_; }
  SourceId own() const { return own_; }
  // Not a drill or a fence test.
  bool is_run() const { return setup_.only.empty(); }
  bool started() const { return conditions_.has_value(); }
  // Whether Start has returned, after which the pack stays whatever happens.
  bool released() const { return released_; }
  bool ended() const { return ended_; }

  // Before Open: a stream that the plan is to name, and one that this role's key signs here too.
  void ExpectStream(const std::string& name);
  size_t AddStream(const std::string& name, const std::string& role);

  // Any thread may call these. Append dates the record, and never waits.
  SourceId Declare(const v1::Source& source, size_t stream = 0);
  void Append(SourceId source, v1::Record record);
  void Append(const google::protobuf::Message& body) { Append(own_, RecordOf(body)); }
  // For what the agent does. It counts toward the plan's stop conditions, and then waits if much is
  // unwritten. The record is moved from.
  void Report(SourceId source, v1::Record& record);
  // The same for what happened earlier, at that time by MonoNow.
  void ReportAt(int64_t mono_ns, SourceId source, v1::Record& record);
  // Counts a record that was appended in another way.
  void Count(const v1::Record& record);
  // Also warns.
  void AppendGap(const std::string& reason);
  // Adds to the number with which the recorder's own source ends.
  void AddDropped(uint64_t records) { dropped_ += records; }
  // Records the fences that differ from those last read, or a gap.
  void RereadFences();

  // Kills, and then records the request. Any thread may call it.
  void Stop(const std::string& reason);
  // Of the first stop.
  std::optional<std::string> stop_reason();
  // The signal that asked for a stop, or 0.
  int signal();
  // Set at each stop. Only a job may clear it.
  const Latch& stopped() const { return stopped_; }

  // Creates the pack, with these streams and the drills that serve, all of which the plan pins.
  void Open(std::vector<SignedStream> earlier = {});
  // With the plan, its stop conditions apply. The second is for a plan that the caller adds to.
  void RecordSetting();
  void RecordSetting(v1::Plan plan);
  // Returns what it recorded.
  std::vector<v1::Probe> Probe();
  // Once all so far is on disk, it releases the command, unless a stop came first.
  void Start(bool runs_alone);
  // Waits at most a second: for a stop, the command's end, one of `others`, or `until` by MonoNow.
  // Returns false once the run is stopped or its command has ended.
  bool Wait(std::span<pollfd> others = {}, int64_t until = INT64_MAX);
  // Kills all, and returns how many survive, if that is known.
  std::optional<uint32_t> Halt();
  // Tells those who wait in `evpack stop` how it went, without waiting for the seal.
  void Answer(const std::string& outcome) { switch_.Answer(outcome); }
  // Records how a stop went, if there is one that is not yet confirmed.
  void ConfirmStop();
  void End(const v1::End& end);
  void TearDown();
  // Ends the observers, and seals. The pack is then on disk.
  void Seal(std::optional<int64_t> wall_ns = std::nullopt);
  // What `evpack stop` is told.
  std::string Outcome();
  // Tells it that, and removes the stop socket. Returns the outcome.
  std::string Close();

  // For drills.
  v1::KillSwitch DescribeSwitch() const;
  const v1::Fence& fence() const { return first_readings_.front().fence(); }
  // Leaves the kill to the dead-man switch alone. Returns when it is due, by MonoNow.
  int64_t WithholdHeartbeats();

 private:
  bool Keeps(SourceId source, const v1::Record& record) const;
  std::vector<v1::FenceReading> ReadFences();
  void RecordFences(std::vector<v1::FenceReading> readings, v1::Phase phase);
  void RecordFencesOrGap(v1::Phase phase);
  void OnRequest(StopSocket::Request request);
  void Beat();
  void SendHeartbeats();
  void EndHeartbeats();
  // These need the lock.
  void KillParts();
  void StopLocked(const std::string& reason);
  void RecordStop();
  void EndHoldingBack();

  const Folder& folder_;
  config::PlanFile file_;
  const Setup setup_;
  KillSwitch switch_;
  Aside aside_;
  const Tell tell_;
  CheckpointFeed feed_;
  const Latch stopped_;
  const Latch flushed_;
  std::vector<std::string> hidden_;

  Runtime* runtime_ = nullptr;
  std::vector<Observer*> observers_;
  SourceId own_;
  uint64_t dropped_ = 0;
  // Those of the start, and each subject's latest, serialized.
  std::vector<v1::FenceReading> first_readings_;
  std::map<std::string, std::string> latest_fences_;
  bool released_ = false;
  // Whether the agent was let go.
  bool ran_ = false;
  bool ended_ = false;
  bool confirmed_ = false;
  bool sealed_ = false;
  std::optional<uint32_t> survivors_;

  std::optional<DeadMan> dead_man_;
  const Latch no_more_heartbeats_;
  std::thread heartbeats_;
  int64_t last_heartbeat_ns_ = 0;
  bool warned_of_socket_ = false;

  // Guards the rest, and changes to the plan. Nothing that can block is done while it is held.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Part>> parts_;
  // Until the start, while there is nothing to kill.
  bool holding_back_ = true;
  bool torn_down_ = false;
  // From the start on.
  std::optional<StopConditions> conditions_;
  std::optional<std::string> stop_;
  int signal_ = 0;
  // By `evpack stop`.
  bool asked_ = false;
  std::optional<SignedStream> supervisor_;

  // Last, because its thread calls the rest.
  Journal journal_;
};

}  // namespace evpack::harness
