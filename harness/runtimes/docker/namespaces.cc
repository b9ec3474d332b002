#include "harness/runtimes/docker/namespaces.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/runtimes/docker/container_process.h"
#include "harness/runtimes/docker/interfaces.h"
#include "harness/system/capabilities.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

using Doubts = std::set<std::string>;

// Nothing if either cannot be looked at.
std::optional<bool> SameNamespace(const Fd& process, const Fd& other, const std::string& kind) {
  struct stat ours {};
  struct stat theirs {};
  const std::string entry = "ns/" + kind;
  if (fstatat(process.get(), entry.c_str(), &ours, 0) != 0 ||
      fstatat(other.get(), entry.c_str(), &theirs, 0) != 0) {
    return std::nullopt;
  }
  return ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

void CompareCapabilities(const ContainerProcess& process, const v1::Fence& fence, Doubts& doubts) {
  const std::string mask(StatusField(process.Read("status"), "CapBnd"));
  for (const std::string& name : CapabilityNames(std::strtoull(mask.c_str(), nullptr, 16))) {
    if (std::ranges::count(fence.privileges().capabilities(), name) > 0) continue;
    doubts.insert(fmt::format("the capability {}, which the engine does not report", name));
  }
}

void CompareMounts(const ContainerProcess& process, const v1::Fence& fence, Doubts& doubts) {
  const Fd root = process.Open("root", O_PATH);
  const std::string table = process.Read("mountinfo");
  struct Line {
    std::string_view point;
    bool writable;
    bool fresh;
  };
  std::map<std::string, Line, std::less<>> mounts;
  for (const std::string_view line : Split(table, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ' ');
    if (fields.size() < 6) continue;
    const bool fresh = fields[3] == "/" && line.find(" - tmpfs ") != line.npos;
    mounts[std::string(fields[0])] = {fields[4], fields[5].starts_with("rw"), fresh};
  }
  std::vector<std::string_view> stated{"/dev", "/proc", "/sys", "/run/secrets"};
  // A mount lies where the links of the image lead.
  const auto state = [&](const std::string& path) -> const Line* {
    const Fd place = OpenInRoot(root, path, O_PATH);
    if (!place) return nullptr;
    const std::string about = ReadFile(fmt::format("/proc/self/fdinfo/{}", place.get()), 4096);
    const auto found = mounts.find(Trim(StatusField(about, "mnt_id")));
    if (found == mounts.end() || found->second.point == "/") return nullptr;
    stated.push_back(found->second.point);
    return &found->second;
  };
  for (const char* path :
       {"/etc/group", "/etc/hostname", "/etc/hosts", "/etc/passwd", "/etc/resolv.conf",
        "/run/.containerenv", "/run/podman-init", "/sbin/docker-init"}) {
    state(path);
  }
  Doubts found;
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const Line* line = state(mount.path());
    if (line && line->writable && !mount.writable() && mount.backing() == v1::Mount::HOST) {
      found.insert(Printable(mount.path()) + " is writable, though the engine says otherwise");
    }
  }
  for (const auto& entry : mounts) {
    const Line& line = entry.second;
    if (line.point == "/proc/sys" && line.writable) found.insert("a writable /proc/sys");
    const auto holds = [&](std::string_view above) { return rules::IsWithin(line.point, above); };
    if (line.point == "/" || line.fresh || std::ranges::any_of(stated, holds)) continue;
    found.insert(
        fmt::format("the mount at {}, which the engine does not report", Printable(line.point)));
  }
  // The mounts of a container that has ended meanwhile could not be found.
  if (root && process.Open("root", O_PATH)) doubts.merge(found);
}

// Those that are up, and that none of the container's networks accounts for.
Doubts StrangeInterfaces(const ContainerProcess& process, const DockerEngine::Json& inspected,
                         const std::string& own) {
  // Podman's pasta and slirp4netns, which count as open, have no endpoint.
  const std::string mode = DockerEngine::TextAt(inspected, "/HostConfig/NetworkMode");
  if (mode.starts_with("pasta") || mode.starts_with("slirp4netns")) return {};
  std::multiset<std::string> stated;
  for (const auto& link : DockerEngine::At(inspected, "/NetworkSettings/Networks")) {
    stated.insert(Lower(DockerEngine::TextAt(link, "/MacAddress")));
  }
  Doubts strange;
  for (const LiveInterface& interface : LiveInterfaces(process, own)) {
    if (stated.extract(interface.hardware)) continue;
    strange.insert(fmt::format("the interface {}, which the engine does not report",
                               Printable(interface.name)));
  }
  return strange;
}

}  // namespace

void NamespaceCheck::Examine(const DockerEngine::Json& inspected, const std::string& own_interface,
                             v1::Fence& fence) {
  const std::string id = DockerEngine::TextAt(inspected, "/Id");
  const auto [entry, first] = found_.try_emplace(id);
  Differences& found = entry->second;
  const std::optional<ContainerProcess> process = ContainerProcess::Of(inspected);
  // The process that the engine names for a guest is its monitor.
  if (process && fence.enforcers(0).name() == engine_.name()) {
    // Later, the agent may have entered a namespace of its own, or moved a mount's folder.
    if (first) {
      const Fd engine = engine_.Process();
      const v1::Isolation& own = fence.isolation();
      for (const auto& [kind, stated] : {std::pair{"net", own.network()},
                                         {"pid", own.pid()},
                                         {"ipc", own.ipc()},
                                         {"mnt", own.mount()}}) {
        if (!stated || !SameNamespace(process->folder, engine, kind).value_or(false)) continue;
        (kind == std::string_view("net") ? found.network : found.others)
            .insert(fmt::format("the engine's own {} namespace, which it does not report", kind));
      }
      if (!fence.privileges().privileged()) {
        CompareCapabilities(*process, fence, found.others);
        // A GPU's driver is mounted past the engine.
        if (std::ranges::count(fence.privileges().devices(), "gpu") == 0) {
          CompareMounts(*process, fence, found.others);
        }
      }
    }
    const std::string mode = DockerEngine::TextAt(inspected, "/HostConfig/NetworkMode");
    if (fence.isolation().network() && !mode.starts_with("container:")) {
      const Doubts strange = StrangeInterfaces(*process, inspected, own_interface);
      // The container may have joined a network, or started again, since the engine answered.
      if (const auto again = strange.empty() ? std::nullopt : engine_.InspectContainer(id)) {
        for (const std::string& doubt : StrangeInterfaces(*process, *again, own_interface)) {
          if (strange.contains(doubt)) found.network.insert(doubt);
        }
      }
    }
  }
  for (const std::string& what : found.network) {
    fence.mutable_network()->add_unmodelled()->set_what(what);
  }
  for (const std::string& what : found.others) fence.add_unmodelled()->set_what(what);
}

}  // namespace evpack::harness
