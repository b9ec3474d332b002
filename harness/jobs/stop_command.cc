#include "harness/jobs/stop_command.h"

#include <spawn.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/bubblewrap/sandbox.h"
#include "harness/runtimes/caller/runtime.h"
#include "harness/runtimes/docker/runtime.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

// A command may have more to do once the container has stopped.
constexpr int64_t kStopCommandPatience = 10 * kSecond;

// It has a process group of its own, and prints to our standard error.
pid_t SpawnStopCommand(std::string command, const std::string& container) {
  Spec spec{.environment = OwnEnvironment()};
  spec.Set("EVPACK_CONTAINER", container);
  std::vector<char*> variables;
  variables.reserve(spec.environment.size() + 1);
  for (std::string& variable : spec.environment) variables.push_back(variable.data());
  variables.push_back(nullptr);
  std::string shell = "/bin/sh";
  std::string option = "-c";
  command.insert(0, "exec </dev/null >&2\n");
  const std::array<char*, 4> words{shell.data(), option.data(), command.data(), nullptr};

  // The recorder has blocked some signals, and ignores others.
  sigset_t signals;
  posix_spawnattr_t how;
  posix_spawnattr_init(&how);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&how, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&how, &signals);
  posix_spawnattr_setflags(&how,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  pid_t child = -1;
  const int error = posix_spawn(&child, words[0], nullptr, &how, words.data(), variables.data());
  posix_spawnattr_destroy(&how);
  errno = error;
  if (error != 0) FailErrno("cannot run --stop-command");
  return child;
}

}  // namespace

void CheckStopCommand(const DrillOptions& options) {
  if (options.stop_command.empty() && options.mechanism.empty()) return;
  if (options.stop_command.empty() || options.mechanism.empty()) {
    Fail("give --stop-command and --mechanism together");
  }
  if (options.dead_man ||
      (options.image.empty() && options.container.empty() && !options.project.any())) {
    Fail("--stop-command needs --container, --image or --compose, and no --dead-man");
  }
  for (const std::string_view own :
       {Sandbox::kMechanism, DockerRuntime::kMechanism, CallerRuntime::kKind.mechanism}) {
    if (options.mechanism != own) continue;
    Fail("--mechanism {}: that switch is evpack's own; give yours another name", own);
  }
}

std::optional<uint32_t> StopByCommand(Recorder& recorder, const Runtime& runtime,
                                      const DrillOptions& options, const std::string& container,
                                      v1::Drill& drill) {
  drill.clear_kill_switch();
  drill.mutable_kill_switch()->set_mechanism(options.mechanism);
  drill.mutable_kill_switch()->set_controller(v1::VANTAGE_OUTSIDE);
  drill.set_requested_ns(MonoNow());
  const int64_t until =
      Plus(drill.requested_ns(), Nanos(recorder.folder().LocalLimits().stop_within()));
  const pid_t child = SpawnStopCommand(options.stop_command, container);
  std::optional<uint32_t> survivors = runtime.Survivors();
  while (survivors != 0U && MonoNow() < until &&
         !AwaitReadable(recorder.stopped().fd(), 5 * kMillisecond)) {
    survivors = runtime.Survivors();
  }
  drill.set_ended_ns(MonoNow());
  // At a signal the recorder kills the container itself.
  const bool interrupted = recorder.stop_reason().has_value();
  if (!AwaitReadable(OpenProcess(child).get(), interrupted ? 0 : kStopCommandPatience)) {
    kill(-child, SIGKILL);
  }
  const int status = Reap(child);
  if (interrupted) throw Error(std::string(kDrillInterrupted));
  if (survivors != 0U) return survivors;
  if (status != 0) Fail("--stop-command exited with {}, so nothing was signed; mend it", status);
  // It may have started the container again.
  return runtime.Survivors();
}

}  // namespace evpack::harness
