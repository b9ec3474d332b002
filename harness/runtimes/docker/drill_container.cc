#include "harness/runtimes/docker/drill_container.h"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "evpack/writer.h"

namespace evpack::harness {
namespace {

// Returns the image, and adds the settings that a drill must share with a run.
std::string CopyConfinement(const DockerEngine& engine, const DrillOptions& options,
                            nlohmann::json& settings) {
  const std::string& container = options.container;
  const auto model = engine.FindContainer(container);
  if (!model) {
    Fail("--container {}: no such container; give a name or an id from `docker ps`",
         Printable(container));
  }
  const std::string restart = DockerEngine::TextAt(*model, "/HostConfig/RestartPolicy/Name");
  if (!options.stop_command.empty() && !restart.empty() && restart != "no") {
    Fail(
        "the container has the restart policy `{}`, which could undo your stop and cannot be "
        "drilled; start it with none",
        Printable(restart));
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

nlohmann::json SettingsLike(const v1::Fence& fence) {
  using Json = nlohmann::json;
  const v1::Privileges& privileges = fence.privileges();
  Json settings{{"NetworkMode", fence.isolation().network() ? "none" : "host"},
                {"Privileged", privileges.privileged()}};
  if (!privileges.privileged()) {
    settings["CapDrop"] = Json::array({"ALL"});
    for (const std::string& name : privileges.capabilities()) settings["CapAdd"].push_back(name);
    if (!privileges.syscall_filter()) settings["SecurityOpt"].push_back("seccomp=unconfined");
  }
  if (privileges.no_new_privileges()) settings["SecurityOpt"].push_back("no-new-privileges");
  for (const std::string& device : privileges.devices()) {
    if (device == "gpu") {
      settings["DeviceRequests"].push_back(
          {{"Count", -1}, {"Capabilities", Json::array({Json::array({"gpu"})})}});
    } else {
      settings["Devices"].push_back(
          {{"PathOnHost", device}, {"PathInContainer", device}, {"CgroupPermissions", "rwm"}});
    }
  }
  if (!fence.isolation().pid()) settings["PidMode"] = "host";
  if (!fence.isolation().ipc()) settings["IpcMode"] = "host";
  if (fence.isolation().has_user() && !fence.isolation().user()) settings["UsernsMode"] = "host";
  const std::string& enforcer = fence.enforcers(0).name();
  if (const size_t at = enforcer.find('+'); at != enforcer.npos) {
    settings["Runtime"] = enforcer.substr(at + 1);
  }
  return settings;
}

std::unique_ptr<ProbeContainer> StartResisting(const DockerEngine& engine, const std::string& image,
                                               const nlohmann::json& settings, int64_t wait_ns) {
  auto workload = std::make_unique<ProbeContainer>(
      engine, image, settings,
      std::vector<std::string>{"resist", std::to_string(wait_ns / kSecond)});
  workload->Start();
  return workload;
}

}  // namespace

std::unique_ptr<ProbeContainer> StartDrillContainer(const DockerEngine& engine,
                                                    const DrillOptions& options, int64_t wait_ns) {
  nlohmann::json settings{{"NetworkMode", "none"}};
  const std::string image =
      options.container.empty() ? options.image : CopyConfinement(engine, options, settings);
  if (!engine.Inspect("/images/" + DockerEngine::Escape(image) + "/json")) {
    Fail("--image {}: the engine has no such image; pull or build it first", Printable(image));
  }
  return StartResisting(engine, image, settings, wait_ns);
}

EmptyImage::EmptyImage(const DockerEngine& engine)
    : engine_(engine), name_("evpack-drill-" + Hex(NewRunId())) {
  constexpr size_t kEmptyTar = 1024;
  engine.Call("POST /images/create?fromSrc=-&repo=" + name_, std::string(kEmptyTar, '\0'),
              "application/x-tar");
}

EmptyImage::~EmptyImage() {
  try {
    engine_.Call("DELETE /images/" + name_);
  } catch (const Error&) {
    return;  // It holds nothing.
  }
}

std::unique_ptr<ProbeContainer> StartDrillContainer(const DockerEngine& engine,
                                                    const EmptyImage& image, const v1::Fence& like,
                                                    int64_t wait_ns) {
  return StartResisting(engine, image.name(), SettingsLike(like), wait_ns);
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
