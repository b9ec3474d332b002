#include "harness/runtimes/docker/containers.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "base/utf8.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"
#include "importers/docker.h"

namespace evpack::harness {
namespace {

using Engine = DockerEngine;
using Event = EngineEvents::Event;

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

config::Node TreeOfAnswer(const Engine::Json& value) {
  using Kind = config::Node::Kind;
  if (value.is_null()) return {};
  if (value.is_string()) {
    std::string text = value;
    // A link may lead to a name that is not UTF-8.
    if (!IsUtf8(text)) {
      text =
          Engine::Json::parse(value.dump(-1, ' ', false, Engine::Json::error_handler_t::replace));
    }
    return {.kind = Kind::kScalar, .text = std::move(text)};
  }
  if (value.is_primitive()) return {.kind = Kind::kScalar, .text = value.dump(), .plain = true};
  config::Node tree{.kind = value.is_object() ? Kind::kMap : Kind::kList};
  for (const auto& member : value.items()) {
    config::Node& child = tree.children.emplace_back(TreeOfAnswer(member.value()));
    if (value.is_object()) child.key = member.key();
  }
  return tree;
}

std::vector<v1::FenceReading> ImportAnswers(const Engine::Json& answers, const std::string& agent,
                                            const std::string& version) {
  importers::FenceQuery query{.as = {{"service", agent}, {"version", version}},
                              .all_are_peers = true};
  // An engine built from source may have no number, and is then taken for the oldest.
  if (version.find_first_of("0123456789") != 0) query.as["version"] = "0";
  return importers::ImportInspections({{"the Docker engine's answer", {TreeOfAnswer(answers)}}},
                                      query)
      .readings;
}

// They name no file that anybody could look at.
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

}  // namespace

DockerSandbox::DockerSandbox(const DockerEngine& engine, const std::vector<std::string>& containers)
    : engine_(engine) {
  std::set<std::string> secrets;
  int64_t created = INT64_MAX;
  for (const std::string& given : containers) {
    const auto found = given.empty() ? std::nullopt : engine.Inspect(ContainerTarget(given));
    const bool running = found && Engine::At(*found, "/State/Running") == true;
    if (!found || (!running && containers_.empty())) {
      Fail("--container {}: no such container is running; give a name or an id from `docker ps`",
           Printable(given));
    }
    const std::string id = Engine::TextAt(*found, "/Id");
    if (IsMember(id)) continue;
    if (!running) {
      dormant_.insert(id);
      continue;
    }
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
    containers_.push_back({id, name.substr(name.starts_with('/') ? 1 : 0),
                           fmt::format("POST /containers/{}/kill", id)});
    NoteHostPaths(*found);
    created = std::min(created, ParseTime(Engine::TextAt(*found, "/Created")).value_or(0));
  }
  resolver_off_loopback_ = engine.ResolverOffLoopbackSince(created);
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

// The importer puts `container:` before a name that would be taken for another subject.
const std::string& DockerSandbox::IdOf(const std::string& subject) const {
  if (subject == "agent") return agent();
  const std::string name = subject.substr(subject.find(':') + 1);
  const auto member = std::ranges::find(containers_, name, &Member::name);
  if (member == containers_.end()) Fail("{} is not among the containers", Printable(name));
  return member->id;
}

std::vector<v1::FenceReading> DockerSandbox::ReadFences() {
  std::vector<v1::FenceReading> readings = ImportAnswers(InspectAll(), agent(), engine_.version());
  for (v1::FenceReading& reading : readings) {
    ClearOrigins(reading);
    reading.set_instance(IdOf(reading.subject()));
    host_mounts_.Examine(reading.instance(), *reading.mutable_fence());
    if (resolver_off_loopback_) {
      auto& exits = *reading.mutable_fence()->mutable_network()->mutable_exits();
      exits.erase(std::remove_if(exits.begin(), exits.end(), IsLoopbackLeak), exits.end());
    }
  }
  // Volumes of the host are scanned instead.
  for (const auto& [name, path] : volumes_) {
    if (!host_mounts_.Contains(path)) scratch_volumes_.insert(name);
  }
  return readings;
}

bool DockerSandbox::Concerns(const EngineEvents::Event& event) const {
  return (event.kind == Event::kJoined || event.kind == Event::kLeft) &&
         (IsMember(event.container) || internal_.contains(event.object));
}

// Leaving a network only narrows a fence.
std::optional<std::string> DockerSandbox::Unread(const EngineEvents::Event& event) const {
  const bool member = IsMember(event.container);
  if (event.kind == Event::kJoined && Concerns(event) &&
      !attached_.contains({event.container, event.object})) {
    return "a container joined a network, and the fence was not read while it was there";
  }
  if (event.kind == Event::kMounted && !member && scratch_volumes_.contains(event.object)) {
    return "a container that is not watched mounted the volume " + event.object;
  }
  if (event.kind != Event::kStarted) return std::nullopt;
  if (dormant_.contains(event.container)) {
    return "a container that was not running at the start was started later";
  }
  if (!member) return Stranger(event.container);
  if (!host_mounts_.MayBeRedirected()) return std::nullopt;
  return "a container started again, and a link in a writable mount may have redirected another";
}

std::optional<std::string> DockerSandbox::Stranger(const std::string& id) const {
  constexpr std::string_view kJoins = "container:";
  const std::string query =
      id.empty() ? "" : "?all=1&filters=" + Engine::Escape(R"({"id":[")" + id + R"("]})");
  Engine::Json others;
  try {
    others = Engine::Json::parse(engine_.Call("GET /containers/json" + query), nullptr, false);
  } catch (const Error& error) {
    return fmt::format("the other containers could not be listed: {}", error.what());
  }
  if (!others.is_array()) return "the list of the other containers could not be read";
  for (const Engine::Json& other : others) {
    const std::string other_id = Engine::TextAt(other, "/Id");
    if (IsMember(other_id)) continue;
    const std::string mode = Engine::TextAt(other, "/HostConfig/NetworkMode");
    bool shares = mode.starts_with(kJoins) && IsMember(mode.substr(kJoins.size()));
    for (const Engine::Json& mount : Engine::At(other, "/Mounts")) {
      shares = shares || scratch_volumes_.contains(Engine::TextAt(mount, "/Name"));
    }
    if (!shares) continue;
    return fmt::format(
        "the container {:.12} is not watched, and shares a volume or a network namespace with the "
        "run; name it with --container",
        other_id);
  }
  return std::nullopt;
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

}  // namespace evpack::harness
