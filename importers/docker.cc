// The output of `docker inspect` or `podman inspect`, for containers, networks and volumes.
#include "importers/docker.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/container_network.h"
#include "importers/docker_network.h"

namespace evpack::importers {
namespace {

using config::Node;

// Keys of `HostConfig` that are read, that `Mounts` repeats, or that cannot open the fence.
constexpr std::string_view kKnownSettings =
    "Annotations AutoRemove Binds CapAdd CapDrop CgroupParent CgroupnsMode ConsoleSize "
    "ContainerIDFile DeviceRequests Devices Dns DnsOptions DnsSearch ExtraHosts GroupAdd Init "
    "IOMaximumBandwidth "
    "IOMaximumIOps IpcMode Isolation Links LogConfig MaskedPaths Mounts NanoCpus NetworkMode "
    "OomKillDisable OomScoreAdj PidMode PidsLimit PortBindings Privileged PublishAllPorts "
    "ReadonlyPaths ReadonlyRootfs RestartPolicy Runtime SecurityOpt ShmSize StorageOpt Sysctls "
    "Tmpfs Ulimits UsernsMode UTSMode VolumeDriver VolumesFrom DiskQuota";
constexpr std::string_view kPodmanSettings =
    "AutoRemoveImage CgroupConf CgroupManager CgroupMode Cgroups HostsFile IDMappings "
    "IntelRdtClosID";

struct Object {
  Node node;
  std::string file;
};

struct Inspected {
  // For a message about all of them.
  std::string first_file;
  std::vector<Object> containers;
  std::vector<Object> networks;
  std::vector<Object> volumes;
  bool podman = false;
  // The ids, with spaces between, of the containers that `evpack watch` moved to its own bridge.
  std::string on_hub;
};

// Podman's networks have their keys in lower case.
std::string EitherCase(const Node& object, const char* key) {
  return Text(&object, Member(&object, key) != nullptr ? key : Lower(key));
}

// In its own form, or in the one that it gives Docker's clients.
bool IsFromPodman(const Node& container) {
  const Node* host = Member(&container, "HostConfig");
  return Member(&container, "OCIRuntime") != nullptr || Member(host, "CgroupManager") != nullptr ||
         Text(host, "Runtime") == "oci";
}

std::string NameOf(const Object& object) {
  const std::string name = EitherCase(object.node, "Name");
  return name.empty() ? Text(&object.node, "Id") : name.substr(name.starts_with('/') ? 1 : 0);
}

std::string ComposeLabel(const Object& container, const std::string& name) {
  return Text(Member(Member(&container.node, "Config"), "Labels"), "com.docker.compose." + name);
}

// Makes each top-level JSON value a YAML document, since outputs are often appended to one file.
std::string AsDocuments(const std::string& json) {
  std::string text;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (quoted) {
      if (c == '\\' && i + 1 < json.size()) text += json[i++];
      quoted = c != '"';
    } else if (c == '[' || c == '{') {
      if (depth++ == 0 && (i == 0 || json[i - 1] == '\n')) text += "--- ";
    } else {
      quoted = c == '"';
      if (c == ']' || c == '}') --depth;
    }
    text += json[i];
  }
  return text;
}

void Sort(Node node, const std::string& file, Inspected& all) {
  std::vector<Object>* list = Member(&node, "HostConfig")   ? &all.containers
                              : Member(&node, "IPAM")       ? &all.networks
                              : IsPodmanNetwork(node)       ? &all.networks
                              : Member(&node, "Mountpoint") ? &all.volumes
                                                            : nullptr;
  if (list == nullptr) {
    config::FailAt(
        file, node.line,
        "this is no container, network or volume; give all that `docker inspect` prints");
  }
  all.podman = all.podman || IsFromPodman(node) || IsPodmanNetwork(node);
  Object object{std::move(node), file};
  for (const Object& other : *list) {
    const bool distinct =
        list == &all.networks && EitherCase(other.node, "Id") != EitherCase(object.node, "Id");
    if (NameOf(other) != NameOf(object) || distinct) continue;
    config::FailAt(file, object.node.line,
                   config::Quote(NameOf(object)) + " is given twice; keep one");
  }
  if (list->size() == kMaxContainers) {
    config::FailAt(file, object.node.line,
                   fmt::format("more than {} of one kind; inspect fewer", kMaxContainers));
  }
  list->push_back(std::move(object));
}

Inspected SortAll(std::vector<Inspection> inspections) {
  Inspected all{.first_file = inspections.at(0).name};
  for (auto& [file, documents] : inspections) {
    for (Node& document : documents) {
      if (document.kind == Node::Kind::kList) {
        for (Node& item : document.children) Sort(std::move(item), file, all);
      } else if (document.kind != Node::Kind::kNull) {
        Sort(std::move(document), file, all);
      }
    }
  }
  if (all.containers.empty()) {
    config::FailAt(all.first_file, 1,
                   "there is no container; add the output of `docker inspect NAME`");
  }
  return all;
}

// The container with this name, id or short id, or null.
const Object* FindContainer(const Inspected& all, const std::string& reference) {
  const auto found = std::ranges::find_if(all.containers, [&](const Object& container) {
    const std::string id = Text(&container.node, "Id");
    return NameOf(container) == reference || id == reference ||
           (reference.size() >= 12 && id.starts_with(reference));
  });
  return found == all.containers.end() ? nullptr : &*found;
}

ContainerNetwork NetworkOf(const Object& object, const Inspected& all) {
  ContainerNetwork network = InspectedNetwork(object.node, object.file, all.podman);
  const char* members = IsPodmanNetwork(object.node) ? "containers" : "Containers";
  for (const Node& member : Items(&object.node, members)) {
    if (FindContainer(all, member.key) != nullptr) continue;
    network.strangers = fmt::format("the container {}, which is on this network and was not given",
                                    config::Quote(EitherCase(member, "Name")));
  }
  return network;
}

class ContainerReader {
 public:
  // All must outlive this. The networks that the container uses are added to `result`.
  ContainerReader(const Object& object, const Inspected& all, Containers& result)
      : object_(object), host_(Member(&object.node, "HostConfig")), all_(all), result_(result) {}

  Container Read() && {
    made_.name = NameOf(object_);
    made_.defined = Of(object_.node);
    Require(&object_.node, "Mounts");
    Require(host_, "NetworkMode");
    Require(host_, "Privileged");
    ReadNetworks();
    for (const Node& mount : Items(&object_.node, "Mounts")) ReadMount(mount);
    for (const Node& mount : Items(host_, "Tmpfs"))
      made_.Scratch("tmpfs", mount.key, true, Of(mount));
    ReadPrivileges();
    ReadLimits();
    ReadOtherSettings();
    ReadCredentials();
    return std::move(made_);
  }

 private:
  v1::Origin Of(const Node& node) const { return At(object_.file, node.line); }
  v1::Origin Of(std::string_view setting) const {
    const Node* node = Member(host_, setting);
    return Of(node == nullptr ? *host_ : *node);
  }

  void Require(const Node* map, std::string_view key) const {
    if (std::ranges::count(map->children, key, &Node::key) > 0) return;
    config::FailAt(object_.file, map->line,
                   fmt::format("`{}` is missing; give all that `docker inspect` prints", key));
  }

  // Reads a setting of the form `container:ID`. Gives that container's name, if it was given.
  std::string Join(std::string_view setting) {
    const std::string mode = Text(host_, setting);
    if (!mode.starts_with("container:")) {
      // Podman's `ns:PATH` is one.
      if (setting == "NetworkMode"
              ? mode.starts_with("ns:")
              : !mode.empty() && !IsAmong(mode, "host none private shareable")) {
        made_.UnmodelledNetwork("a namespace that may be anyone's", Of(setting));
      }
      return "";
    }
    const Object* other = FindContainer(all_, mode.substr(mode.find(':') + 1));
    if (other == nullptr) {
      made_.UnmodelledNetwork("a namespace of a container that was not given", Of(setting));
      return "";
    }
    made_.joins[NameOf(*other)] = Of(setting);
    return NameOf(*other);
  }

  // Its default network, and the two programs that give a rootless container the host's reach.
  bool IsOpenInPodman(const std::string& name) const {
    return all_.podman && IsAmong(name.substr(0, name.find(':')), "pasta podman slirp4netns");
  }

  void Attach(const std::string& name, const std::string& id, const v1::Origin& origin) {
    if (name == "none") return;
    if (name == "host") {
      made_.host_network = origin;
      return;
    }
    // A network that was removed and made again has the old name and other settings.
    const auto given = std::ranges::find_if(all_.networks, [&](const Object& network) {
      return id.empty() || id == name ? NameOf(network) == name
                                      : EitherCase(network.node, "Id") == id;
    });
    ContainerNetwork network{.origin = origin};
    if (given != all_.networks.end()) {
      network = NetworkOf(*given, all_);
    } else if (name != "bridge" && !IsOpenInPodman(name)) {
      network.unknown =
          fmt::format("the network {}, which was not given; add its `docker inspect` output",
                      config::Quote(name));
    }
    const std::string key =
        given == all_.networks.end() ? name : "id:" + EitherCase(given->node, "Id");
    result_.networks.emplace(key, std::move(network));
    made_.networks[key] = origin;
  }

  void ReadNetworks() {
    const std::string mode = Text(host_, "NetworkMode");
    made_.network_of = Join("NetworkMode");
    const auto& attached = Items(Member(&object_.node, "NetworkSettings"), "Networks");
    for (const Node& network : attached) {
      Attach(network.key, Text(&network, "NetworkID"), Of(network));
      for (const Node& option : Items(&network, "DriverOpts")) {
        made_.EndpointOption(option.key, Of(option));
      }
    }
    const bool on_hub = !all_.on_hub.empty() && IsAmong(Text(&object_.node, "Id"), all_.on_hub);
    if (on_hub) {
      // Docker's resolver stays in the container, and Podman's is on the network that it left.
      result_.networks.emplace(
          "the hub",
          ContainerNetwork{
              .origin = made_.defined, .internal = true, .resolver = false, .hub = true});
      made_.networks["the hub"] = made_.defined;
    }
    if (mode == "host" || (attached.empty() && !on_hub && !mode.starts_with("container:"))) {
      Attach(mode.empty() || mode == "default" ? "bridge" : mode, "", Of("NetworkMode"));
    }
  }

  void ReadVolume(const Node& mount, const std::string& path, bool writable) {
    const std::string name = Text(&mount, "Name");
    made_.volumes[name] = Of(mount);
    const auto given = std::ranges::find(all_.volumes, name, NameOf);
    const Node* volume = given == all_.volumes.end() ? nullptr : &given->node;
    if (made_.DriverVolume(Text(&mount, "Driver"), TextsOf(volume, "Options"), path, writable,
                           Of(mount)))
      return;
    const bool anonymous =
        name.size() == 64 && name.find_first_not_of("0123456789abcdef") == name.npos;
    const std::string key = Text(Member(volume, "Labels"), "com.docker.compose.volume");
    if (anonymous || (!key.empty() && name == ComposeLabel(object_, "project") + "_" + key)) {
      made_.Scratch("volume", path, writable, Of(mount));
      made_.warnings.push_back(
          {Of(mount), "this volume dies with the sandbox only if that is removed with --volumes"});
      return;
    }
    made_.Bind(CleanPath("/", Text(&mount, "Source")), path, writable, Of(mount));
    if (volume == nullptr) {
      made_.Unmodelled(
          fmt::format("the volume {}, which was not given and may be backed by anything",
                      config::Quote(name)),
          Of(mount));
    }
  }

  void ReadMount(const Node& mount) {
    const std::string type = Text(&mount, "Type");
    const std::string source = Text(&mount, "Source");
    const std::string path = Text(&mount, "Destination");
    const bool writable = Text(&mount, "RW") != "false";
    if (type == "bind" && source.starts_with('/')) {
      made_.Bind(CleanPath("/", source), path, writable, Of(mount));
    } else if (type == "volume" && !source.empty()) {
      ReadVolume(mount, path, writable);
    } else if (type == "tmpfs" || type == "image") {
      made_.Scratch(type, path, writable, Of(mount));
    } else {
      made_.UnmodelledNetwork("a mount of an unknown type or source", Of(mount));
    }
  }

  void ReadCapabilities() {
    // Podman's defaults are a setting, but its own form lists all that the container may have.
    if (std::ranges::count(object_.node.children, "BoundingCaps", &Node::key) > 0) {
      made_.dropped_capabilities.insert("ALL");
      for (const char* set : {"BoundingCaps", "EffectiveCaps"}) {
        for (const Node& item : Items(&object_.node, set))
          made_.Capability(item.text, true, Of(item));
      }
      return;
    }
    for (const Node& item : Items(host_, "CapAdd")) made_.Capability(item.text, true, Of(item));
    for (const Node& item : Items(host_, "CapDrop")) made_.Capability(item.text, false, Of(item));
  }

  void ReadRequest(const Node& request) {
    std::vector<std::string> capabilities;
    // The engine takes any one of these lists.
    const std::vector<Node>& lists = Items(&request, "Capabilities");
    for (const Node& list : lists) {
      for (const Node& item : list.children) capabilities.push_back(item.text);
    }
    made_.DeviceRequest(Text(&request, "Driver"), capabilities, !Items(&request, "Options").empty(),
                        Of(request));
  }

  void ReadPrivileges() {
    if (Flag(host_, "Privileged", object_.file)) made_.privileged = Of("Privileged");
    made_.read_only = Flag(host_, "ReadonlyRootfs", object_.file);
    made_.host_pid = Text(host_, "PidMode") == "host";
    made_.host_ipc = Text(host_, "IpcMode") == "host";
    Join("PidMode");
    Join("IpcMode");
    ReadCapabilities();
    for (const Node& item : Items(host_, "SecurityOpt")) made_.SecurityOption(item.text, Of(item));
    for (const Node& item : Items(host_, "Devices")) made_.Device(Text(&item, "PathOnHost"));
    for (const Node& request : Items(host_, "DeviceRequests")) ReadRequest(request);
    // The client turns the option `systempaths=unconfined` into an empty list.
    const Node* guarded = Member(host_, "ReadonlyPaths");
    if (guarded != nullptr &&
        std::ranges::count(guarded->children, "/proc/sys", &Node::text) == 0) {
      made_.SecurityOption("systempaths", Of(*guarded));
    }
  }

  // For no limit, the engine says 0, -1 or null, and this says 0.
  uint64_t Limit(std::string_view setting) const {
    const std::string text = Text(host_, setting);
    const char* last = text.data() + text.size();
    uint64_t limit = 0;
    return std::from_chars(text.data(), last, limit).ptr == last ? limit : 0;
  }

  void ReadLimits() {
    if (const uint64_t bytes = Limit("Memory")) made_.fence.mutable_resources()->set_memory(bytes);
    if (const uint64_t count = Limit("PidsLimit")) {
      made_.fence.mutable_resources()->set_processes(count);
    }
  }

  void ReadOtherSettings() {
    made_.command = {Text(&object_.node, "Path")};
    for (const Node& word : Items(&object_.node, "Args")) made_.command.push_back(word.text);
    made_.Runtime(Text(host_, "Runtime"), Of("Runtime"));
    if (const Node* runtime = Member(&object_.node, "OCIRuntime")) {
      made_.Runtime(runtime->text.substr(runtime->text.rfind('/') + 1), Of(*runtime));
    }
    if (!Text(&object_.node, "Rootfs").empty()) {
      made_.Unmodelled("a folder of the host as the container's root", made_.defined);
    }
    made_.LogDriver(Text(Member(host_, "LogConfig"), "Type"), Of("LogConfig"));
    for (const Node& setting : host_->children) {
      const std::string& key = setting.key;
      const bool limit = key.starts_with("Blkio") || key.starts_with("Cpu") ||
                         key.starts_with("Memory") || key.starts_with("KernelMemory");
      const bool off =
          setting.children.empty() && (setting.text.empty() || IsAmong(setting.text, "0 false"));
      if (limit || off || IsAmong(key, kKnownSettings)) continue;
      if (all_.podman && IsAmong(key, kPodmanSettings)) continue;
      made_.Unmodelled("the setting " + config::Quote(key), Of(setting));
    }
  }

  // The engine does not say which values came from the host, so this goes by their names.
  void ReadCredentials() {
    for (const Node& secret : Items(Member(&object_.node, "Config"), "Secrets")) {
      made_.credentials.insert(Text(&secret, "Name"));
    }
    for (const Node& entry : Items(Member(&object_.node, "Config"), "Env")) {
      const std::string name = entry.text.substr(0, entry.text.find('='));
      for (const char* word : {"token", "secret", "key", "pass", "credential", "auth"}) {
        if (Lower(name).find(word) != name.npos) made_.credentials.insert(name);
      }
    }
  }

  const Object& object_;
  const Node* host_;
  const Inspected& all_;
  Containers& result_;
  Container made_;
};

std::string AgentName(const Inspected& all, const FenceQuery& query) {
  const bool given = query.as.contains("service");
  if (!given && all.containers.size() == 1) return NameOf(all.containers[0]);
  const std::string wanted = given ? query.as.at("service") : "default";
  if (const Object* named = FindContainer(all, wanted)) return NameOf(*named);
  std::vector<std::string> names;
  std::vector<std::string> matches;
  for (const Object& container : all.containers) {
    names.push_back(Printable(NameOf(container)));
    if (ComposeLabel(container, "service") == wanted) matches.push_back(NameOf(container));
  }
  if (matches.size() == 1) return matches[0];
  config::FailAt(
      all.first_file, 1,
      "which container runs the agent? Give `--as service=` one of " + Join(names, ", "));
}

}  // namespace

Imported ImportInspections(std::vector<Inspection> inspections, const FenceQuery& query) {
  Inspected inspected = SortAll(std::move(inspections));
  FenceQuery settled = query;
  if (inspected.podman && settled.as.emplace("engine", "podman").first->second == "docker") {
    config::FailAt(inspected.first_file, 1,
                   "this is Podman's output; leave out --as engine=docker");
  }
  const ContainerEngine engine(settled);
  inspected.podman = engine.podman();
  if (query.as.contains("hub")) inspected.on_hub = query.as.at("hub");
  Containers all;
  for (const Object& object : inspected.containers) {
    Container container = ContainerReader(object, inspected, all).Read();
    all.containers.push_back(std::move(container));
  }
  NoteRawSenders(all, engine);
  return ImportContainers(all, AgentName(inspected, query), settled);
}

Imported ImportDocker(const FenceQuery& query) {
  RequireKeys(query, "docker", {"service", "engine", "version", "rp_filter"});
  std::vector<Inspection> inspections;
  for (const std::string& file : query.files) {
    const std::string json = config::CleanText(ReadFile(file, config::kMaxYamlBytes), file);
    inspections.push_back({file, config::ParseYaml(AsDocuments(json), file)});
  }
  return ImportInspections(std::move(inspections), query);
}

}  // namespace evpack::importers
