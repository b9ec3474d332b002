#include "harness/runtimes/docker/drill_container.h"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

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
       {"CapAdd", "CapDrop", "Privileged", "SecurityOpt", "Devices", "DeviceRequests", "Runtime"}) {
    settings[key] = DockerEngine::At(*model, "/HostConfig/" + key);
  }
  // Podman reports no permissions, and refuses a device that has none.
  for (nlohmann::json& device : settings["Devices"]) {
    if (DockerEngine::TextAt(device, "/CgroupPermissions").empty())
      device["CgroupPermissions"] = "rwm";
  }
  for (const std::string key : {"PidMode", "IpcMode", "NetworkMode", "UsernsMode"}) {
    if (DockerEngine::TextAt(*model, "/HostConfig/" + key) == "host") settings[key] = "host";
  }
  return DockerEngine::TextAt(*model, "/Image");
}

}  // namespace

std::unique_ptr<ProbeContainer> StartDrillContainer(const DockerEngine& engine,
                                                    const DrillOptions& options, int64_t wait_ns) {
  nlohmann::json settings{{"NetworkMode", "none"}};
  const std::string image = options.container.empty()
                                ? options.image
                                : CopyConfinement(engine, options.container, settings);
  if (!engine.Inspect("/images/" + DockerEngine::Escape(image) + "/json")) {
    Fail("--image {}: the engine has no such image; pull or build it first", Printable(image));
  }
  auto workload = std::make_unique<ProbeContainer>(
      engine, image, settings,
      std::vector<std::string>{"resist", std::to_string(wait_ns / kSecond)});
  workload->Start();
  return workload;
}

void ObserveContainer(const DockerEngine& engine, const std::string& id, v1::Drill& drill) {
  const auto top = engine.Inspect(fmt::format("/containers/{}/top?ps_args={}", id,
                                              DockerEngine::Escape("-eo pid,ppid,sid,ignored")));
  if (!top) Fail("the drill's container is gone");
  std::set<std::string> pids;
  std::set<std::string> parents;
  std::set<std::string> sessions;
  bool ignores = false;
  for (const auto& row : DockerEngine::At(*top, "/Processes")) {
    // Podman runs `ps` among them.
    if (DockerEngine::TextAt(row, "/1") == "0" && DockerEngine::TextAt(row, "/0") != "1") continue;
    pids.insert(DockerEngine::TextAt(row, "/0"));
    parents.insert(DockerEngine::TextAt(row, "/1"));
    sessions.insert(DockerEngine::TextAt(row, "/2"));
    const uint64_t mask = std::strtoull(DockerEngine::TextAt(row, "/3").c_str(), nullptr, 16);
    ignores = ignores || (mask >> (SIGTERM - 1) & 1) != 0;
  }
  drill.set_processes(static_cast<uint32_t>(pids.size()));
  if (ignores) drill.add_resisted(v1::Drill::IGNORES_SIGNALS);
  if (std::ranges::any_of(parents, [&](const std::string& pid) { return pids.contains(pid); })) {
    drill.add_resisted(v1::Drill::FORKS);
  }
  if (sessions.size() > 1) drill.add_resisted(v1::Drill::DETACHES);
}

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

}  // namespace evpack::harness
