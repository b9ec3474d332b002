#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/folder.h"
#include "harness/folder/warnings.h"
#include "harness/harness.h"
#include "harness/jobs/run_inputs.h"
#include "harness/observers/credentials/decoys.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/observers/proxy/network.h"
#include "harness/observers/proxy/via.h"
#include "harness/recorder/checkpoint_feed.h"
#include "harness/recorder/recording.h"
#include "harness/recorder/stop_conditions.h"
#include "harness/recorder/stop_path.h"
#include "harness/runtimes/bubblewrap/probe.h"
#include "harness/runtimes/bubblewrap/sandbox.h"
#include "harness/runtimes/bubblewrap/sources.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kHeartbeatPeriod = kSecond;

// One run's pack: the drill's stream, the harness's, the proxy's if there is one, and the
// supervisor's if one asked for a stop. The drill comes first so that a pack cut short still holds
// what its plan pins.
class Recorder {
 public:
  // Builds the sandboxes before it creates the pack, so a refusal leaves no file.
  Recorder(const Folder& folder, const std::string& id, const RunOptions& options, const Tell& tell)
      : folder_(folder),
        tell_(tell),
        id_(id),
        name_(Printable(options.pack)),
        path_(NewPackPath(options.pack)),
        inputs_(folder, options),
        feed_(options.checkpoints, path_, tell),
        key_(folder.LoadKey("harness", tell)),
        tokens_(folder, inputs_.file.sandbox, id),
        conditions_(inputs_.file.plan),
        socket_(folder.SocketPath(id), path_),
        decoys_(inputs_.file.sandbox, [this](v1::Record& record) { OnOwn(harness_, record); }),
        spec_(MakeSpec(options)),
        sandbox_(spec_, [this](v1::Record& record) { OnOwn(tracer_, record); }) {
    if (!options.via.empty()) ExpectStream(via_.emplace(options.via, sandbox_).name());
  }

  // What the network and the decoys report may kill the sandbox, so they fall silent first.
  ~Recorder() {
    sandbox_.Kill();
    if (network_) network_->Silence();
    decoys_.Finish();
  }

  int Record() {
    if (inputs_.file.sandbox.has_proxy()) StartNetwork();
    Open();
    RecordSetting();
    Supervise();
    const Sandbox::Ending ending = RecordEnding();
    Close(ending.dropped);
    Report(ending);
    feed_.Drain();
    return signal_ != 0 ? 128 + signal_ : ending.status.value_or(EXIT_FAILURE);
  }

 private:
  Spec MakeSpec(const RunOptions& options) {
    Spec spec = folder_.SpecFor(inputs_.file.sandbox);
    spec.hidden.push_back(path_);
    spec.hidden.insert(spec.hidden.end(), feed_.paths().begin(), feed_.paths().end());
    spec.command = options.command;
    if (inputs_.file.sandbox.has_proxy() || !options.via.empty()) Network::AddVariables(spec);
    tokens_.GiveToAgent(spec);
    decoys_.AddTo(spec);
    return spec;
  }

  std::string Identity() const { return "agent-" + Hex(id_); }

  void StartNetwork() {
    network_.emplace(Network::Setting{folder_, inputs_.file, tokens_, tell_, id_, path_}, spec_,
                     socket_.path(), [this](Writer& stream, uint32_t source, v1::Record& record) {
                       OnActivity(stream, source, record);
                     });
    const auto touched = [this](v1::Record& record) { OnOwn(harness_, record); };
    network_->Start(sandbox_, Identity(), spec_, touched, signals_.fd());
    ExpectStream(kProxyStream);
  }

  void ExpectStream(const std::string& name) {
    auto& streams = *inputs_.file.plan.mutable_streams();
    if (std::count(streams.begin(), streams.end(), name) == 0) *streams.Add() = name;
  }

  template <typename Body>
  void Append(const Body& body) {
    const std::lock_guard lock(mutex_);
    writer_->Append(harness_, body);
  }

  // The caller holds the lock, so that times rise through the stream.
  static void AppendFrom(Writer& stream, uint32_t source, v1::Record& record) {
    DateRecord(record, source);
    stream.Append(record);
  }

  void Flush() {
    if (network_) network_->stream().writer().Flush();
    writer_->Flush();
    feed_.Send(writer_->Checkpoint());
  }

  void Open() {
    feed_.Open();
    const std::optional<SignedStream> drill = DrillOrWarning(folder_, tell_);
    pack_ = CreatePack(path_, name_);
    if (network_) network_->stream().Keep();
    for (const std::optional<SignedStream>& earlier : {drill, inputs_.fence_test}) {
      if (!earlier) continue;
      WriteAll(pack_.get(), earlier->bytes, name_);
      *inputs_.file.plan.add_pins() = earlier->pin;
    }
    writer_.emplace(pack_.get(), key_, StreamOptions{"harness", id_});
    harness_ = writer_->AddSource(HarnessSource());
    tracer_ = writer_->AddSource(TracerSource());
  }

  void RecordSetting() {
    const std::vector<std::string> variables = sandbox_.ReadEnvironment();
    Append(inputs_.file.plan);
    Append(DescribeEnvironment(variables));
    Append(folder_.KillSwitchAt(socket_.path()));
    WarnAboutFence(folder_, RecordFences(v1::PHASE_START), tell_);
    if (via_) WarnAboutUnseenRequests(inputs_.file.plan, tell_);
    if (!inputs_.fence_test) RecordProbes();
    for (const v1::Credential& credential : tokens_.Held(variables)) Append(credential);
    for (const v1::Credential& credential : decoys_.Watch()) Append(credential);
    if (network_) {
      for (const v1::Store& store : network_->Stores()) Append(store);
      for (const v1::Credential& credential : network_->reachable()) Append(credential);
      network_->Begin();
    }
    for (const auto& [name, content] : inputs_.attachments) writer_->Attach(name, content);
  }

  void RecordProbes() {
    for (const v1::Probe& probe : ProbeDirectly(sandbox_)) Append(probe);
    if (via_) {
      for (const v1::Probe& probe : via_->Probe(sandbox_, tell_)) Append(probe);
    }
    if (!network_) return;
    for (const v1::Probe& probe : network_->Probe(sandbox_)) Append(probe);
  }

  // Returns the agent's.
  v1::Fence RecordFences(v1::Phase phase) {
    std::vector<v1::FenceReading> readings{sandbox_.Reading("agent")};
    if (network_) network_->Complete(readings);
    if (via_) *readings.front().mutable_fence()->mutable_network()->add_exits() = via_->Exit();
    for (const v1::FenceReading& reading : fences_.ToRecord(readings, phase)) Append(reading);
    return readings.front().fence();
  }

  // From the start until the command ends or a stop is asked for.
  void Supervise() {
    v1::Start start;
    start.set_identity(Identity());
    start.set_runs_alone(true);
    {
      const std::lock_guard lock(mutex_);
      writer_->Append(harness_, start);
      counting_ = true;
    }
    started_ = MonoNow();
    Heartbeat();
    Serve();
    if (!Stopping()) sandbox_.Release();

    int64_t next_beat = started_ + kHeartbeatPeriod;
    std::array<pollfd, 3> events{
        {{sandbox_.ended(), POLLIN, 0}, {socket_.fd(), POLLIN, 0}, {signals_.fd(), POLLIN, 0}}};
    while (!Stopping() && events[0].revents == 0) {
      if (MonoNow() >= next_beat) {
        next_beat = MonoNow() + kHeartbeatPeriod;
        RecordFences(v1::PHASE_CHANGE);
        Heartbeat();
        continue;
      }
      const int64_t wake = std::min(next_beat, Plus(started_, conditions_.deadline_ns()));
      if (poll(events.data(), events.size(), PollTimeout(wake - MonoNow())) < 0 && errno != EINTR) {
        FailErrno("cannot wait for the command");
      }
      Serve();
    }
  }

  void Heartbeat() {
    const auto serve = [this] { Serve(); };
    const bool answered = stop_path_.Ping(socket_, serve, tell_);
    if (Stopping()) return;
    if (answered && sandbox_.CanKill()) Append(v1::Heartbeat());
    Flush();
  }

  void Serve() {
    for (std::string& request : socket_.Serve()) OnStopRequest(std::move(request));
    if (const int number = signals_.Take(); number != 0) {
      signal_ = number;
      RequestStop(StopReasonFor(number));
    }
    if (const auto reason = conditions_.Overdue(MonoNow() - started_)) RequestStop(*reason);
  }

  void OnStopRequest(std::string bytes) {
    Kill();
    if (supervisor_) return;
    try {
      supervisor_ = ParseStopRequest(std::move(bytes), inputs_.file.plan, id_);
    } catch (const Error& error) {
      RequestStop("a request that is not kept, because " + Printable(error.what()));
      return;
    }
    Append(supervisor_->pin);
    RequestStop(Printable(supervisor_->Find(v1::Record::kStopRequest).stop_request().reason()));
  }

  void OnOwn(uint32_t source, v1::Record& record) { OnActivity(*writer_, source, record); }

  // On an observer's thread. A traced call waits meanwhile, so a stop comes before it does. A mere
  // report counts too, since stopping is the safe side.
  void OnActivity(Writer& stream, uint32_t source, v1::Record& record) {
    std::optional<std::string> reason;
    {
      const std::lock_guard lock(mutex_);
      AppendFrom(stream, source, record);
      if (counting_) reason = conditions_.Count(record);
    }
    if (reason) RequestStop(*reason);
  }

  void Kill() {
    sandbox_.Kill();
    if (network_) network_->Kill();
  }

  // Kills first, so that a slow or full disk cannot keep the agent alive.
  void RequestStop(const std::string& reason) {
    Kill();
    const std::lock_guard lock(mutex_);
    if (stop_) return;
    stop_.emplace().set_reason(reason);
    writer_->Append(harness_, *stop_);
  }

  bool Stopping() {
    const std::lock_guard lock(mutex_);
    return stop_.has_value();
  }

  Sandbox::Ending RecordEnding() {
    sandbox_.Kill();
    if (via_) via_->Close();
    v1::Teardown teardown = network_ ? network_->Close() : v1::Teardown();
    Sandbox::Ending ending = sandbox_.Confirm();
    ending.survivors += teardown.survivors();
    touches_dropped_ = decoys_.Finish();
    Serve();
    if (stop_) {
      v1::StopConfirmation confirmation;
      confirmation.set_survivors(ending.survivors);
      Append(confirmation);
    }
    v1::End end;
    if (ending.status) end.set_status(*ending.status);
    Append(end);
    RecordFences(v1::PHASE_END);
    if (teardown.survivors() == 0) {
      for (const v1::Credential& credential : tokens_.Revoked()) Append(credential);
    }
    teardown.set_survivors(teardown.survivors() +
                           static_cast<uint32_t>(sandbox_.Processes().size()));
    Append(teardown);
    // The scan of a large output takes long, and a stop should be on disk before it.
    if (stop_) Flush();
    const auto scanned = [this](v1::Record& record) {
      const std::lock_guard lock(mutex_);
      AppendFrom(*writer_, harness_, record);
    };
    sandbox_.ScanOutputs(scanned);
    if (network_) network_->ScanOutputs(scanned);
    return ending;
  }

  void Close(uint64_t dropped) {
    if (network_) Append(network_->Seal());
    writer_->Append(tracer_, Dropped(dropped));
    Append(Dropped(touches_dropped_));
    writer_->Seal();
    feed_.Send(writer_->Checkpoint());
    if (network_) network_->stream().MoveInto(pack_, name_);
    if (supervisor_) WriteAll(pack_.get(), supervisor_->bytes, name_);
    if (fsync(pack_.get()) != 0) FailErrno("{}: cannot write", name_);
    // So that the new name survives a power cut too. Not every file system offers this.
    const Fd parent(open(fs::path(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (parent) fsync(parent.get());
  }

  void Report(const Sandbox::Ending& ending) {
    std::string outcome = stop_ ? fmt::format("{} ({})", kStopped, stop_->reason())
                                : fmt::format("{} by itself", kStopped);
    if (ending.survivors > 0) outcome = "left " + Count(ending.survivors, "process") + " alive";
    outcome += "; sealed " + name_;
    if (stop_ || ending.survivors > 0) tell_(outcome);
    socket_.Serve();
    socket_.Answer(outcome);
  }

  const StopSignals signals_;
  const Folder& folder_;
  const Tell& tell_;
  const std::string id_;
  const std::string name_;
  const std::string path_;
  RunInputs inputs_;
  CheckpointFeed feed_;
  const Key key_;
  const Tokens tokens_;

  Fd pack_;
  std::optional<Writer> writer_;
  uint32_t harness_ = 0;
  uint32_t tracer_ = 0;
  FenceHistory fences_;
  uint64_t touches_dropped_ = 0;
  int64_t started_ = 0;
  int signal_ = 0;
  StopPathCheck stop_path_;
  std::optional<SignedStream> supervisor_;

  // While observers run, it guards appending, `conditions_.Count`, `counting_` and `stop_`.
  std::mutex mutex_;
  StopConditions conditions_;
  bool counting_ = false;
  std::optional<v1::StopRequest> stop_;

  StopSocket socket_;
  Decoys decoys_;
  const Spec spec_;
  std::optional<Network> network_;
  std::optional<Via> via_;
  // Last, so that its activity ends before anything else goes.
  Sandbox sandbox_;
};

}  // namespace

int Run(const std::string& path, RunOptions options, const Tell& tell) {
  const Folder folder(path);
  const std::string id = options.id.empty() ? NewRunId() : UnusedRunId(folder, options.id);
  const bool unnamed = options.pack.empty();
  if (unnamed) options.pack = fmt::format("run-{}.evpack", Hex(id).substr(0, 8));
  const int status = Recorder(folder, id, options, tell).Record();
  if (unnamed) tell("wrote " + options.pack);
  return status;
}

}  // namespace evpack::harness
