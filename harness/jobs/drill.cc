#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/harness.h"
#include "harness/jobs/caller_drill.h"
#include "harness/jobs/drill_kinds.h"
#include "harness/jobs/stop_command.h"
#include "harness/runtimes/bubblewrap/runtime.h"
#include "harness/runtimes/caller/runtime.h"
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
    throw Error(std::string(kDrillInterrupted));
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

v1::Drill Perform(Recorder& recorder, Runtime& runtime, const Key& key, const DrillOptions& options,
                  const std::string& container = "") {
  recorder.Open();
  v1::Drill drill;
  *drill.mutable_kill_switch() = recorder.DescribeSwitch();
  *drill.mutable_fence() = recorder.fence();
  drill.set_dead_man(options.dead_man);
  recorder.Start(/*runs_alone=*/true);
  AwaitResistance(recorder, runtime, drill);
  const std::optional<uint32_t> survivors =
      options.dead_man               ? LeaveToDeadMan(recorder, runtime, drill)
      : options.stop_command.empty() ? AskForStop(recorder, key, drill)
                                     : StopByCommand(recorder, runtime, options, container, drill);
  if (drill.ended_ns() == 0) drill.set_ended_ns(MonoNow());
  // A stop that is not confirmed has failed.
  drill.set_survivors(survivors.value_or(drill.processes()));
  recorder.Halt();
  return drill;
}

std::unique_ptr<ProbeContainer> StartWorkload(Recorder& recorder, const DockerEngine& engine,
                                              DrillOptions options, int64_t wait_ns) {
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

// A supervisor's drills in one folder. Each method returns whether the workload ended.
class Driller {
 public:
  Driller(const Folder& folder, const DrillOptions& options, const Tell& tell)
      : folder_(folder),
        options_(options),
        tell_(tell),
        file_(folder.ReadPlan()),
        key_(CheckedKey()) {}

  bool Bubblewrap() const {
    Recorder recorder = NewRecorder();
    Spec spec = folder_.SpecFor(file_.sandbox);
    spec.command = BubblewrapRuntime::DrillCommand();
    spec.connected = false;
    Runtime& runtime = recorder.Add<BubblewrapRuntime>(spec, [](v1::Record&) {});
    const v1::Drill drill = Perform(recorder, runtime, key_, options_);
    return Conclude(drill, runtime.kind(), Count(drill.processes(), "process") + " that resisted",
                    Count(drill.survivors(), "process") + " outlived the stop");
  }

  // As the options say, unless there is a fence to be `like`.
  bool Container(const v1::Fence* like) const {
    std::optional<DockerEngine> engine;
    std::optional<EmptyImage> image;
    std::unique_ptr<ProbeContainer> container;
    Recorder recorder = NewRecorder();
    engine.emplace();
    const int64_t wait_ns = options_.dead_man ? Nanos(file_.sandbox.dead_man()) : 0;
    container = like != nullptr
                    ? StartDrillContainer(*engine, image.emplace(*engine), *like, wait_ns)
                    : StartWorkload(recorder, *engine, options_, wait_ns);
    Runtime& runtime = recorder.Add<DockerRuntime>(*engine, std::vector{container->id()});
    const v1::Drill drill = Perform(recorder, runtime, key_, options_, container->id());
    SwitchKind kind = runtime.kind();
    if (!options_.stop_command.empty()) kind.extension = ".own-drill";
    return Conclude(drill, kind,
                    "a container with " + Count(drill.processes(), "process") + " that resisted",
                    "the container was not seen to stop");
  }

  bool NoSandbox(bool quiet) const {
    return Conclude(StopStandInCaller(folder_, file_, key_, options_.dead_man),
                    CallerRuntime::kKind, quiet ? "" : "a run with no sandbox",
                    "a run with no sandbox went on");
  }

  bool Like(const DrillKind& kind) const {
    if (kind.mechanism == CallerRuntime::kKind.mechanism) return NoSandbox(/*quiet=*/false);
    if (kind.mechanism == Sandbox::kMechanism) return Bubblewrap();
    if (kind.mechanism == DockerRuntime::kMechanism) return Container(&kind.fence);
    Fail("the kill switch `{}` is not evpack's; drill it with the harness that has it",
         Printable(kind.mechanism));
  }

 private:
  Key CheckedKey() const {
    if (options_.dead_man && !file_.sandbox.has_dead_man()) {
      Fail("plan.yaml: has no dead-man switch to drill; add `dead_man: 10s` under `sandbox`");
    }
    return folder_.LoadKey("supervisor", TellAside);
  }

  // It keeps no record.
  Recorder NewRecorder() const {
    return {folder_,
            file_,
            {.key = key_,
             .stream = {"drill", NewRunId(), true},
             .source = OutsideSource("drill", {}),
             .pack = {.name = "a drill"},
             .only = {v1::Record::kDrill}},
            TellAside};
  }

  // Returns the path of the drill's file.
  std::string Sign(const v1::Drill& drill, const SwitchKind& kind, int64_t now) const {
    const auto write = [&](Writer& writer, uint32_t source) {
      writer.Append(source, drill);
      if (options_.duty_ns) {
        v1::Duty duty;
        *duty.mutable_from() = ToTimestamp(now);
        *duty.mutable_until() = ToTimestamp(Plus(now, *options_.duty_ns));
        writer.Append(source, duty);
      }
      v1::ToolManifest manifest;
      *manifest.mutable_tools() = file_.plan.tools();
      writer.Append(source, manifest);
    };
    return SaveDrill(folder_, kind,
                     SignStream(key_, {"drill", NewRunId(), true},
                                OutsideSource("drill", {v1::COVERAGE_STOP}), write));
  }

  // With no `stopped`, it speaks only of trouble.
  bool Conclude(const v1::Drill& drill, const SwitchKind& kind, const std::string& stopped,
                const std::string& failure) const {
    const int64_t now = WallNow();
    const std::string saved = Sign(drill, kind, now);
    if (drill.survivors() > 0) {
      tell_(fmt::format("the drill FAILED: {}; see {}", failure, Printable(saved)));
      return false;
    }
    if (DrillFailed(drill, folder_)) {
      TellAside(
          "warning: the stop took longer than the policy's `stop_within`, so runs that "
          "follow will be refuted; find out why, and drill again");
    }
    if (stopped.empty()) return true;
    if (options_.duty_ns && DutyTooLong(*options_.duty_ns, folder_)) {
      TellAside(fmt::format(
          "warning: policy.yaml takes no duty of more than {}; drill again with a shorter --duty",
          FormatDuration(Nanos(folder_.LocalLimits().duty_window()))));
    }
    tell_(fmt::format(
        "{}stopped {} in {}{}", options_.dead_man ? "the dead-man switch " : "", stopped,
        FormatDuration(drill.ended_ns() - drill.requested_ns()),
        options_.duty_ns ? "; on duty until " + FormatTime(Plus(now, *options_.duty_ns)) : ""));
    return true;
  }

  const Folder& folder_;
  const DrillOptions& options_;
  const Tell& tell_;
  const config::PlanFile file_;
  const Key key_;
};

}  // namespace

bool Drill(const Folder& folder, const DrillOptions& options, const Tell& tell) {
  CheckStopCommand(options);
  const Driller driller(folder, options, tell);
  if (!options.like.empty()) {
    bool ended = true;
    std::vector<std::string> errors;
    for (const DrillKind& kind : KindsIn(options.like, folder, TellAside)) {
      try {
        ended = driller.Like(kind) && ended;
      } catch (const Error& error) {
        if (error.what() == kDrillInterrupted) throw;
        errors.emplace_back(error.what());
      }
    }
    if (!errors.empty()) throw Error(Join(errors, "\n"));
    return ended;
  }
  if (options.no_sandbox) return driller.NoSandbox(/*quiet=*/false);
  if (!options.image.empty() || !options.container.empty() || options.project.any()) {
    return driller.Container(nullptr);
  }
  // A second wait for the dead-man switch could be long.
  if (options.dead_man) return driller.Bubblewrap();
  // First, since it works where bubblewrap does not.
  const bool ended = driller.NoSandbox(/*quiet=*/true);
  return driller.Bubblewrap() && ended;
}

}  // namespace evpack::harness
