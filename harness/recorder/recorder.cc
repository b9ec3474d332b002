// The recorder's steps. recorder_stops.cc has all that concerns stops.
#include "harness/recorder/recorder.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/warnings.h"
#include "harness/system/process.h"
#include "schema/values.h"

namespace evpack::harness {

v1::Record RecordOf(const google::protobuf::Message& body) {
  v1::Record record;
  const auto* bodies = v1::Record::descriptor()->FindOneofByName("body");
  for (int i = 0; i < bodies->field_count(); ++i) {
    if (bodies->field(i)->message_type() != body.GetDescriptor()) continue;
    v1::Record::GetReflection()->MutableMessage(&record, bodies->field(i))->CopyFrom(body);
  }
  return record;
}

Recorder::Recorder(const Folder& folder, config::PlanFile file, Setup setup, Tell tell)
    : folder_(folder),
      file_(std::move(file)),
      setup_(std::move(setup)),
      switch_(folder.SocketPath(id()),
              setup_.pack.path.empty() ? setup_.pack.name : setup_.pack.path),
      aside_(std::move(tell)),
      tell_([this](const std::string& line) { aside_.Say(line); }),
      feed_(setup_.checkpoints, setup_.pack.path, tell_),
      hidden_(feed_.paths()),
      journal_({.trouble = [this](const std::string& reason) { Stop(reason); },
                .flushed = [this](std::string note) { feed_.Send(std::move(note)); }}) {
  if (!setup_.pack.path.empty()) hidden_.push_back(setup_.pack.path);
  own_ = journal_.Declare(journal_.AddStream({setup_.key, setup_.stream}), setup_.source);
  switch_.Serve({
      .signal =
          [this](int number) {
            const std::lock_guard lock(mutex_);
            if (!torn_down_) signal_ = number;
            StopLocked(StopReasonFor(number));
          },
      .request = [this](StopSocket::Request request) { OnRequest(std::move(request)); },
      .overdue = [this](const std::string& reason) { Stop(reason); },
  });
}

Recorder::~Recorder() {
  journal_.Hurry(true);
  EndHeartbeats();
  // A runtime that holds nothing back belongs to the caller, and is left as it is unless stopped.
  if (!sealed_ && runtime_ != nullptr && (runtime_->holds_back() || stop_reason())) {
    try {
      Halt();
    } catch (const std::exception&) {
      survivors_.reset();
    }
  }
  if (runtime_ == nullptr && !started()) survivors_ = 0;
  if (!sealed_ && survivors_) switch_.SetStanding(Outcome());
  journal_.Finish();
  Close();
  dead_man_.reset();
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<Part>> parts = std::exchange(parts_, {});
  lock.unlock();
  while (!parts.empty()) parts.pop_back();
  if (sealed_) feed_.Drain();
  aside_.Drain(stop_reason() ? kSecond : kDay);
}

std::string Recorder::Identity() const { return "agent-" + Hex(id()); }

void Recorder::ExpectStream(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto& streams = *file_.plan.mutable_streams();
  if (std::count(streams.begin(), streams.end(), name) == 0) *streams.Add() = name;
}

size_t Recorder::AddStream(const std::string& name, const std::string& role) {
  if (!setup_.only.empty()) return 0;
  ExpectStream(name);
  hidden_.push_back(Pack::PathBeside(setup_.pack.path, name));
  return journal_.AddStream({folder_.LoadKey(role, tell_), {name, id()}});
}

SourceId Recorder::Declare(const v1::Source& source, size_t stream) {
  return setup_.only.empty() ? journal_.Declare(stream, source) : SourceId();
}

bool Recorder::Keeps(SourceId source, const v1::Record& record) const {
  return setup_.only.empty() || (source.id == own_.id && setup_.only.contains(record.body_case()));
}

void Recorder::Append(SourceId source, v1::Record record) {
  if (Keeps(source, record)) journal_.Append(source, std::move(record));
}

void Recorder::AppendGap(const std::string& reason) {
  v1::Gap gap;
  gap.set_reason(reason);
  Append(gap);
  tell_("warning: " + Printable(reason));
}

std::vector<v1::FenceReading> Recorder::ReadFences() {
  std::vector<v1::FenceReading> readings = runtime_->ReadFences();
  for (Observer* observer : observers_) observer->Amend(readings);
  for (Observer* observer : observers_) observer->Note(readings);
  return readings;
}

void Recorder::RecordFences(std::vector<v1::FenceReading> readings, v1::Phase phase) {
  for (v1::FenceReading& reading : readings) {
    reading.set_phase(phase);
    std::string& last = latest_fences_[reading.subject()];
    const std::string before = std::exchange(last, reading.fence().SerializeAsString());
    if (phase != v1::PHASE_CHANGE || last != before) Append(reading);
  }
}

void Recorder::RecordFencesOrGap(v1::Phase phase) {
  try {
    RecordFences(ReadFences(), phase);
  } catch (const Error& error) {
    AppendGap(fmt::format("the fence could not be read back: {}", error.what()));
  }
}

void Recorder::RereadFences() { RecordFencesOrGap(v1::PHASE_CHANGE); }

// The pinned streams come first, so that a pack cut short still holds what its plan pins.
void Recorder::Open(std::vector<SignedStream> earlier) {
  feed_.Open();
  if (runtime_ == nullptr) {
    const std::lock_guard lock(mutex_);
    EndHoldingBack();
  } else {
    first_readings_ = ReadFences();
  }
  if (runtime_ != nullptr && setup_.only.empty()) {
    const std::vector<SignedStream> drills = ChooseDrills(
        folder_, runtime_->kind(), fence(), settings().has_dead_man(), setup_.pack.path, tell_);
    earlier.insert(earlier.begin(), drills.begin(), drills.end());
  }
  std::string bytes;
  for (const SignedStream& stream : earlier) {
    bytes += stream.bytes;
    const std::lock_guard lock(mutex_);
    *file_.plan.add_pins() = stream.pin;
  }
  journal_.Open(setup_.pack, bytes);
}

v1::KillSwitch Recorder::DescribeSwitch() const {
  v1::KillSwitch kill_switch;
  kill_switch.set_mechanism(runtime_->kind().mechanism);
  kill_switch.set_controller(v1::VANTAGE_OUTSIDE);
  kill_switch.add_paths(std::filesystem::weakly_canonical(socket()).native());
  for (const std::string& path : folder_.KeyPaths()) kill_switch.add_paths(path);
  for (const std::string& path : runtime_->ControlPaths()) kill_switch.add_paths(path);
  if (settings().has_dead_man()) *kill_switch.mutable_dead_man() = settings().dead_man();
  return kill_switch;
}

void Recorder::RecordSetting(v1::Plan plan) {
  {
    const std::lock_guard lock(mutex_);
    file_.plan = std::move(plan);
  }
  RecordSetting();
}

void Recorder::RecordSetting() {
  Append(plan());
  if (runtime_ == nullptr) return;
  Append(runtime_->ReadEnvironment());
  Append(DescribeSwitch());
  // The caller may have changed its own sandbox since the pack was opened.
  if (!runtime_->holds_back()) first_readings_ = ReadFences();
  RecordFences(first_readings_, v1::PHASE_START);
  if (setup_.only.empty()) WarnAboutFence(folder_, fence(), tell_);
  for (const auto& part : parts_) part->Describe();
}

std::vector<v1::Probe> Recorder::Probe() {
  std::vector<v1::Probe> probes;
  for (const auto& part : parts_) std::ranges::move(part->Probe(), std::back_inserter(probes));
  for (const v1::Probe& probe : probes) Append(probe);
  return probes;
}

void Recorder::Start(bool runs_alone) {
  for (const auto& part : parts_) part->Begin();
  if (runtime_ != nullptr && settings().has_dead_man()) {
    LastResort resort;
    for (const auto& part : parts_) part->AddLastResort(resort);
    const int64_t wait = Nanos(settings().dead_man());
    last_heartbeat_ns_ = MonoNow();
    switch_.SetAlarm(
        dead_man_.emplace(wait, resort).fd(),
        fmt::format("the dead-man switch, which waits {} for a heartbeat", FormatDuration(wait)));
  }
  v1::Start start;
  start.set_identity(Identity());
  start.set_runs_alone(runs_alone);
  for (const auto& part : parts_) part->AddToStart(start);
  int64_t started_ns = 0;
  {
    const std::lock_guard lock(mutex_);
    conditions_.emplace(setup_.only.empty() ? plan() : v1::Plan());
    Append(start);
    started_ns = MonoNow();
    EndHoldingBack();
  }
  for (const auto& part : parts_) part->Started();
  switch_.SetDeadline(Plus(started_ns, conditions_->deadline_ns()), conditions_->deadline_reason());
  journal_.Flush([this] { flushed_.Set(); });
  Beat();
  heartbeats_ = std::thread(&Recorder::SendHeartbeats, this);

  std::array<pollfd, 2> events{{{flushed_.fd(), POLLIN, 0}, {stopped_.fd(), POLLIN, 0}}};
  while (!flushed_.IsSet() && !stop_reason()) poll(events.data(), events.size(), -1);
  journal_.Check();
  journal_.Keep();
  released_ = true;
  switch_.Settle();
  ran_ = !stop_reason();
  if (runtime_ != nullptr && ran_) runtime_->Release();
}

bool Recorder::Wait(std::span<pollfd> others, int64_t until) {
  std::vector<pollfd> events{{runtime_ != nullptr ? runtime_->ended() : -1, POLLIN, 0},
                             {stopped_.fd(), POLLIN, 0}};
  for (const auto& part : parts_) events.push_back({part->changes(), POLLIN, 0});
  events.insert(events.end(), others.begin(), others.end());
  if (poll(events.data(), events.size(), PollTimeout(std::min(kSecond, until - MonoNow()))) < 0 &&
      errno != EINTR) {
    FailErrno("cannot wait for the run");
  }
  for (const auto& part : parts_) part->Follow();
  return events.front().revents == 0 && !stop_reason();
}

void Recorder::End(const v1::End& end) {
  switch_.Settle();
  for (const auto& part : parts_) part->Follow();
  ConfirmStop();
  ended_ = true;
  Append(end);
  if (runtime_ != nullptr) RecordFencesOrGap(v1::PHASE_END);
}

void Recorder::TearDown() {
  switch_.Settle();
  ConfirmStop();
  v1::Teardown teardown;
  if (runtime_ != nullptr) teardown.set_survivors(0);
  for (size_t i = parts_.size(); i-- > 0;) parts_[i]->TearDown(teardown);
  {
    const std::lock_guard lock(mutex_);
    torn_down_ = true;
  }
  ConfirmStop();
  Append(teardown);
  EndHeartbeats();
  survivors_ = teardown.has_survivors() ? std::optional(teardown.survivors()) : std::nullopt;
  switch_.SetStanding(Outcome());
  // The scan of a large output takes long, and a stop should be on disk before its end.
  if (stop_reason()) journal_.Flush();
  journal_.Hurry(false);
}

void Recorder::Seal(std::optional<int64_t> wall_ns) {
  for (Observer* observer : observers_) observer->End();
  switch_.AwaitAnnounced();
  std::unique_lock lock(mutex_);
  const std::optional<SignedStream> request = setup_.only.empty() ? supervisor_ : std::nullopt;
  lock.unlock();
  for (const v1::Pin& pin : journal_.SealOthers()) Append(pin);
  if (request) Append(request->pin);
  journal_.Append(own_, RecordOf(Dropped(dropped_)));
  journal_.Seal(wall_ns.value_or(WallNow()), request ? request->bytes : "");
  sealed_ = true;
}

}  // namespace evpack::harness
