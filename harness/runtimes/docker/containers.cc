#include "harness/runtimes/docker/containers.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/host_probes.h"
#include "harness/runtimes/docker/inspected.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

using Engine = DockerEngine;

// Official images name the public key that signed their sources in this way.
bool IsKeyFingerprint(const std::string& variable) {
  constexpr std::string_view kName = "GPG_KEY=";
  return variable.starts_with(kName) && variable.size() == kName.size() + 40 &&
         variable.find_first_not_of("0123456789ABCDEF", kName.size()) == variable.npos;
}

}  // namespace

DockerSandbox::DockerSandbox(const DockerEngine& engine, const std::vector<std::string>& containers,
                             bool may_have_ended)
    : engine_(engine) {
  std::set<std::string> secrets;
  for (const std::string& given : containers) {
    const auto found = given.empty() ? std::nullopt : engine.FindContainer(given);
    const bool running = found && (may_have_ended || Engine::At(*found, "/State/Running") == true);
    if (!found || (!running && containers_.empty())) {
      Fail("--container {}: no such container{}", Printable(given),
           may_have_ended ? "; read the fence before you remove it"
                          : " is running; give a name or an id from `docker ps`");
    }
    const std::string id = Engine::TextAt(*found, "/Id");
    if (IsMember(id)) continue;
    if (!running) {
      dormant_.insert(id);
      continue;
    }
    std::vector<std::string> variables = ContainerVariables(*found);
    if (containers_.empty()) {
      environment_ = DescribeEnvironment(variables);
      environment_.set_image(Engine::TextAt(*found, "/Image"));
    }
    std::erase_if(variables, IsKeyFingerprint);
    for (v1::Credential& credential : ReachableCredentials(variables)) {
      if (secrets.insert(credential.name()).second) credentials_.push_back(std::move(credential));
    }
    containers_.push_back({id, ContainerName(*found), fmt::format("POST /containers/{}/kill", id)});
    NoteHostPaths(*found);
    created_ns_ = std::min(created_ns_, ParseTime(Engine::TextAt(*found, "/Created")).value_or(0));
  }
  reader_.emplace(engine, created_ns_);
}

bool DockerSandbox::IsMember(const std::string& id) const {
  return std::ranges::count(containers_, id, &Member::id) > 0;
}

void DockerSandbox::NoteHostPaths(const Engine::Json& container) {
  for (Engine::Json mount : Engine::At(container, "/Mounts")) {
    const std::string type = Engine::TextAt(mount, "/Type");
    if (type == "volume") {
      const auto volume =
          engine_.Inspect("/volumes/" + Engine::Escape(Engine::TextAt(mount, "/Name")));
      const std::string device = volume ? Engine::TextAt(*volume, "/Options/device") : "";
      if (device.starts_with('/')) mount["Source"] = device;
    } else if (type != "bind") {
      continue;
    }
    ResolveLinks(mount, "Source");
    const std::string path = Engine::TextAt(mount, "/Source");
    if (path.starts_with('/')) host_paths_[path] |= Engine::At(mount, "/RW") != false;
  }
}

std::vector<std::pair<std::string, bool>> DockerSandbox::HostPaths() const {
  return {host_paths_.begin(), host_paths_.end()};
}

// Once for each path: the mount stays where it is if the agent then moves a link.
void DockerSandbox::ResolveLinks(Engine::Json& object, const char* key) {
  const std::string path = Engine::TextAt(object, std::string("/") + key);
  if (!path.starts_with('/')) return;
  if (!resolved_.contains(path)) {
    std::error_code error;
    const std::string resolved = std::filesystem::canonical(path, error);
    resolved_[path] = error ? path : resolved;
  }
  object[key] = resolved_[path];
}

// Leaves out the command and the environment, so that no message can quote them.
Engine::Json DockerSandbox::InspectMember(const Member& member) {
  const std::optional<Engine::Json> found = engine_.InspectContainer(member.id);
  if (!found) Fail("the container {} is gone", Printable(member.name));
  Engine::Json kept{{"Id", member.id}, {"Name", member.name}, {"Mounts", Engine::Json::array()}};
  for (const char* part : {"/HostConfig", "/NetworkSettings/Networks", "/State/Pid",
                           "/Config/Labels/com.docker.compose.project"}) {
    kept[Engine::Json::json_pointer(part)] = Engine::At(*found, part);
  }
  for (const char* key : {"BoundingCaps", "EffectiveCaps", "OCIRuntime", "Rootfs"}) {
    if (found->contains(key)) kept[key] = found->at(key);
  }
  // The engine lists them in another order each time.
  std::multimap<std::string, Engine::Json> mounts;
  for (const auto& mount : Engine::At(*found, "/Mounts")) {
    mounts.emplace(Engine::TextAt(mount, "/Destination"), mount);
  }
  for (auto& [path, mount] : mounts) {
    ResolveLinks(mount, "Source");
    kept["Mounts"].push_back(std::move(mount));
  }
  return kept;
}

void DockerSandbox::NoteNetwork(const Engine::Json& network) {
  const bool podman = engine_.podman();
  const std::string key = Engine::TextAt(network, podman ? "/name" : "/Id");
  if (Engine::At(network, podman ? "/internal" : "/Internal") == true) internal_.insert(key);
  for (const auto& other : Engine::At(network, podman ? "/containers" : "/Containers").items()) {
    attached_.emplace(other.key(), key);
  }
  // The default network is made up anew for each answer.
  if (podman && key != "podman") {
    networks_made_[key] = ParseTime(Engine::TextAt(network, "/created")).value_or(0);
  }
}

Engine::Json DockerSandbox::InspectAll() {
  Engine::Json all = Engine::Json::array();
  std::set<std::string> networks;
  std::map<std::string, std::string> volumes;
  attached_.clear();
  for (const Member& member : containers_) {
    Engine::Json container = InspectMember(member);
    for (const auto& [name, link] : Engine::At(container, "/NetworkSettings/Networks").items()) {
      const std::string id = Engine::TextAt(link, "/NetworkID");
      attached_.emplace(member.id, engine_.podman() ? name : id);
      if (name != "none" && name != "host") networks.insert(id.empty() ? name : id);
    }
    for (const auto& mount : container["Mounts"]) {
      if (Engine::TextAt(mount, "/Type") != "volume") continue;
      volumes[Engine::TextAt(mount, "/Name")] = Engine::TextAt(mount, "/Source");
    }
    all.push_back(std::move(container));
  }
  // What the engine no longer knows is left out, and the importer then takes it for unknown.
  for (const std::string& id : networks) {
    std::optional<Engine::Json> network = engine_.InspectNetwork(id);
    if (!network) continue;
    NoteNetwork(*network);
    all.push_back(std::move(*network));
  }
  for (const auto& [name, path] : volumes) {
    std::optional<Engine::Json> volume = engine_.Inspect("/volumes/" + Engine::Escape(name));
    if (!volume) continue;
    if (Engine::At(*volume, "/Options").empty()) volumes_[name] = path;
    ResolveLinks((*volume)["Options"], "device");
    all.push_back(std::move(*volume));
  }
  return all;
}

// The importer puts `container:` before a name that would be taken for another subject.
const std::string& DockerSandbox::IdOf(const std::string& subject) const {
  if (subject == "agent") return agent();
  const std::string name = subject.substr(subject.find(':') + 1);
  const auto member = std::ranges::find(containers_, name, &Member::name);
  if (member == containers_.end()) Fail("{} is not among the containers", Printable(name));
  return member->id;
}

std::vector<v1::FenceReading> DockerSandbox::ReadFences() {
  const Engine::Json answers = InspectAll();
  std::vector<v1::FenceReading> readings = reader_->Read(answers, agent(), on_hub_);
  for (v1::FenceReading& reading : readings) {
    reading.set_instance(IdOf(reading.subject()));
    // The containers come first among the answers.
    const auto member = std::ranges::find(containers_, reading.instance(), &Member::id);
    namespaces_.Examine(answers.at(static_cast<size_t>(member - containers_.begin())),
                        own_interface_, *reading.mutable_fence());
    host_mounts_.Examine(reading.instance(), *reading.mutable_fence());
  }
  agents_fence_ = readings.front().fence();
  // Volumes of the host are scanned instead.
  for (const auto& [name, path] : volumes_) {
    if (!host_mounts_.Contains(path)) scratch_volumes_.insert(name);
  }
  return readings;
}

std::vector<v1::Probe> DockerSandbox::ProbeHost() const {
  return ProbeHostAddresses(engine_, agent(), agents_fence_, own_interface_);
}

std::vector<v1::Store> DockerSandbox::Stores() const {
  std::vector<v1::Store> stores;
  for (const Member& member : containers_)
    stores.emplace_back().set_system("container " + member.name);
  for (const std::string& name : scratch_volumes_)
    stores.emplace_back().set_system("volume " + name);
  for (v1::Store& store : stores) store.set_sandbox_owned(true);
  return stores;
}

std::optional<uint32_t> DockerSandbox::Running() const {
  try {
    uint32_t running = 0;
    for (const Member& member : containers_) {
      const std::optional<Engine::Json> found = engine_.FindContainer(member.id);
      if (found && Engine::At(*found, "/State/Running") != false) ++running;
    }
    return running;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void DockerSandbox::SendKill() const noexcept {
  for (const Member& member : containers_) {
    EngineCall::SendAndForget(engine_.socket(), member.kill_request);
  }
}

std::optional<uint32_t> DockerSandbox::Kill() const {
  try {
    std::vector<EngineCall> calls;
    calls.reserve(containers_.size());
    for (const Member& member : containers_) {
      calls.push_back(engine_.Send(member.kill_request));
    }
    // One that had ended is refused, so only what is left counts.
    for (EngineCall& call : calls) call.AwaitHead();
  } catch (const Error&) {
    return std::nullopt;
  }
  // An engine may answer before it has noted the exit.
  const int64_t until = MonoNow() + 2 * kSecond;
  std::optional<uint32_t> running = Running();
  while (running.value_or(0) > 0 && MonoNow() < until) {
    AwaitReadable(-1, 10 * kMillisecond);
    running = Running();
  }
  return running;
}

v1::Teardown DockerSandbox::Teardown() const {
  v1::Teardown teardown;
  const std::optional<uint32_t> running = Running();
  if (!running) return teardown;
  teardown.set_survivors(*running);
  try {
    for (const Member& member : containers_) {
      if (!engine_.FindContainer(member.id)) teardown.add_destroyed("container " + member.name);
    }
    for (const std::string& name : scratch_volumes_) {
      if (!engine_.Inspect("/volumes/" + Engine::Escape(name)))
        teardown.add_destroyed("volume " + name);
    }
  } catch (const Error&) {
    return teardown;  // The rest was not seen to be gone.
  }
  return teardown;
}

}  // namespace evpack::harness
