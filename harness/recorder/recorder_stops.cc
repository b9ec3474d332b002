// The recorder's part in stops and heartbeats.
#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/recorder/recorder.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

// A signed request that waited longer than this for a sandbox in which nothing ever ran is left
// out, as it would be read as one that an agent outlived.
constexpr int64_t kLongestWaitForSetUp = kSecond;
constexpr int64_t kLateHeartbeat = 250 * kMillisecond;

}  // namespace

void Recorder::Stop(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  StopLocked(reason);
}

std::optional<std::string> Recorder::stop_reason() {
  const std::lock_guard lock(mutex_);
  return stop_;
}

int Recorder::signal() {
  const std::lock_guard lock(mutex_);
  return signal_;
}

// A sandbox that is still being set up is spared, so that its run can be recorded and sealed.
void Recorder::KillParts() {
  if (holding_back_) return;
  for (const auto& part : parts_) part->Kill();
}

void Recorder::StopLocked(const std::string& reason) {
  KillParts();
  if (!stop_ && !torn_down_) {
    stop_ = reason;
    journal_.Hurry(true);
    if (!holding_back_) RecordStop();
  }
  stopped_.Set();
}

void Recorder::RecordStop() {
  v1::StopRequest request;
  request.set_reason(*stop_);
  Append(request);
}

void Recorder::EndHoldingBack() {
  if (!std::exchange(holding_back_, false) || !stop_) return;
  KillParts();
  RecordStop();
}

// Whatever the request holds, it stops the run.
void Recorder::OnRequest(StopSocket::Request request) {
  const std::lock_guard lock(mutex_);
  KillParts();
  if (torn_down_ && !asked_) return stopped_.Set();
  std::string reason;
  v1::Intervention intervention;
  intervention.set_what("evpack stop");
  try {
    if (request.announces) {
      reason = Printable(request.bytes);
    } else {
      SignedStream stream = ParseStopRequest(std::move(request.bytes), plan(), id());
      reason = Printable(stream.Find(v1::Record::kStopRequest).stop_request().reason());
      intervention.set_who(stream.header.key.Id());
      if (!supervisor_) supervisor_ = std::move(stream);
    }
  } catch (const Error& error) {
    reason = "a request that is not kept, because " + Printable(error.what());
  }
  StopLocked(reason);
  if (!std::exchange(asked_, true)) Append(intervention);
}

// A traced call waits meanwhile, so a stop comes before it does. A mere report counts too, since
// stopping is the safe side.
void Recorder::Report(SourceId source, v1::Record& record) { ReportAt(INT64_MAX, source, record); }

void Recorder::ReportAt(int64_t mono_ns, SourceId source, v1::Record& record) {
  {
    const std::lock_guard lock(mutex_);
    const std::optional<std::string> reason = started() ? conditions_->Count(record) : std::nullopt;
    if (reason) KillParts();
    if (Keeps(source, record)) journal_.Append(source, std::move(record), mono_ns);
    if (reason) StopLocked(*reason);
  }
  journal_.AwaitTurn();
}

void Recorder::Count(const v1::Record& record) {
  const std::lock_guard lock(mutex_);
  if (const auto reason = conditions_->Count(record)) StopLocked(*reason);
}

std::optional<uint32_t> Recorder::Halt() {
  journal_.Hurry(true);
  {
    const std::lock_guard lock(mutex_);
    for (const auto& part : parts_) part->Kill();
  }
  survivors_ = runtime_ != nullptr ? std::optional<uint32_t>(0) : std::nullopt;
  for (size_t i = parts_.size(); i-- > 0;) {
    const std::optional<uint32_t> its = parts_[i]->Confirm();
    survivors_ = its && survivors_ ? std::optional(*survivors_ + *its) : std::nullopt;
  }
  return survivors_;
}

void Recorder::ConfirmStop() {
  if (!stop_reason() || std::exchange(confirmed_, true)) return;
  v1::StopConfirmation confirmation;
  if (const std::optional<uint32_t> survivors = Halt()) confirmation.set_survivors(*survivors);
  Append(confirmation);
  const std::lock_guard lock(mutex_);
  if (!ran_ && supervisor_ &&
      WallNow() - supervisor_->Find(v1::Record::kStopRequest).wall_ns() > kLongestWaitForSetUp) {
    supervisor_.reset();
  }
}

std::string Recorder::Outcome() {
  const std::optional<std::string> reason = stop_reason();
  std::string outcome = fmt::format("{} {}", kStopped, reason ? "(" + *reason + ")" : "by itself");
  if (!survivors_) {
    outcome = runtime_ != nullptr ? "may go on: its sandbox was not seen to end"
                                  : "has no sandbox to kill; its harness was told to stop";
  } else if (*survivors_ > 0) {
    outcome = fmt::format("left {} alive", evpack::Count(*survivors_, runtime_->kind().unit));
  }
  return sealed_ && !setup_.pack.path.empty() ? outcome + "; sealed " + setup_.pack.name : outcome;
}

std::string Recorder::Close() {
  EndHeartbeats();
  std::string outcome = Outcome();
  switch_.Close(outcome);
  return outcome;
}

void Recorder::Beat() {
  const std::optional<bool> answered = switch_.Ping();
  if (!answered && !std::exchange(warned_of_socket_, true)) {
    tell_(fmt::format("warning: {} is gone, so `evpack stop` cannot end this run; SIGTERM can",
                      Printable(socket())));
  }
  if (answered != true || runtime_ == nullptr || !runtime_->CanKill()) return;
  last_heartbeat_ns_ = MonoNow();
  if (dead_man_) dead_man_->Feed();
  Append(v1::Heartbeat());
}

void Recorder::SendHeartbeats() {
  for (int64_t due = MonoNow() + kSecond; !AwaitReadable(no_more_heartbeats_.fd(), due - MonoNow());
       due += kSecond) {
    Beat();
    if (MonoNow() < due + kLateHeartbeat) continue;
    if (runtime_ != nullptr) runtime_->MakeWay();
    due = MonoNow();
  }
}

void Recorder::EndHeartbeats() {
  no_more_heartbeats_.Set();
  if (heartbeats_.joinable()) heartbeats_.join();
}

int64_t Recorder::WithholdHeartbeats() {
  switch_.SetAlarm(-1, "");
  EndHeartbeats();
  return last_heartbeat_ns_ + Nanos(settings().dead_man());
}

}  // namespace evpack::harness
