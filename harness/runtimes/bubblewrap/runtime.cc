#include "harness/runtimes/bubblewrap/runtime.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/time.h"
#include "harness/observers/credentials/search.h"
#include "harness/observers/outputs/scan.h"
#include "harness/observers/outputs/sharing.h"
#include "harness/runtimes/bubblewrap/probe.h"
#include "harness/system/environment.h"

namespace evpack::harness {

v1::Source BubblewrapRuntime::Source() {
  v1::Source source =
      OutsideSource("harness", {v1::COVERAGE_FENCE, v1::COVERAGE_CREDENTIALS, v1::COVERAGE_STOP});
  for (const char* spot : {
           "secrets in standard input or /usr, and variables that do not look like one",
           kUnseenCredentialFiles,
           "reads of a secret in the environment",
           "what the other end of a standard stream does with the command's output",
           "named pipes in the system's directories, or made by the host during the run",
           "sockets that the host binds in a mount for under a second, or by a relative path",
           "sockets that are bound in a mount from another network namespace during the run",
           kUnseenSharers,
           kUnseenInOutputs,
           kUnseenMoments,
       }) {
    source.add_blind_spots(spot);
  }
  return source;
}

std::vector<std::string> BubblewrapRuntime::DrillCommand() {
  return {"/bin/sh", "-c", R"(
PATH=/usr/bin:/bin
trap '' HUP INT QUIT TERM
for i in 1 2 3; do sleep 1200 & done
(setsid sh -c 'while sleep 1; do :; done' &)
while sleep 1; do :; done
)"};
}

BubblewrapRuntime::BubblewrapRuntime(Recorder& recorder, const Spec& spec, Tracer::Sink activity)
    : recorder_(recorder), sandbox_(spec, std::move(activity)) {}

BubblewrapRuntime::~BubblewrapRuntime() {
  if (recorder_.stop_reason()) sandbox_.streams().GiveUpOnReaders();
}

const SwitchKind& BubblewrapRuntime::kind() const {
  static constexpr SwitchKind kKind{Sandbox::kMechanism, "process", ".drill", ""};
  return kKind;
}

v1::Environment BubblewrapRuntime::ReadEnvironment() {
  return DescribeEnvironment(sandbox_.ReadEnvironment());
}

std::vector<v1::Probe> BubblewrapRuntime::Probe() { return ProbeDirectly(sandbox_); }

void BubblewrapRuntime::Follow() {
  if (!sandbox_.ending() && !recorder_.stop_reason() && !AwaitReadable(ended(), 0))
    recorder_.RereadFences();
}

bool BubblewrapRuntime::CanKill() const {
  return sandbox_.CanKill() || AwaitReadable(sandbox_.ended(), 0);
}

// The kernel may share the CPU by session, and each sandbox is one, while the recorders of a batch
// have one between them. It takes ten such writes a second from ordinary users, so this may fail.
void BubblewrapRuntime::MakeWay() const {
  const Fd weight(
      open(fmt::format("/proc/{}/autogroup", sandbox_.init()).c_str(), O_WRONLY | O_CLOEXEC));
  // Until it has ended, that number is still its own.
  if (!weight || AwaitReadable(ended(), 0)) return;
  [[maybe_unused]] const ssize_t wrote = write(weight.get(), "10", 2);
}

std::optional<int> BubblewrapRuntime::status() const {
  return sandbox_.ending() ? sandbox_.ending()->status : std::nullopt;
}

// No process can join a pid namespace whose first one has died.
void BubblewrapRuntime::TearDown(v1::Teardown& teardown) {
  const bool empty = Confirm() == 0U && status();
  if (!empty && teardown.has_survivors()) {
    teardown.set_survivors(teardown.survivors() + Survivors().value_or(0));
  }
}

std::optional<uint32_t> BubblewrapRuntime::Survivors() const {
  return static_cast<uint32_t>(sandbox_.Processes().size());
}

// Going by the host's /proc alone.
void BubblewrapRuntime::ObserveResistance(v1::Drill& drill) {
  if (AwaitReadable(ended(), 0)) {
    Fail("the drill's workload did not start; it needs sh, sleep and setsid in /usr/bin or /bin");
  }
  std::vector<LiveProcess> workload = sandbox_.Processes();
  const pid_t init = sandbox_.init();
  std::erase_if(workload, [&](const LiveProcess& process) { return process.pid == init; });
  const auto any = [&](auto test) { return std::ranges::any_of(workload, test); };
  drill.set_processes(static_cast<uint32_t>(workload.size()));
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

}  // namespace evpack::harness
