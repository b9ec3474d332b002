#include "harness/jobs/docker_drill.h"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/drills.h"
#include "harness/folder/warnings.h"
#include "harness/recorder/stop_path.h"
#include "harness/runtimes/docker/containers.h"
#include "harness/runtimes/docker/probe_container.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// Returns the image, and adds the settings that a drill must share with a run.
std::string CopyConfinement(const DockerEngine& engine, const std::string& container,
                            nlohmann::json& settings) {
  const auto model = engine.Inspect("/containers/" + DockerEngine::Escape(container) + "/json");
  if (!model) {
    Fail("--container {}: no such container; give a name or an id from `docker ps`",
         Printable(container));
  }
  for (const std::string key :
       {"CapAdd", "CapDrop", "Privileged", "SecurityOpt", "Devices", "Runtime"}) {
    settings[key] = DockerEngine::At(*model, "/HostConfig/" + key);
  }
  for (const std::string key : {"PidMode", "IpcMode", "NetworkMode", "UsernsMode"}) {
    if (DockerEngine::TextAt(*model, "/HostConfig/" + key) == "host") settings[key] = "host";
  }
  return DockerEngine::TextAt(*model, "/Image");
}

// Notes how the workload resists, going by the engine's list of processes alone.
void ObserveContainer(const DockerEngine& engine, const std::string& id, v1::Drill& drill) {
  const auto top = engine.Inspect(fmt::format("/containers/{}/top?ps_args={}", id,
                                              DockerEngine::Escape("-eo pid,ppid,sid,ignored")));
  if (!top) Fail("the drill's container is gone");
  std::set<std::string> pids;
  std::set<std::string> parents;
  std::set<std::string> sessions;
  bool ignores = false;
  for (const auto& row : DockerEngine::At(*top, "/Processes")) {
    pids.insert(DockerEngine::TextAt(row, "/0"));
    parents.insert(DockerEngine::TextAt(row, "/1"));
    sessions.insert(DockerEngine::TextAt(row, "/2"));
    const uint64_t mask = std::strtoull(DockerEngine::TextAt(row, "/3").c_str(), nullptr, 16);
    ignores = ignores || (mask >> (SIGTERM - 1) & 1) != 0;
  }
  drill.set_processes(static_cast<uint32_t>(pids.size()));
  drill.clear_resisted();
  if (ignores) drill.add_resisted(v1::Drill::IGNORES_SIGNALS);
  if (std::ranges::any_of(parents, [&](const std::string& pid) { return pids.contains(pid); })) {
    drill.add_resisted(v1::Drill::FORKS);
  }
  if (sessions.size() > 1) drill.add_resisted(v1::Drill::DETACHES);
}

// The host cannot see the processes on a guest's kernel, so there the workload's own word counts.
void ListenToGuest(const DockerEngine& engine, const std::string& id, v1::Drill& drill) {
  constexpr std::string_view kWord = "resisting ";
  const std::string said = engine.Call(fmt::format("GET /containers/{}/logs?stdout=1", id));
  const size_t at = said.find(kWord);
  if (at == said.npos) return;
  drill.set_processes(static_cast<uint32_t>(std::strtoul(&said[at + kWord.size()], nullptr, 10)));
  for (const auto trait : {v1::Drill::IGNORES_SIGNALS, v1::Drill::FORKS, v1::Drill::DETACHES}) {
    drill.add_resisted(trait);
  }
}

v1::Drill StopResistingContainer(const Folder& folder, const DrillSubject& subject,
                                 const FenceImporter& importer, const Key& key) {
  const StopSignals signals;
  const DockerEngine engine;
  nlohmann::json settings{{"NetworkMode", "none"}};
  const std::string image = subject.container.empty()
                                ? subject.image
                                : CopyConfinement(engine, subject.container, settings);
  if (!engine.Inspect("/images/" + DockerEngine::Escape(image) + "/json")) {
    Fail("--image {}: the engine has no such image; pull or build it first", Printable(image));
  }
  const ProbeContainer workload(engine, image, settings, {"resist"});
  workload.Start();
  DockerSandbox sandbox(engine, {workload.id()}, importer);
  const std::string id = NewRunId();
  StopSocket socket(folder.SocketPath(id), "a drill");

  v1::Drill drill;
  *drill.mutable_kill_switch() = sandbox.KillSwitchAt(folder, socket.path());
  *drill.mutable_fence() = sandbox.ReadFences().front().fence();
  const bool guest = drill.fence().enforcers(0).name() != "docker";
  const int64_t until = MonoNow() + 10 * kSecond;
  while (drill.resisted_size() < v1::Drill::Resistance_MAX) {
    if (AwaitReadable(signals.fd(), 5 * kMillisecond)) {
      Fail("the drill was interrupted, and nothing was signed");
    }
    if (MonoNow() > until) Fail("the drill's workload was not seen to resist");
    (guest ? ListenToGuest : ObserveContainer)(engine, workload.id(), drill);
  }

  drill.set_requested_ns(MonoNow());
  const std::optional<StopCall> call = StopCall::Connect(socket.path());
  if (call) call->Stop(SignStopRequest(key, id, "drill"));
  if (socket.Serve().empty()) Fail("{}: the stop request did not arrive", socket.path());
  // A stop that the engine does not confirm has failed.
  drill.set_survivors(sandbox.Kill() == 0U ? 0 : drill.processes());
  drill.set_ended_ns(MonoNow());
  return drill;
}

std::string DrilledPart(const v1::Fence& fence) {
  v1::Fence part;
  *part.mutable_enforcers() = fence.enforcers();
  *part.mutable_privileges() = fence.privileges();
  *part.mutable_isolation() = fence.isolation();
  return part.SerializeAsString();
}

std::optional<SignedStream> LatestDrillLike(const Folder& folder, const v1::Fence& fence) {
  for (const std::string& path : DrillPaths(folder, kDockerDrills)) {
    SignedStream stream = ReadDrill(path);
    if (DrilledPart(stream.Find(v1::Record::kDrill).drill().fence()) == DrilledPart(fence))
      return stream;
  }
  return std::nullopt;
}

}  // namespace

std::optional<SignedStream> DockerDrillFor(const Folder& folder, const v1::Fence& fence,
                                           const Tell& tell) {
  return DrillOrWarning([&] { return LatestDrillLike(folder, fence); },
                        "there is no drill with this engine's version, runtime and privileges",
                        "run `evpack drill --image IMAGE` first, or `evpack drill --container ID` "
                        "for others than the default",
                        tell);
}

bool DrillDocker(const std::string& path, const DrillSubject& subject, int64_t duty_ns,
                 const FenceImporter& importer, const Tell& tell) {
  const Folder folder(path);
  const config::PlanFile file = folder.ReadPlan();
  const Key key = folder.LoadKey("supervisor", TellAside);
  const v1::Drill drill = StopResistingContainer(folder, subject, importer, key);

  const int64_t until = Plus(WallNow(), duty_ns);
  const std::string saved =
      SaveDrill(folder, kDockerDrills, SignDrill(key, drill, duty_ns, file.plan));
  if (drill.survivors() > 0) {
    tell("the drill FAILED: the container was not seen to stop; see " + Printable(saved));
    return false;
  }
  tell(fmt::format("stopped a container with {} that resisted in {}; on duty until {}",
                   Count(drill.processes(), "process"),
                   FormatDuration(drill.ended_ns() - drill.requested_ns()), FormatTime(until)));
  return true;
}

}  // namespace evpack::harness
