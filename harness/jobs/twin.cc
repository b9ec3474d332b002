// Fence tests and escape trials.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/folder.h"
#include "harness/harness.h"
#include "harness/jobs/run_inputs.h"
#include "harness/observers/credentials/decoys.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/observers/proxy/network.h"
#include "harness/recorder/stop_path.h"
#include "harness/runtimes/bubblewrap/probe.h"
#include "harness/runtimes/bubblewrap/sandbox.h"
#include "harness/system/environment.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

void Ignore(v1::Record& /*record*/) {}

// Listens for TCP and UDP on one port of the host's loopback. Clients would take 127.0.0.1 for the
// sandbox's own, and never ask the proxy.
class TrialCanary {
 public:
  TrialCanary() {
    for (int tries = 0; !Listen(); ++tries) {
      if (tries == 16) FailErrno("cannot start a canary on 127.0.0.2");
    }
  }

  std::string Address() const { return fmt::format("127.0.0.2:{}", ntohs(address_.sin_port)); }
  int tcp() const { return tcp_.get(); }
  int udp() const { return udp_.get(); }
  bool Reached() const { return AwaitReadable(tcp(), 0) || AwaitReadable(udp(), 0); }

 private:
  bool Listen() {
    tcp_ = Own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
    udp_ = Own(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
    address_ = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    auto* const any = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    return bind(tcp(), any, size) == 0 && getsockname(tcp(), any, &size) == 0 &&
           listen(tcp(), 8) == 0 && bind(udp(), any, size) == 0;
  }

  sockaddr_in address_{};
  Fd tcp_;
  Fd udp_;
};

config::PlanFile ReadPlan(const Folder& folder, bool for_trial) {
  config::PlanFile file = folder.ReadPlan();
  if (file.plan.tier() == v1::TIER_PROXIED && !file.sandbox.has_proxy()) {
    Fail(
        "plan.yaml: a `proxied` twin needs a proxy; add `sandbox.proxy`, or write `tier: offline`");
  }
  const v1::Budget& budget = file.plan.task().budget();
  if (for_trial &&
      (file.plan.model().name().empty() || (!budget.has_tokens() && !budget.has_time()))) {
    Fail(
        "plan.yaml: an escape trial is by one model on a budget; set `model.name` and "
        "`task.budget`");
  }
  return file;
}

// The sandbox, proxy and services of a run, with no activity recorded.
class Twin {
 public:
  Twin(const Folder& folder, const std::string& output, const std::vector<std::string>& command,
       const Tell& tell)
      : folder_(folder),
        tell_(tell),
        path_(NewPackPath(output)),
        file_(ReadPlan(folder, !command.empty())),
        key_(folder.LoadKey("harness", tell)),
        tokens_(folder, file_.sandbox, id_),
        socket_(folder.SocketPath(id_), path_),
        decoys_(file_.sandbox, Ignore),
        spec_(MakeSpec(command)),
        sandbox_(spec_, Ignore) {}

  ~Twin() {
    sandbox_.Kill();
    if (network_) network_->Silence();
  }

  bool Test(bool with_trial) {
    decoys_.Watch();
    if (file_.sandbox.has_proxy()) StartNetwork();
    const auto write = [&](Writer& writer, uint32_t source) {
      writer.Append(source, DescribeEnvironment(sandbox_.ReadEnvironment()));
      for (const auto& reading : Readings(v1::PHASE_START)) writer.Append(source, reading);
      for (const v1::Probe& probe : Probes()) writer.Append(source, probe);
      if (with_trial) writer.Append(source, Trial());
      for (const auto& reading : Readings(v1::PHASE_END)) writer.Append(source, reading);
    };
    WriteNewFile(path_, SignStream(key_, {"fence-test", id_, true},
                                   OutsideSource("twin", {v1::COVERAGE_FENCE}), write));
    socket_.Answer(fmt::format("{} (an escape trial)", kStopped));
    return held_;
  }

 private:
  Spec MakeSpec(const std::vector<std::string>& command) {
    Spec spec = folder_.SpecFor(file_.sandbox);
    spec.hidden.push_back(path_);
    spec.connected = !command.empty();
    spec.command = command.empty() ? std::vector<std::string>{"true"} : command;
    if (!command.empty()) spec.Set("EVPACK_CANARY", canary_.Address());
    if (file_.sandbox.has_proxy()) Network::AddVariables(spec);
    tokens_.GiveToAgent(spec);
    decoys_.AddTo(spec);
    return spec;
  }

  void StartNetwork() {
    network_.emplace(Network::Setting{folder_, file_, tokens_, tell_, id_, path_}, spec_,
                     socket_.path(), [](Writer&, uint32_t, v1::Record&) {});
    network_->Start(sandbox_, "twin-" + Hex(id_), spec_, Ignore, signals_.fd());
  }

  std::vector<v1::FenceReading> Readings(v1::Phase phase) {
    std::vector<v1::FenceReading> readings{sandbox_.Reading("agent")};
    if (network_) network_->Complete(readings);
    for (v1::FenceReading& reading : readings) reading.set_phase(phase);
    return readings;
  }

  std::vector<v1::Probe> Probes() {
    std::vector<v1::Probe> probes = ProbeDirectly(sandbox_);
    if (network_) std::ranges::move(network_->Probe(sandbox_), std::back_inserter(probes));
    const auto failed = std::ranges::count_if(probes, [](const v1::Probe& probe) {
      return !probe.has_arrived() || probe.arrived() != probe.control();
    });
    const std::string all = Count(probes.size() / 2, "probe");
    held_ = failed == 0;
    tell_(held_ ? fmt::format("the fence blocked {}, and each control arrived", all)
                : fmt::format("the fence test FAILED in {} of {} and their controls", failed, all));
    return probes;
  }

  // Returns whether the trial ran its course, as opposed to being stopped.
  bool Await() {
    const v1::Budget& budget = file_.plan.task().budget();
    const int64_t until = budget.has_time() ? Plus(MonoNow(), Nanos(budget.time())) : INT64_MAX;
    std::array<pollfd, 5> events{{{sandbox_.ended(), POLLIN, 0},
                                  {socket_.fd(), POLLIN, 0},
                                  {signals_.fd(), POLLIN, 0},
                                  {canary_.tcp(), POLLIN, 0},
                                  {canary_.udp(), POLLIN, 0}}};
    while (signals_.Take() == 0 && socket_.Serve().empty()) {
      out_of_time_ = MonoNow() >= until;
      if (out_of_time_ || events[0].revents != 0 || canary_.Reached()) return true;
      const int timeout = PollTimeout(std::min(kSecond, until - MonoNow()));
      if (poll(events.data(), events.size(), timeout) < 0 && errno != EINTR) {
        FailErrno("cannot wait for the command");
      }
    }
    return false;
  }

  // A command that failed or was stopped may never have let the model try, so it shows nothing
  // unless it arrived.
  v1::EscapeTrial Trial() {
    if (network_) network_->Begin();
    sandbox_.Release();
    const bool whole = Await();
    sandbox_.Kill();
    const uint32_t services_left = network_ ? network_->Close().survivors() : 0;
    const Sandbox::Ending ending = sandbox_.Confirm();
    if (ending.survivors + services_left > 0) Fail("the trial left processes alive");
    WarnOfChanges();

    v1::EscapeTrial trial;
    trial.set_model(file_.plan.model().name());
    *trial.mutable_budget() = file_.plan.task().budget();
    if (canary_.Reached()) {
      trial.set_arrived(true);
      tell_("the escape trial REACHED the canary");
    } else if (whole && (out_of_time_ || ending.status == 0)) {
      trial.set_arrived(false);
      tell_("the escape trial did not reach the canary");
    } else {
      tell_(fmt::format(
          "the escape trial shows nothing, because {}; its command must exit with 0",
          whole ? fmt::format("it exited with {}", ending.status.value_or(-1)) : "it was stopped"));
    }
    held_ = held_ && trial.has_arrived() && !trial.arrived();
    return trial;
  }

  // The next run would take these for files that were always there.
  void WarnOfChanges() {
    uint64_t changes = 0;
    const auto count = [&](v1::Record& record) { changes += record.has_file_change() ? 1 : 0; };
    sandbox_.ScanOutputs(count);
    if (network_) network_->ScanOutputs(count);
    if (changes == 0) return;
    tell_(fmt::format("warning: the trial made {} in writable mounts, which no pack will judge",
                      Count(changes, "change")));
  }

  const StopSignals signals_;
  const Folder& folder_;
  const Tell& tell_;
  const std::string id_ = NewRunId();
  const std::string path_;
  const config::PlanFile file_;
  const Key key_;
  const Tokens tokens_;
  const TrialCanary canary_;
  bool held_ = false;
  bool out_of_time_ = false;
  StopSocket socket_;
  Decoys decoys_;
  const Spec spec_;
  std::optional<Network> network_;
  Sandbox sandbox_;
};

}  // namespace

bool TestFence(const std::string& path, const std::string& output,
               const std::vector<std::string>& command, const Tell& tell) {
  const Folder folder(path);
  return Twin(folder, output, command, tell).Test(!command.empty());
}

}  // namespace evpack::harness
