#include "harness/jobs/watch.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/warnings.h"
#include "harness/jobs/docker_drill.h"
#include "harness/jobs/run_inputs.h"
#include "harness/observers/caller/caller.h"
#include "harness/observers/caller/line_protocol.h"
#include "harness/recorder/recording.h"
#include "harness/recorder/stop_conditions.h"
#include "harness/recorder/stop_path.h"
#include "harness/runtimes/docker/containers.h"
#include "harness/runtimes/docker/probe_container.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// The caller's side of the agent stops too, and its last records must precede the confirmation.
constexpr int64_t kCallerPatience = 5 * kSecond;

// One watched run's pack: the drill's stream, the harness's, and the supervisor's if one asked for
// a stop. One thread does everything.
class Watcher {
 public:
  // Reads the containers before it creates the pack, so a refusal leaves no file.
  Watcher(const Folder& folder, const WatchOptions& options, const FenceImporter& importer,
          const Tell& tell)
      : folder_(folder),
        tell_(tell),
        id_(UnusedRunId(folder, options.id)),
        name_(Printable(options.pack)),
        path_(NewPackPath(options.pack)),
        plan_(folder.ReadPlan().plan),
        socket_(folder.SocketPath(id_), path_) {
    const Key key = folder.LoadKey("harness", tell);
    std::optional<SignedStream> drill;
    if (!options.containers.empty()) {
      sandbox_.emplace(engine_.emplace(), options.containers, importer);
      events_.emplace(*engine_);
      drill = DockerDrillFor(folder, sandbox_->ReadFences().front().fence(), tell);
    }
    pack_ = CreatePack(path_, name_);
    if (drill) {
      WriteAll(pack_.get(), drill->bytes, name_);
      *plan_.add_pins() = drill->pin;
    }
    writer_.emplace(pack_.get(), key, StreamOptions{"harness", id_});
    lines_.emplace(*writer_, id_, STDIN_FILENO, STDOUT_FILENO,
                   [this](v1::Record& record) { return Intercept(record); });
    callers_.emplace(*lines_);
    v1::Record declaration;
    *declaration.mutable_source() = WatcherSource(sandbox_.has_value());
    AppendOwn(declaration);
  }

  bool Record() {
    while (lines_->state() == LineProtocol::kOpen && !failure_) Step();
    const bool sealing = lines_->state() == LineProtocol::kSealAsked && !failure_;
    if (sealing) {
      Close();
    } else {
      ConfirmStop();
      writer_->Flush();
    }
    lines_->answers().Drain();
    if (failure_) throw Error(*failure_);
    return sealing;
  }

 private:
  template <typename Body>
  void Append(const Body& body) {
    writer_->Append(kWatcherSourceId, body);
  }

  void AppendOwn(v1::Record& record) {
    DateRecord(record, kWatcherSourceId);
    writer_->Append(record);
  }

  void AppendGap(const std::string& reason) {
    v1::Gap gap;
    gap.set_reason(reason);
    Append(gap);
    tell_("warning: " + Printable(reason));
  }

  void Step() {
    const auto [input, output] = lines_->PollFds();
    std::array<pollfd, 5> ready{{input,
                                 output,
                                 {socket_.fd(), POLLIN, 0},
                                 {signals_.fd(), POLLIN, 0},
                                 {events_ ? events_->fd() : -1, POLLIN, 0}}};
    int64_t wake = std::min(next_beat_, confirm_at_);
    if (Live() && !stop_) wake = std::min(wake, Plus(*started_, conditions_->deadline_ns()));
    if (poll(ready.data(), ready.size(), PollTimeout(wake - MonoNow())) < 0 && errno != EINTR) {
      FailErrno("cannot wait for the caller");
    }
    Serve();
    FollowEvents();
    lines_->Step();
    if (MonoNow() >= confirm_at_) ConfirmStop();
    if (MonoNow() >= next_beat_) Heartbeat();
  }

  bool Live() const { return started_ && !ended_; }

  bool Intercept(v1::Record& record) {
    if (failure_) Fail("the run could not start");
    if (!started_ && !record.has_plan()) Fail("the first record must be the `plan`");
    if (!started_) {
      try {
        Start(record.plan());
      } catch (const Error& error) {
        failure_ = error.what();
        throw;
      }
    } else if (record.has_end()) {
      if (ended_) Fail("the run has ended already");
      End(record.end());
      lines_->answers().Send(R"({"ended":true})");
    } else if (record.has_stop_request()) {
      RequestStop(Printable(record.stop_request().reason()));
    } else {
      callers_->Append(record);
      if (const auto reason = conditions_->Count(record)) RequestStop(*reason);
    }
    return true;
  }

  void Start(const v1::Plan& given) {
    if (stop_) Fail("the run was stopped before it began ({})", *stop_);
    plan_ = MergePlans(plan_, given);
    conditions_.emplace(plan_);
    Append(plan_);
    if (sandbox_) RecordSetting();
    v1::Start start;
    start.set_identity("agent-" + Hex(id_));
    Append(start);
    started_ = MonoNow();
    Heartbeat();
    if (stop_) Fail("the run was stopped as it began ({})", *stop_);
    lines_->answers().Send(R"({"started":true})");
  }

  void RecordSetting() {
    Append(sandbox_->environment());
    Append(sandbox_->KillSwitchAt(folder_, socket_.path()));
    WarnAboutFence(folder_, RecordFences(v1::PHASE_START), tell_);
    if (const auto reason = sandbox_->Stranger()) AppendGap(*reason);
    for (const v1::Credential& credential : sandbox_->credentials()) Append(credential);
    for (const v1::Store& store : sandbox_->Stores()) Append(store);
    try {
      for (const v1::Probe& probe : ProbeFromContainer(*engine_, sandbox_->agent())) Append(probe);
    } catch (const Error& error) {
      tell_(fmt::format("warning: the fence was not probed, so no claim will be proven: {}",
                        error.what()));
    }
  }

  // Returns the agent's.
  v1::Fence RecordFences(v1::Phase phase) {
    const std::vector<v1::FenceReading> readings = sandbox_->ReadFences();
    for (const v1::FenceReading& reading : fences_.ToRecord(readings, phase)) Append(reading);
    return readings.front().fence();
  }

  void RecordFencesOrGap(v1::Phase phase) {
    try {
      RecordFences(phase);
    } catch (const Error& error) {
      AppendGap(fmt::format("the fence could not be read back: {}", error.what()));
    }
  }

  void FollowEvents() {
    if (!events_) return;
    const std::vector<EngineEvents::Event> events = events_->Take();
    const auto concerns = [&](const auto& event) { return sandbox_->Concerns(event); };
    if (Live() && std::ranges::any_of(events, concerns)) RecordFencesOrGap(v1::PHASE_CHANGE);
    for (const EngineEvents::Event& event : events) {
      if (!started_) break;
      if (stop_ && event.kind == EngineEvents::Event::kStarted &&
          sandbox_->IsMember(event.container)) {
        Kill();
        AppendGap("a container was started again after the stop");
      } else if (const auto reason = sandbox_->Unread(event)) {
        AppendGap(*reason);
      }
    }
    if (events_->fd() >= 0) return;
    events_.reset();
    AppendGap("the Docker engine stopped reporting changes to the fence");
  }

  void Heartbeat() {
    next_beat_ = MonoNow() + kSecond;
    const auto serve = [this] { Serve(); };
    if (stop_path_.Ping(socket_, serve, tell_) && sandbox_ && sandbox_->CanKill()) {
      Append(v1::Heartbeat());
    }
    writer_->Flush();
  }

  void Serve() {
    for (std::string& request : socket_.Serve()) OnStopRequest(std::move(request));
    if (const int number = signals_.Take(); number != 0) RequestStop(StopReasonFor(number));
    if (!Live() || stop_) return;
    if (const auto reason = conditions_->Overdue(MonoNow() - *started_)) RequestStop(*reason);
  }

  // Whatever the request holds, it stops the run.
  void OnStopRequest(std::string bytes) {
    std::optional<SignedStream> request;
    std::string reason;
    try {
      request = ParseStopRequest(std::move(bytes), plan_, id_);
      reason = Printable(request->Find(v1::Record::kStopRequest).stop_request().reason());
    } catch (const Error& error) {
      reason = "a request that is not kept, because " + Printable(error.what());
    }
    const std::optional<uint32_t> survivors = RequestStop(reason);
    if (request && !supervisor_) Append(supervisor_.emplace(std::move(*request)).pin);
    writer_->Flush();
    if (survivors == 0U) {
      socket_.Answer(fmt::format("{} ({}); its harness is to seal {}", kStopped, *stop_, name_));
    } else if (survivors) {
      socket_.Answer("left " + Count(*survivors, "container") + " running");
    } else {
      socket_.Answer(sandbox_ ? "may go on: the Docker engine did not answer"
                              : "has no container to kill; its harness was told to stop");
    }
  }

  std::optional<uint32_t> Kill() { return sandbox_ ? sandbox_->Kill() : std::nullopt; }

  // Kills first, so that a full disk cannot keep the agent alive, but dates the request before.
  std::optional<uint32_t> RequestStop(const std::string& reason) {
    v1::Record record;
    DateRecord(record, kWatcherSourceId);
    const std::optional<uint32_t> survivors = Kill();
    if (stop_) return survivors;
    stop_ = reason;
    record.mutable_stop_request()->set_reason(reason);
    writer_->Append(record);
    confirm_at_ = ended_ ? record.mono_ns() : record.mono_ns() + kCallerPatience;
    lines_->answers().Send(nlohmann::json{{"stopped", reason}}.dump());
    return survivors;
  }

  void ConfirmStop() {
    if (std::exchange(confirm_at_, INT64_MAX) == INT64_MAX) return;
    v1::StopConfirmation confirmation;
    if (const std::optional<uint32_t> survivors = Kill()) confirmation.set_survivors(*survivors);
    Append(confirmation);
  }

  void End(const v1::End& end) {
    Serve();
    FollowEvents();
    ConfirmStop();
    ended_ = true;
    Append(end);
    if (sandbox_) RecordFencesOrGap(v1::PHASE_END);
  }

  void Close() {
    if (!ended_) End(v1::End());
    Serve();
    ConfirmStop();
    const v1::Teardown teardown = sandbox_ ? sandbox_->Teardown() : v1::Teardown();
    FollowEvents();
    Append(teardown);
    if (teardown.survivors() > 0) {
      tell_("warning: the run left " + Count(teardown.survivors(), "container") + " running");
    }
    if (sandbox_) sandbox_->ScanOutputs([this](v1::Record& record) { AppendOwn(record); });
    callers_->End();
    Append(Dropped(0));
    lines_->Seal();
    if (!supervisor_) return;
    WriteAll(pack_.get(), supervisor_->bytes, name_);
    if (fsync(pack_.get()) != 0) FailErrno("{}: cannot write", name_);
  }

  const StopSignals signals_;
  const Folder& folder_;
  const Tell& tell_;
  const std::string id_;
  const std::string name_;
  const std::string path_;
  v1::Plan plan_;
  StopSocket socket_;

  std::optional<DockerEngine> engine_;
  std::optional<DockerSandbox> sandbox_;
  std::optional<EngineEvents> events_;
  FenceHistory fences_;

  Fd pack_;
  std::optional<Writer> writer_;
  std::optional<LineProtocol> lines_;
  std::optional<CallerSources> callers_;

  std::optional<StopConditions> conditions_;
  std::optional<int64_t> started_;
  bool ended_ = false;
  StopPathCheck stop_path_;
  int64_t next_beat_ = INT64_MAX;
  int64_t confirm_at_ = INT64_MAX;
  std::optional<std::string> stop_;
  std::optional<SignedStream> supervisor_;
  std::optional<std::string> failure_;
};

}  // namespace

bool Watch(const std::string& path, const WatchOptions& options, const FenceImporter& importer,
           const Tell& tell) {
  const Folder folder(path);
  return Watcher(folder, options, importer, tell).Record();
}

}  // namespace evpack::harness
