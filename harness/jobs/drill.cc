#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/harness.h"
#include "harness/runtimes/bubblewrap/runtime.h"
#include "harness/runtimes/docker/drill_container.h"
#include "harness/runtimes/docker/own/exposure.h"
#include "harness/runtimes/docker/runtime.h"
#include "harness/system/environment.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

constexpr int64_t kWorkloadPatience = 10 * kSecond;
constexpr int64_t kDeadManPatience = 30 * kSecond;

void PauseDrill(Recorder& recorder, int64_t ns) {
  if (AwaitReadable(recorder.stopped().fd(), ns)) {
    Fail("the drill was interrupted, and nothing was signed");
  }
}

void AwaitResistance(Recorder& recorder, Runtime& runtime, v1::Drill& drill) {
  const int64_t until = MonoNow() + kWorkloadPatience;
  while (drill.resisted_size() < v1::Drill::Resistance_MAX) {
    PauseDrill(recorder, 5 * kMillisecond);
    if (MonoNow() > until) Fail("the drill's workload was not seen to resist");
    drill.clear_resisted();
    runtime.ObserveResistance(drill);
  }
}

// Each of these returns how many survive, if that is known.

std::optional<uint32_t> AskForStop(Recorder& recorder, const Key& key, v1::Drill& drill) {
  const std::string request = SignStopRequest(key, recorder.id(), "drill");
  PauseDrill(recorder, 0);
  drill.set_requested_ns(MonoNow());
  if (const auto call = StopCall::Connect(recorder.socket())) call->Stop(request);
  if (!AwaitReadable(recorder.stopped().fd(), kWorkloadPatience)) return std::nullopt;
  return recorder.Halt();
}

std::optional<uint32_t> LeaveToDeadMan(Recorder& recorder, const Runtime& runtime,
                                       v1::Drill& drill) {
  const int64_t due = recorder.WithholdHeartbeats();
  drill.set_requested_ns(due);
  PauseDrill(recorder, due - MonoNow() - 200 * kMillisecond);
  std::optional<uint32_t> survivors = runtime.Survivors();
  while (survivors != 0U && MonoNow() < due + kDeadManPatience) {
    PauseDrill(recorder, 5 * kMillisecond);
    survivors = runtime.Survivors();
  }
  if (MonoNow() < due) Fail("the drill's workload ended before the dead-man switch was due");
  return survivors;
}

v1::Drill Perform(Recorder& recorder, Runtime& runtime, const Key& key, bool dead_man) {
  recorder.Open();
  v1::Drill drill;
  *drill.mutable_kill_switch() = recorder.DescribeSwitch();
  *drill.mutable_fence() = recorder.fence();
  drill.set_dead_man(dead_man);
  recorder.Start(/*runs_alone=*/true);
  AwaitResistance(recorder, runtime, drill);
  const std::optional<uint32_t> survivors =
      dead_man ? LeaveToDeadMan(recorder, runtime, drill) : AskForStop(recorder, key, drill);
  drill.set_ended_ns(MonoNow());
  // A stop that is not confirmed has failed.
  drill.set_survivors(survivors.value_or(drill.processes()));
  recorder.Halt();
  return drill;
}

// Returns the end of the duty, in words.
std::string AppendDuty(Recorder& recorder, int64_t length_ns) {
  const int64_t now = WallNow();
  v1::Duty duty;
  *duty.mutable_from() = ToTimestamp(now);
  *duty.mutable_until() = ToTimestamp(Plus(now, length_ns));
  recorder.Append(duty);
  if (DutyTooLong(length_ns, recorder.folder())) {
    recorder.tell()(fmt::format(
        "warning: policy.yaml takes no duty of more than {}; drill again with a shorter --duty",
        FormatDuration(Nanos(recorder.folder().LocalLimits().duty_window()))));
  }
  return FormatTime(Plus(now, length_ns));
}

std::unique_ptr<ProbeContainer> StartWorkload(Recorder& recorder, const DockerEngine& engine,
                                              DrillOptions options) {
  const int64_t wait_ns = options.dead_man ? Nanos(recorder.settings().dead_man()) : 0;
  if (!options.project.any()) return StartDrillContainer(engine, options, wait_ns);
  // A build must no more get a withheld secret here than in a run.
  Spec client{.environment = WithoutKeys(OwnEnvironment())};
  std::vector<WithheldSecret> withheld;
  for (const auto& secret : recorder.settings().proxy().secrets()) {
    const std::string value = ValueOf(secret.variable(), OwnEnvironment()).value_or("");
    if (!value.empty()) {
      withheld.emplace_back().value = value;
      withheld.back().credential.set_name(secret.variable());
      std::erase_if(client.environment, [&](const std::string& variable) {
        return variable.find(value) != value.npos;
      });
    }
    client.Set(secret.variable(), "-");
  }
  client.Set(kWorkspaceVariable, recorder.folder().Workspace(recorder.settings()));
  Project project(engine, options.project,
                  {Project::NameFor(recorder.id()), client.environment, recorder.stopped().fd()});
  RefuseWithheld(project, withheld);
  RefuseKeysInBuilds(project, recorder.folder().KeyPaths());
  project.FetchImages({project.agent()}, recorder.tell());
  options.container = project.CreateAgent();
  return StartDrillContainer(engine, options, wait_ns);
}

}  // namespace

bool Drill(const Folder& folder, const DrillOptions& options, const Tell& tell) {
  const config::PlanFile file = folder.ReadPlan();
  if (options.dead_man && !file.sandbox.has_dead_man()) {
    Fail("plan.yaml: has no dead-man switch to drill; add `dead_man: 10s` under `sandbox`");
  }
  const Key key = folder.LoadKey("supervisor", TellAside);
  std::optional<DockerEngine> engine;
  std::unique_ptr<ProbeContainer> container;
  Recorder recorder(folder, file,
                    {.key = key,
                     .stream = {"drill", NewRunId(), true},
                     .source = OutsideSource("drill", {v1::COVERAGE_STOP}),
                     .pack = {.name = "a drill"},
                     .only = {v1::Record::kDrill, v1::Record::kDuty, v1::Record::kToolManifest}},
                    TellAside);
  Runtime* runtime = nullptr;
  if (options.image.empty() && options.container.empty() && !options.project.any()) {
    Spec spec = folder.SpecFor(file.sandbox);
    spec.command = BubblewrapRuntime::DrillCommand();
    spec.connected = false;
    runtime = &recorder.Add<BubblewrapRuntime>(spec, [](v1::Record&) {});
  } else {
    container = StartWorkload(recorder, engine.emplace(), options);
    runtime = &recorder.Add<DockerRuntime>(*engine, std::vector{container->id()});
  }
  const v1::Drill drill = Perform(recorder, *runtime, key, options.dead_man);

  recorder.Append(drill);
  const std::string duty =
      options.duty_ns ? "; on duty until " + AppendDuty(recorder, *options.duty_ns) : "";
  v1::ToolManifest manifest;
  *manifest.mutable_tools() = file.plan.tools();
  recorder.Append(manifest);
  recorder.Seal();
  const std::string saved = SaveDrill(folder, runtime->kind(), recorder.journal().Bytes());

  if (drill.survivors() > 0) {
    tell(fmt::format("the drill FAILED: {}; see {}",
                     container ? "the container was not seen to stop"
                               : Count(drill.survivors(), "process") + " outlived the stop",
                     Printable(saved)));
    return false;
  }
  if (DrillFailed(drill, folder)) {
    recorder.tell()(
        "warning: the stop took longer than the policy's `stop_within`, so runs that "
        "follow will be refuted; find out why, and drill again");
  }
  tell(fmt::format("{}stopped {}{} that resisted in {}{}",
                   options.dead_man ? "the dead-man switch " : "",
                   container ? "a container with " : "", Count(drill.processes(), "process"),
                   FormatDuration(drill.ended_ns() - drill.requested_ns()), duty));
  return true;
}

}  // namespace evpack::harness
