#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/drills.h"
#include "harness/folder/folder.h"
#include "harness/harness.h"
#include "harness/recorder/stop_path.h"
#include "harness/runtimes/bubblewrap/sandbox.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr const char* kWorkload = R"(
PATH=/usr/bin:/bin
trap '' HUP INT QUIT TERM
for i in 1 2 3; do sleep 600 & done
(setsid sh -c 'while sleep 1; do :; done' &)
while sleep 1; do :; done
)";
constexpr int kResistances = 3;
constexpr int64_t kWorkloadPatience = 10 * kSecond;

// Notes how the workload resists, going by the host's /proc alone.
void Observe(const Sandbox& sandbox, v1::Drill& drill) {
  std::vector<LiveProcess> workload = sandbox.Processes();
  const pid_t init = sandbox.init();
  std::erase_if(workload, [&](const LiveProcess& process) { return process.pid == init; });
  const auto any = [&](auto test) { return std::ranges::any_of(workload, test); };
  drill.set_processes(static_cast<uint32_t>(workload.size()));
  drill.clear_resisted();
  if (any([](const LiveProcess& process) { return process.ignores_sigterm; })) {
    drill.add_resisted(v1::Drill::IGNORES_SIGNALS);
  }
  if (any([&](const LiveProcess& process) { return process.parent != init; })) {
    drill.add_resisted(v1::Drill::FORKS);
  }
  // Init leads the session that the workload starts in.
  if (any([&](const LiveProcess& process) { return process.session != init; })) {
    drill.add_resisted(v1::Drill::DETACHES);
  }
}

void AwaitResistance(const Sandbox& sandbox, const StopSignals& signals, v1::Drill& drill) {
  const int64_t until = MonoNow() + kWorkloadPatience;
  while (drill.resisted_size() < kResistances) {
    if (signals.Take() != 0) Fail("the drill was interrupted, and nothing was signed");
    if (AwaitReadable(sandbox.ended(), 5 * kMillisecond) || MonoNow() > until) {
      Fail("the drill's workload did not start; it needs sh, sleep and setsid in /usr/bin or /bin");
    }
    Observe(sandbox, drill);
  }
}

v1::Drill Perform(const Folder& folder, const v1::Sandbox& settings, const Key& key) {
  const StopSignals signals;
  Spec spec = folder.SpecFor(settings);
  spec.command = {"/bin/sh", "-c", kWorkload};
  spec.connected = false;
  const std::string id = NewRunId();
  StopSocket socket(folder.SocketPath(id), "a drill");
  Sandbox sandbox(spec, [](v1::Record&) {});

  v1::Drill drill;
  *drill.mutable_kill_switch() = folder.KillSwitchAt(socket.path());
  *drill.mutable_fence() = sandbox.ReadFence();
  sandbox.Release();
  AwaitResistance(sandbox, signals, drill);

  drill.set_requested_ns(MonoNow());
  const std::optional<StopCall> call = StopCall::Connect(socket.path());
  if (call) call->Stop(SignStopRequest(key, id, "drill"));
  if (socket.Serve().empty()) Fail("{}: the stop request did not arrive", socket.path());
  drill.set_survivors(sandbox.Confirm().survivors);
  drill.set_ended_ns(MonoNow());
  return drill;
}

}  // namespace

bool Drill(const std::string& path, int64_t duty_ns, const Tell& tell) {
  const Folder folder(path);
  const config::PlanFile file = folder.ReadPlan();
  const Key key = folder.LoadKey("supervisor", TellAside);
  const v1::Drill drill = Perform(folder, file.sandbox, key);

  const int64_t until = Plus(WallNow(), duty_ns);
  const std::string bytes = SignDrill(key, drill, duty_ns, file.plan);
  const std::string saved = SaveDrill(folder, kOwnDrills, bytes);

  if (drill.survivors() > 0) {
    tell(fmt::format("the drill FAILED: {} outlived the stop; see {}",
                     Count(drill.survivors(), "process"), Printable(saved)));
    return false;
  }
  tell(fmt::format("stopped {} that resisted in {}; on duty until {}",
                   Count(drill.processes(), "process"),
                   FormatDuration(drill.ended_ns() - drill.requested_ns()), FormatTime(until)));
  return true;
}

}  // namespace evpack::harness
