// What one container's mounts and options mean.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "importers/build.h"
#include "importers/container.h"
#include "rules/paths.h"

namespace evpack::importers {
namespace {

constexpr std::string_view kEngineSockets =
    "docker.sock docker.sock.raw docker.raw.sock docker.proxy.sock docker_engine podman.sock "
    "containerd.sock crio.sock dockershim.sock cri-dockerd.sock buildkitd.sock balena-engine.sock";

v1::Mount& AddMount(Container& container, v1::Mount::Backing backing, const std::string& type,
                    const std::string& path, bool writable, const v1::Origin& origin) {
  v1::Mount& mount = *container.fence.mutable_filesystem()->add_mounts();
  mount.set_path(CleanPath("/", path));
  mount.set_backing(backing);
  mount.set_type(type);
  mount.set_writable(writable);
  *mount.mutable_origin() = origin;
  return mount;
}

bool IsSocket(const std::string& host_path) {
  std::error_code error;
  return host_path.ends_with(".sock") || host_path.ends_with(".socket") ||
         host_path.ends_with("_socket") || host_path == "/dev/log" ||
         std::filesystem::is_socket(host_path, error);
}

// Whether hosts usually keep sockets in this folder. A read-only mount leaves them usable.
bool KeepsSockets(const std::string& host_path) {
  return rules::IsWithin(host_path, "/run") || rules::IsWithin(host_path, "/var/run") ||
         IsAmong(host_path, "/var /tmp /tmp/.X11-unix") || host_path.ends_with("/.docker") ||
         host_path.ends_with("/.docker/run") || host_path.ends_with("/.docker/desktop");
}

// By this name a policy can accept it.
void AddGpu(v1::Fence& fence) {
  v1::Privileges& privileges = *fence.mutable_privileges();
  if (std::ranges::count(privileges.devices(), "gpu") == 0) privileges.add_devices("gpu");
}

}  // namespace

void ContainerNetwork::AddressesFrom(std::string_view ipam_driver) {
  if (ipam_driver.empty() || IsAmong(ipam_driver, "default host-local")) return;
  odd = "the driver that gives out the network's addresses";
}

void Container::Bind(const std::string& host_path, const std::string& path, bool writable,
                     const v1::Origin& origin) {
  const std::string engine = EngineSocket(host_path);
  const bool socket = engine == host_path || IsSocket(host_path);
  AddMount(*this, socket ? v1::Mount::SOCKET : v1::Mount::HOST, "bind", path, writable, origin)
      .set_host_path(host_path);
  if (!engine.empty()) {
    v1::Relay& relay = *fence.mutable_network()->add_relays();
    relay.set_name(engine);
    relay.set_kind(v1::Relay::SOCKET);
    relay.add_reaches();
    *relay.mutable_origin() = origin;
    if (!writable) {
      warnings.push_back({origin, "a read-only mount of the engine's socket grants its whole API"});
    }
  } else if (!socket && KeepsSockets(host_path)) {
    AddMount(*this, v1::Mount::SOCKET, "bind", path, writable, origin).set_host_path(host_path);
  } else if (rules::IsWithin(host_path, "/proc") || host_path == "/sys" || host_path == "/dev") {
    Unmodelled("a view of the host's kernel state", origin);
  }
}

void Container::Scratch(const std::string& type, const std::string& path, bool writable,
                        const v1::Origin& origin) {
  AddMount(*this, v1::Mount::SANDBOX, type, path, writable, origin);
}

bool Container::DriverVolume(const std::string& driver,
                             const std::map<std::string, std::string>& options,
                             const std::string& path, bool writable, const v1::Origin& origin) {
  const bool local = driver.empty() || driver == "local";
  if (local && options.empty()) return false;
  const auto option = [&](const char* key) {
    return options.contains(key) ? options.at(key) : std::string();
  };
  const std::string flags = "," + option("o") + ",";
  const bool bind = flags.find(",bind,") != flags.npos || flags.find(",rbind,") != flags.npos;
  if (local && bind && option("device").starts_with('/')) {
    Bind(CleanPath("/", option("device")), path, writable, origin);
  } else if (local && !bind && option("type") == "tmpfs") {
    Scratch("tmpfs", path, writable, origin);
  } else {
    AddMount(*this, v1::Mount::BACKING_UNSPECIFIED, "volume", path, writable, origin);
    Unmodelled("a volume whose driver or options may keep it anywhere", origin);
  }
  return true;
}

void Container::Device(const std::string& host_path) {
  if (IsAmong(host_path, "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty")) return;
  fence.mutable_privileges()->add_devices(host_path);
}

void Container::DeviceRequest(std::string_view driver, const std::vector<std::string>& capabilities,
                              bool has_options, const v1::Origin& origin) {
  const auto of_a_gpu = [](const std::string& capability) {
    return IsAmong(capability, "compat32 compute display gpu graphics nvidia utility video");
  };
  if ((driver.empty() || driver == "nvidia") && !has_options &&
      std::ranges::count(capabilities, "gpu") > 0 && std::ranges::all_of(capabilities, of_a_gpu)) {
    AddGpu(fence);
  } else {
    Unmodelled("a request for host devices that is not plainly for a GPU", origin);
  }
}

void Container::EndpointOption(std::string_view key, const v1::Origin& origin) {
  if (key == "com.docker.network.endpoint.ifname") return;
  UnmodelledNetwork("a driver option of the container's link to a network", origin);
}

void Container::SecurityOption(std::string_view option, const v1::Origin& origin) {
  const size_t end = std::min(option.find_first_of("=:"), option.size());
  const std::string key(option.substr(0, end));
  const std::string value = Lower(option.substr(std::min(end + 1, option.size())));
  if (key == "no-new-privileges") {
    fence.mutable_privileges()->set_no_new_privileges(value.empty() || IsAmong(value, "true t 1"));
  } else if (key == "seccomp") {
    // A profile of one's own may allow every call.
    fence.mutable_privileges()->set_syscall_filter(value == "builtin");
    if (value != "builtin") warnings.push_back({origin, "the default seccomp filter is off"});
  } else if (key == "apparmor" || key == "label") {
    if (value == "unconfined" || value == "disable") {
      warnings.push_back({origin, "the security module (AppArmor or SELinux) is off"});
    }
  } else if (key == "systempaths") {
    Unmodelled("systempaths, which opens the kernel's settings under /proc", origin);
  } else {
    Unmodelled("an unknown security option", origin);
  }
}

void Container::Runtime(std::string_view runtime, const v1::Origin& origin) {
  if (runtime.empty() || IsAmong(runtime, "runc crun oci io.containerd.runc.v2")) return;
  if (IsAmong(runtime,
              "runsc gvisor kata kata-runtime io.containerd.runsc.v1 io.containerd.kata.v2")) {
    guest_runtime = runtime;
    return;
  }
  if (runtime == "nvidia") {
    AddGpu(fence);
    return;
  }
  Unmodelled("a runtime that may add devices, mounts or privileges", origin);
}

void Container::LogDriver(std::string_view driver, const v1::Origin& origin) {
  if (driver.empty() || IsAmong(driver, "json-file local none journald k8s-file")) return;
  Unmodelled("a log driver that may send the container's output elsewhere", origin);
}

void Container::Capability(std::string_view capability, bool add, const v1::Origin& origin) {
  std::string upper = Lower(capability);
  if (upper.empty() || upper.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != upper.npos) {
    Unmodelled("an unknown capability", origin);
    return;
  }
  for (char& c : upper) c = c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  if (upper.starts_with("CAP_")) upper.erase(0, 4);
  (add ? added_capabilities : dropped_capabilities).insert(upper);
}

void Container::Unmodelled(const std::string& what, const v1::Origin& origin) {
  AddUnmodelled(*fence.mutable_unmodelled(), what, origin);
}

void Container::UnmodelledNetwork(const std::string& what, const v1::Origin& origin) {
  AddUnmodelled(*fence.mutable_network()->mutable_unmodelled(), what, origin);
}

std::string EngineSocket(const std::string& host_path) {
  if (IsAmong(host_path.substr(host_path.rfind('/') + 1), kEngineSockets)) return host_path;
  for (const char* socket :
       {"/run/docker.sock", "/var/run/docker.sock", "/run/containerd/containerd.sock",
        "/var/run/containerd/containerd.sock", "/run/podman/podman.sock",
        "/var/run/podman/podman.sock"}) {
    // /var/run is a link, which leads nowhere in a mount of /var.
    if (host_path != "/var" && rules::IsWithin(socket, host_path)) return socket;
  }
  return "";
}

std::string CleanPath(const std::string& folder, const std::string& path) {
  std::string clean = (std::filesystem::path(folder) / path).lexically_normal().string();
  while (clean.starts_with("//")) clean.erase(0, 1);
  if (clean.size() > 1 && clean.ends_with('/')) clean.pop_back();
  return clean;
}

std::string ResolveLinks(const std::string& clean_path) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(clean_path, error);
  return error ? clean_path : CleanPath("/", resolved.string());
}

bool IsAmong(std::string_view word, std::string_view words) {
  return std::ranges::count(Split(words, ' '), word) > 0;
}

std::optional<Version> VersionOf(const FenceQuery& query) {
  const auto given = query.as.find("version");
  if (given == query.as.end()) return std::nullopt;
  std::string_view text = given->second;
  if (text.starts_with('v')) text.remove_prefix(1);
  const std::vector<std::string_view> parts = Split(text, '.');
  Version version{};
  for (size_t i = 0; i < std::min(parts.size(), version.size()); ++i) {
    const std::string_view part = parts[i];
    if (std::from_chars(part.data(), part.data() + part.size(), version[i]).ec != std::errc()) {
      Fail("--as version={}: this is no version; write one such as 1.2.3", Printable(text));
    }
  }
  return version;
}

}  // namespace evpack::importers
