#include "sandbox/docker_sandbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "rules/paths.h"
#include "sandbox/environment.h"
#include "sandbox/process.h"

namespace evpack::sandbox {
namespace {

using Engine = DockerEngine;

std::string ContainerTarget(const std::string& id) {
  return "/containers/" + Engine::Escape(id) + "/json";
}

std::vector<std::string> VariablesOf(const Engine::Json& container) {
  std::vector<std::string> variables;
  for (const auto& entry : Engine::At(container, "/Config/Env")) variables.push_back(entry);
  return variables;
}

// Official images name the public key that signed their sources in this way.
bool IsKeyFingerprint(const std::string& variable) {
  constexpr std::string_view kName = "GPG_KEY=";
  return variable.starts_with(kName) && variable.size() == kName.size() + 40 &&
         variable.find_first_not_of("0123456789ABCDEF", kName.size()) == variable.npos;
}

// They are lines of a file that nobody will see, and they move from one reading to the next.
void ClearOrigins(google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (field->message_type() == v1::Origin::descriptor()) {
      reflection.ClearField(&message, field);
    } else if (!field->is_repeated()) {
      ClearOrigins(*reflection.MutableMessage(&message, field));
    } else {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        ClearOrigins(*reflection.MutableRepeatedMessage(&message, field, i));
      }
    }
  }
}

// An old engine forwards lookups from an internal network, but only to a resolver on its own
// loopback. The importer cannot know whether there is one, and leaves this exit in doubt.
bool IsLoopbackLeak(const v1::Exit& exit) {
  return exit.channel() == v1::Exit::RESOLVER && !exit.rules().empty() &&
         std::all_of(exit.rules().begin(), exit.rules().end(), [](const v1::Rule& rule) {
           return rule.uncertain().find("CVE-2024-29018") != std::string::npos;
         });
}

std::optional<Snapshot> SnapshotIfPossible(const std::string& path) {
  const auto within = [&](const char* folder) { return rules::IsWithin(path, folder); };
  if (path == "/" || within("/proc") || within("/sys")) return std::nullopt;
  try {
    return Snapshot(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

DockerSandbox::DockerSandbox(const DockerEngine& engine, const std::vector<std::string>& containers,
                             FenceImporter importer)
    : engine_(engine), importer_(std::move(importer)) {
  std::set<std::string> secrets;
  int64_t created = INT64_MAX;
  for (const std::string& given : containers) {
    const auto found = given.empty() ? std::nullopt : engine.Inspect(ContainerTarget(given));
    if (!found || Engine::At(*found, "/State/Running") != true) {
      Fail("--container {}: no such container is running; give a name or an id from `docker ps`",
           Printable(given));
    }
    const std::string id = Engine::TextAt(*found, "/Id");
    if (IsMember(id)) continue;
    std::vector<std::string> variables = VariablesOf(*found);
    if (containers_.empty()) {
      environment_ = DescribeEnvironment(variables);
      environment_.set_image(Engine::TextAt(*found, "/Image"));
    }
    std::erase_if(variables, IsKeyFingerprint);
    for (v1::Credential& credential : ReachableCredentials(variables)) {
      if (secrets.insert(credential.name()).second) credentials_.push_back(std::move(credential));
    }
    const std::string name = Engine::TextAt(*found, "/Name");
    containers_.push_back({id, name.substr(name.starts_with('/') ? 1 : 0)});
    created = std::min(created, ParseTime(Engine::TextAt(*found, "/Created")).value_or(0));
  }
  resolver_off_loopback_ = engine.ResolverOffLoopbackSince(created);
}

bool DockerSandbox::IsMember(const std::string& id) const {
  return std::ranges::count(containers_, id, &Member::id) > 0;
}

v1::KillSwitch DockerSandbox::KillSwitchAt(const Folder& folder, const std::string& socket) const {
  v1::KillSwitch kill_switch = folder.KillSwitchAt(socket);
  kill_switch.set_mechanism("docker-kill");
  kill_switch.add_paths(engine_.socket());
  return kill_switch;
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
  const std::optional<Engine::Json> found = engine_.Inspect(ContainerTarget(member.id));
  if (!found) Fail("the container {} is gone", Printable(member.name));
  Engine::Json kept{{"Id", member.id}, {"Name", member.name}, {"Mounts", Engine::Json::array()}};
  for (const char* part :
       {"/HostConfig", "/NetworkSettings/Networks", "/Config/Labels/com.docker.compose.project"}) {
    kept[Engine::Json::json_pointer(part)] = Engine::At(*found, part);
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

Engine::Json DockerSandbox::InspectAll() {
  Engine::Json all = Engine::Json::array();
  std::set<std::string> networks;
  std::map<std::string, std::string> volumes;
  attached_.clear();
  for (const Member& member : containers_) {
    Engine::Json container = InspectMember(member);
    for (const auto& [name, link] : Engine::At(container, "/NetworkSettings/Networks").items()) {
      const std::string id = Engine::TextAt(link, "/NetworkID");
      attached_.emplace(member.id, id);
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
    std::optional<Engine::Json> network = engine_.Inspect("/networks/" + Engine::Escape(id));
    if (!network) continue;
    if (Engine::At(*network, "/Internal") == true) internal_.insert(id);
    for (const auto& other : Engine::At(*network, "/Containers").items()) {
      attached_.emplace(other.key(), id);
    }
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

// Adds what the engine cannot know: the sockets and hard links that lie in the host's folders.
void DockerSandbox::ExamineMounts(v1::Fence& fence) {
  const v1::Filesystem given = fence.filesystem();
  for (const v1::Mount& mount : given.mounts()) {
    if (mount.backing() != v1::Mount::HOST) continue;
    const std::string& path = mount.host_path();
    const auto [entry, first] = host_mounts_.try_emplace(path);
    auto& [before, writable] = entry->second;
    if (first) before = SnapshotIfPossible(path);
    writable = writable || mount.writable();
    if (!before || before->unreadable() > 0) {
      fence.add_unmodelled()->set_what(path + " has entries that could not be examined");
    }
    if (!before) continue;
    if (mount.writable() && !before->linked_outside().empty()) {
      fence.add_unmodelled()->set_what(before->linked_outside().front() +
                                       " is in a writable mount, with a hard link outside it");
    }
    for (const std::string& found : before->sockets()) {
      v1::Mount& socket = *fence.mutable_filesystem()->add_mounts() = mount;
      socket.set_backing(v1::Mount::SOCKET);
      socket.set_path(mount.path() + found.substr(path.size()));
      socket.set_host_path(found);
    }
  }
}

std::vector<v1::FenceReading> DockerSandbox::ReadFences() {
  const Fd file =
      MemoryFile(InspectAll().dump(1, ' ', false, Engine::Json::error_handler_t::replace));
  std::vector<v1::FenceReading> readings =
      importer_(fmt::format("/proc/self/fd/{}", file.get()), agent(), engine_.version());
  for (v1::FenceReading& reading : readings) {
    ClearOrigins(reading);
    ExamineMounts(*reading.mutable_fence());
    if (resolver_off_loopback_) {
      auto& exits = *reading.mutable_fence()->mutable_network()->mutable_exits();
      exits.erase(std::remove_if(exits.begin(), exits.end(), IsLoopbackLeak), exits.end());
    }
    const auto member = std::ranges::find(containers_, reading.subject(), &Member::name);
    if (member != containers_.end()) reading.set_instance(member->id);
  }
  readings.front().set_instance(agent());
  // Volumes of the host are scanned instead.
  for (const auto& [name, path] : volumes_) {
    if (!host_mounts_.contains(path)) scratch_volumes_.insert(name);
  }
  return readings;
}

bool DockerSandbox::Concerns(const std::string& container, const std::string& network) const {
  return IsMember(container) || internal_.contains(network);
}

bool DockerSandbox::Unread(const std::string& container, const std::string& network) const {
  return Concerns(container, network) && !attached_.contains({container, network});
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
      const std::optional<Engine::Json> found = engine_.Inspect(ContainerTarget(member.id));
      if (found && Engine::At(*found, "/State/Running") != false) ++running;
    }
    return running;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<uint32_t> DockerSandbox::Kill() const {
  try {
    std::vector<Fd> calls;
    calls.reserve(containers_.size());
    for (const Member& member : containers_) {
      calls.push_back(engine_.Send(fmt::format("POST /containers/{}/kill", member.id)));
    }
    // One that had ended is refused, so only what is left counts.
    for (const Fd& call : calls) engine_.Await(call);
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
      if (!engine_.Inspect(ContainerTarget(member.id)))
        teardown.add_destroyed("container " + member.name);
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

void DockerSandbox::ScanOutputs(const Snapshot::Sink& sink) const {
  for (const auto& [path, mount] : host_mounts_) {
    if (mount.writable && mount.before) mount.before->Compare(sink);
  }
}

NetworkEvents::NetworkEvents(const DockerEngine& engine) {
  // The engine answers before it subscribes, and `since` covers the time between.
  const int64_t now = WallNow();
  stream_ = engine.Send(fmt::format("GET /events?since={}.{:09}&filters={}", now / kSecond,
                                    now % kSecond, Engine::Escape(R"({"type":["network"]})")));
  if (engine.AwaitStatus(stream_) != 200) {
    Fail("{}: the Docker engine refused to report its events", Printable(engine.socket()));
  }
}

std::vector<NetworkEvents::Event> NetworkEvents::Take() {
  std::array<char, 16384> buffer;
  while (stream_) {
    const ssize_t got = recv(stream_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) break;
    if (got > 0) {
      partial_.append(buffer.data(), static_cast<size_t>(got));
    } else {
      stream_.Reset();
    }
  }
  std::vector<Event> events;
  for (size_t end = partial_.find('\n'); end != partial_.npos; end = partial_.find('\n')) {
    const auto event = Engine::Json::parse(partial_.substr(0, end), nullptr, false);
    partial_.erase(0, end + 1);
    if (!event.is_object()) stream_.Reset();
    const std::string action = Engine::TextAt(event, "/Action");
    if (action != "connect" && action != "disconnect") continue;
    events.push_back({action == "connect", Engine::TextAt(event, "/Actor/Attributes/container"),
                      Engine::TextAt(event, "/Actor/ID")});
  }
  return events;
}

}  // namespace evpack::sandbox
