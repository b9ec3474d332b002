// Docker Compose: from a project's services to containers.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/compose_project.h"
#include "importers/container.h"

namespace evpack::importers {
namespace {

namespace fs = std::filesystem;
using compose::Project;
using compose::Value;

// Keys of a service that cannot open its fence, or that count only for who else runs.
constexpr std::string_view kHarmless =
    "annotations attach blkio_config build cgroup_parent command container_name cpu_count "
    "cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset "
    "depends_on develop dns dns_opt dns_search domainname entrypoint expose extends external_links "
    "group_add healthcheck hostname image init isolation label_file labels links mac_address "
    "mem_limit mem_reservation mem_swappiness memswap_limit oom_kill_disable oom_score_adj "
    "pids_limit platform profiles pull_policy pull_refresh_after restart scale shm_size stdin_open "
    "stop_grace_period stop_signal storage_opt sysctls tty ulimits user userns_mode uts "
    "working_dir";
// Keys whose whole value must be known.
constexpr std::string_view kDecisive =
    "cap_add cap_drop cgroup devices ipc network_mode networks pid privileged runtime security_opt "
    "use_api_socket volumes_from";

std::string NeedsVariable(std::string_view what, const std::string& name) {
  return fmt::format("{} with the variable {}, which is not set", what, name);
}

bool UsesVariables(const Value& value) {
  return value.uses_variables || std::ranges::any_of(value.children, UsesVariables);
}

std::map<std::string, std::string> Options(const Value& map) {
  std::map<std::string, std::string> options;
  for (const Value& option : map.children) options[option.key] = option.text;
  return options;
}

bool IsExternal(const Value& resource) {
  const Value& external = resource["external"];
  return external.kind == Value::Kind::kMap || external.IsTrue();
}

// The name that a network or a volume has in the engine, if it is not the project's own.
std::string GlobalName(const Value& resource) {
  if (resource["external"]["name"]) return resource["external"]["name"].text;
  if (resource["name"]) return resource["name"].text;
  return IsExternal(resource) ? resource.key : "";
}

ContainerNetwork NetworkOf(const Value& declared, const v1::Origin& used) {
  ContainerNetwork network{.origin = declared.source ? declared.origin() : used};
  if (const std::string name = declared.FirstUnset(); !name.empty()) {
    network.unknown = NeedsVariable("a network", name);
  } else if (IsExternal(declared)) {
    network.unknown = "an external network's settings, which `docker inspect` shows";
  } else if (UnknownKey(declared,
                        "attachable driver driver_opts enable_ipv4 enable_ipv6 external internal "
                        "ipam labels name")) {
    network.unknown = "an unknown key of the network";
  }
  if (declared["driver"] && declared["driver"].text != "default") {
    network.driver = declared["driver"].text;
  }
  network.internal = declared["internal"].IsTrue();
  network.ipv4 = !declared["enable_ipv4"] || declared["enable_ipv4"].IsTrue();
  if (declared["enable_ipv6"]) network.ipv6 = declared["enable_ipv6"].IsTrue();
  network.options = Options(declared["driver_opts"]);
  network.AddressesFrom(declared["ipam"]["driver"].text);
  return network;
}

class ServiceReader {
 public:
  // All must outlive this. The networks that the service uses are added to `all`.
  ServiceReader(const Project& project, const Value& service, Containers& all)
      : project_(project), service_(service), all_(all) {}

  Container Read() && {
    made_.name = service_.key;
    made_.defined = service_.origin();
    for (const char* key : {"entrypoint", "command"}) {
      const Value& words = service_[key];
      made_.command.push_back(words.FirstUnset().empty() ? words.text : "$");
      for (const Value& word : words.children) made_.command.push_back(word.text);
    }
    for (const Value& field : service_.children) {
      if (!field || field.key.starts_with("x-") || IsAmong(field.key, kHarmless)) continue;
      const std::string unset = IsAmong(field.key, kDecisive) ? field.FirstUnset() : "";
      if ((IsAmong(field.key, kDecisive) || field.key == "volumes") && UsesVariables(field)) {
        Warn(field,
             "this depends on variables, so a run that sets them otherwise has another fence");
      }
      if (!unset.empty()) {
        made_.UnmodelledNetwork(NeedsVariable("`" + field.key + "`", unset), field.origin());
      } else if (!ReadNetwork(field) && !ReadMounts(field) && !ReadPrivileges(field) &&
                 !ReadEnvironment(field)) {
        made_.UnmodelledNetwork("the key " + config::Quote(field.key), field.origin());
      }
    }
    if (!service_["network_mode"] && service_["networks"].children.empty()) {
      Attach("default", service_);
    }
    return std::move(made_);
  }

 private:
  const Value& Declared(const char* section, const std::string& name, const Value& use) const {
    const Value& declared = project_.root[section][name];
    if (!declared.source) {
      use.Refuse(fmt::format("this is not among the top-level `{}`; add it there", section));
    }
    return declared;
  }

  void Warn(const Value& at, const std::string& message) {
    made_.warnings.push_back({at.origin(), message});
  }

  void Attach(const std::string& key, const Value& use) {
    const Value& declared =
        key == "default" ? project_.root["networks"][key] : Declared("networks", key, use);
    const std::string global = GlobalName(declared);
    const std::string name = global.empty() ? "project:" + key : "engine:" + global;
    const auto [entry, is_new] = all_.networks.try_emplace(name, NetworkOf(declared, use.origin()));
    if (declared.source && entry->second.origin.line() != declared.line) {
      entry->second.unknown = "which of two networks with one name is made first";
    }
    made_.networks[name] = use.origin();
    if (!global.empty() && entry->second.internal) {
      Warn(declared, "a network with a `name` is shared with any other project that uses it");
    }
  }

  void ReadLink(const Value& link) {
    for (const Value& option : link["driver_opts"].children) {
      made_.EndpointOption(option.key, option.origin());
    }
    if (const Value* key = UnknownKey(link,
                                      "aliases driver_opts gw_priority interface_name ipv4_address "
                                      "ipv6_address link_local_ips mac_address priority")) {
      made_.UnmodelledNetwork("the key " + config::Quote(key->key), key->origin());
    }
  }

  // Reads `service:NAME` and `container:NAME`. Gives the service's name, if it is one.
  std::string Join(const Value& at, const std::string& target) {
    for (const Value& other : project_.root["services"].children) {
      const std::string known = "container:" + other["container_name"].text;
      if (other["container_name"] && (target == known || target.starts_with(known + ":"))) {
        return Join(at, "service:" + other.key);
      }
    }
    if (!target.starts_with("service:")) {
      made_.UnmodelledNetwork("something shared with a container outside the project", at.origin());
      return "";
    }
    std::string name = Declared("services", target.substr(8), at).key;
    made_.joins[name] = at.origin();
    return name;
  }

  void ReadNetworkMode(const Value& mode) {
    if (!service_["networks"].children.empty() && !mode.text.empty()) {
      mode.Refuse("a service cannot have both `network_mode` and `networks`; keep one");
    }
    if (mode.text == "host") {
      made_.host_network = mode.origin();
    } else if (mode.text.empty()) {
      if (service_["networks"].children.empty()) Attach("default", mode);
    } else if (mode.text.starts_with("service:") || mode.text.starts_with("container:")) {
      made_.network_of = Join(mode, mode.text);
    } else if (mode.text != "none") {
      const bool bridge = mode.text == "bridge" || mode.text == "default";
      const std::string name = "engine:" + (bridge ? "bridge" : mode.text);
      all_.networks[name] = {.origin = mode.origin(),
                             .unknown = bridge ? "" : "the network that `network_mode` names"};
      made_.networks[name] = mode.origin();
    }
  }

  bool ReadNetwork(const Value& field) {
    if (field.key == "network_mode") {
      ReadNetworkMode(field);
    } else if (field.key == "networks") {
      for (const Value& network : field.children) {
        Attach(network.key, network);
        ReadLink(network);
      }
    } else if (field.key == "ports") {
      for (const Value& port : field.children) {
        const std::string& address = port["host_ip"] ? port["host_ip"].text : port.text;
        if (address.starts_with("127.") || address.starts_with("[::1]") || address == "::1")
          continue;
        Warn(port, "this port is published beyond loopback, where others can connect to it");
      }
    } else if (field.key == "extra_hosts") {
      for (const Value& host : field.children) {
        if (!host.text.ends_with("host-gateway")) continue;
        Warn(host, "host-gateway names the host, so its services are meant to be reachable");
      }
    } else {
      return false;
    }
    return true;
  }

  void Bind(const Value& source, const std::string& target, bool writable, const Value& at) {
    const std::string written = source.Resolve(source.text);
    // A socket keeps the name by which it is known, which is the same on every machine.
    const bool engine = !EngineSocket(written).empty();
    made_.Bind(engine ? written : ResolveLinks(written), target, writable, at.origin());
  }

  void Volume(const Value& mount, const std::string& target, bool writable) {
    const Value& declared = Declared("volumes", mount["source"].text, mount);
    const std::string global = GlobalName(declared);
    made_.volumes[global.empty() ? "project:" + declared.key : "engine:" + global] = mount.origin();
    auto options = Options(declared["driver_opts"]);
    if (options.contains("device") && options["o"].find("bind") != std::string::npos) {
      const Value& device = declared["driver_opts"]["device"];
      options["device"] = ResolveLinks(device.Resolve(device.text));
    }
    if (const std::string name = declared.FirstUnset(); !name.empty()) {
      made_.UnmodelledNetwork(NeedsVariable("a volume", name), declared.origin());
    } else if (UnknownKey(declared, "driver driver_opts external labels name")) {
      made_.Unmodelled("a volume with an unknown key", declared.origin());
    } else if (made_.DriverVolume(declared["driver"].text, options, target, writable,
                                  mount.origin())) {
      return;
    } else if (global.empty()) {
      made_.Scratch("volume", target, writable, mount.origin());
      Warn(declared, "this volume dies with the sandbox only if it ends by `down --volumes`");
    } else {
      made_.Bind(CleanPath("/var/lib/docker/volumes", global + "/_data"), target, writable,
                 mount.origin());
      if (IsExternal(declared)) {
        made_.Unmodelled("an external volume, which may be backed by anything", declared.origin());
      }
    }
  }

  void Mount(const Value& mount) {
    if (const std::string name = mount.FirstUnset(); !name.empty()) {
      // It could be the engine's socket.
      made_.UnmodelledNetwork(NeedsVariable("a mount", name), mount.origin());
      return;
    }
    const std::string& type = mount["type"].text;
    const std::string& target = mount["target"].text;
    if (type.empty() || target.empty() || (type == "bind" && mount["source"].text.empty())) {
      mount.Refuse(
          "a mount needs `type` and `target`, and a bind `source`; or write SOURCE:TARGET");
    }
    const bool writable = !mount["read_only"].IsTrue();
    if (type == "bind") {
      Bind(mount["source"], target, writable, mount);
    } else if (type == "volume" && !mount["source"].text.empty()) {
      Volume(mount, target, writable);
    } else if (IsAmong(type, "volume tmpfs image")) {
      made_.Scratch(type, target, writable && type != "image", mount.origin());
    } else {
      made_.UnmodelledNetwork("a mount of an unknown type", mount.origin());
    }
  }

  // Compose binds a secret's or a config's file read-only, and copies in any other kind.
  void Grant(const Value& grant, const char* section, const char* folder) {
    const std::string& source = grant["source"].text;
    std::string unset = grant.FirstUnset();
    if (unset.empty()) unset = Declared(section, source, grant)["file"].unset;
    if (!unset.empty()) {
      made_.UnmodelledNetwork(NeedsVariable("a mount", unset), grant.origin());
      return;
    }
    const Value& declared = project_.root[section][source];
    const std::string target = CleanPath(folder, grant["target"] ? grant["target"].text : source);
    if (declared["file"]) {
      Bind(declared["file"], target, false, grant);
    } else {
      made_.Scratch(section, target, false, grant.origin());
    }
    const Value& variable = declared["environment"];
    if (variable && !variable.uses_variables) made_.credentials.insert(variable.text);
  }

  // `seen` holds the services whose mounts were already taken.
  void MountsFrom(const Value& list, bool read_only, std::set<std::string>& seen) {
    for (const Value& item : list.children) {
      const bool outside = item.text.starts_with("container:");
      const std::string name =
          Join(item, outside ? item.text : "service:" + item.text.substr(0, item.text.find(':')));
      const bool forced = read_only || item.text.ends_with(":ro");
      if (name.empty() || !seen.insert(name + (forced ? ":ro" : "")).second) continue;
      const Value& other = project_.root["services"][name];
      auto& mounts = *made_.fence.mutable_filesystem()->mutable_mounts();
      int next = mounts.size();
      for (const Value& mount : other["volumes"].children) Mount(mount);
      for (; forced && next < mounts.size(); ++next) mounts[next].set_writable(false);
      MountsFrom(other["volumes_from"], forced, seen);
    }
  }

  bool ReadMounts(const Value& field) {
    if (field.key == "volumes") {
      for (const Value& mount : field.children) Mount(mount);
    } else if (field.key == "volumes_from") {
      std::set<std::string> seen;
      MountsFrom(field, false, seen);
    } else if (field.key == "tmpfs") {
      for (const Value& item : field.children) {
        made_.Scratch("tmpfs", item.text.substr(0, item.text.find(':')), true, item.origin());
      }
    } else if (field.key == "secrets") {
      for (const Value& grant : field.children) Grant(grant, "secrets", "/run/secrets");
    } else if (field.key == "configs") {
      for (const Value& grant : field.children) Grant(grant, "configs", "/");
    } else if (field.key == "use_api_socket") {
      const std::string socket = "/var/run/docker.sock";
      if (field.IsTrue()) made_.Bind(socket, socket, true, field.origin());
    } else if (field.key == "read_only") {
      made_.read_only = field.IsTrue();
    } else if (field.key == "logging") {
      const Value& driver = field["driver"];
      made_.LogDriver(driver.unset.empty() ? driver.text : "unknown", field.origin());
    } else {
      return false;
    }
    return true;
  }

  void Request(const Value& request, std::vector<std::string> capabilities) {
    for (const Value& item : request["capabilities"].children) capabilities.push_back(item.text);
    const bool more = UnknownKey(request, "capabilities count device_ids driver") != nullptr ||
                      !request["driver"].unset.empty() ||
                      !request["capabilities"].FirstUnset().empty();
    made_.DeviceRequest(request["driver"].text, capabilities, more, request.origin());
  }

  bool ReadPrivileges(const Value& field) {
    const v1::Origin origin = field.origin();
    if (field.key == "privileged") {
      if (field.IsTrue()) made_.privileged = origin;
    } else if (field.key == "cap_add" || field.key == "cap_drop") {
      for (const Value& item : field.children) {
        made_.Capability(item.text, field.key == "cap_add", item.origin());
      }
    } else if (field.key == "security_opt") {
      for (const Value& item : field.children) made_.SecurityOption(item.text, item.origin());
    } else if (field.key == "devices") {
      for (const Value& item : field.children) made_.Device(item["source"].text);
    } else if (field.key == "device_cgroup_rules") {
      if (!field.text.empty() || !field.children.empty()) {
        made_.Unmodelled("host devices, by `" + field.key + "`", origin);
      }
    } else if (field.key == "gpus") {
      if (!field.text.empty() || !field.unset.empty()) Request(field, {"gpu"});
      for (const Value& request : field.children) Request(request, {"gpu"});
    } else if (field.key == "deploy") {
      for (const Value& request : field["resources"]["reservations"]["devices"].children) {
        Request(request, {});
      }
    } else if (field.key == "pid" || field.key == "ipc") {
      (field.key == "pid" ? made_.host_pid : made_.host_ipc) = field.text == "host";
      if (!IsAmong(field.text, "host private shareable none") && !field.text.empty()) {
        Join(field, field.text);
      }
    } else if (field.key == "cgroup") {
      if (field.text == "host") made_.Unmodelled("the host's cgroup namespace", origin);
    } else if (field.key == "runtime") {
      made_.Runtime(field.text, origin);
    } else if (field.key == "post_start" || field.key == "pre_stop") {
      for (const Value& hook : field.children) {
        if (!hook["privileged"].IsTrue() && hook["privileged"].unset.empty()) continue;
        made_.UnmodelledNetwork("a privileged hook, which runs the container's files", origin);
      }
    } else {
      return false;
    }
    return true;
  }

  bool ReadEnvironment(const Value& field) {
    if (field.key == "environment") {
      for (const Value& variable : field.children) {
        // In `- $NAME`, the key is a variable's value.
        const bool from_host = variable ? variable.uses_variables : !variable.uses_variables;
        if (from_host) made_.credentials.insert(variable.key);
      }
    } else if (field.key == "env_file") {
      for (const Value& item : field.children) {
        const std::string path = item.Resolve(item["path"] ? item["path"].text : item.text);
        if (std::error_code error; !fs::is_regular_file(path, error)) {
          Warn(item, "this env file is absent, so the variables that it brings in are not listed");
          continue;
        }
        for (const auto& entry : compose::WithEnvFiles({}, {path})) {
          made_.credentials.insert(entry.first);
        }
      }
    } else {
      return false;
    }
    return true;
  }

  const Project& project_;
  const Value& service_;
  Containers& all_;
  Container made_;
};

}  // namespace

Container compose::ReadService(const Project& project, const Value& service, Containers& all) {
  return ServiceReader(project, service, all).Read();
}

}  // namespace evpack::importers
