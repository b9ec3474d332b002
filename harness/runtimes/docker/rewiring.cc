#include "harness/runtimes/docker/rewiring.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "harness/runtimes/docker/container_process.h"
#include "harness/runtimes/docker/inspected.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr const char* kHostsFile = "/etc/hosts";
constexpr const char* kResolverFile = "/etc/resolv.conf";

const DockerEngine::Json& EndpointsOf(const DockerEngine::Json& container) {
  return DockerEngine::At(container, "/NetworkSettings/Networks");
}

// What `viewer` calls `peer` on a network that both are on.
std::set<std::string> NamesOnNetwork(const DockerEngine::Json& viewer,
                                     const DockerEngine::Json& peer, const std::string& network) {
  const std::string name = ContainerName(peer);
  std::set<std::string> names{name, DockerEngine::TextAt(peer, "/Config/Hostname")};
  for (const char* list : {"/Aliases", "/DNSNames"}) {
    for (const auto& alias : DockerEngine::At(EndpointsOf(peer)[network], list))
      names.emplace(alias);
  }
  for (const std::string link : DockerEngine::At(EndpointsOf(viewer)[network], "/Links")) {
    if (link.starts_with(name + ":")) names.insert(link.substr(name.size() + 1));
  }
  std::erase_if(names, [](const std::string& one) {
    return one.empty() || one.find_first_of(" \t\n#,") != one.npos;
  });
  return names;
}

// By name, and for each whether its containers reach each other.
std::map<std::string, bool> OpenNetworksOf(const DockerEngine& engine,
                                           const std::vector<DockerEngine::Json>& containers) {
  std::map<std::string, bool> open;
  for (const DockerEngine::Json& container : containers) {
    for (const auto& [name, endpoint] : EndpointsOf(container).items()) {
      if (name == "none" || open.contains(name)) continue;
      const auto network = engine.Inspect("/networks/" + DockerEngine::Escape(name));
      if (!network || DockerEngine::At(*network, "/Internal") == true) continue;
      open[name] =
          DockerEngine::At(*network, "/Options/com.docker.network.bridge.enable_icc") != "false";
    }
  }
  return open;
}

bool HasMountAt(const DockerEngine::Json& container, const char* path) {
  const DockerEngine::Json& mounts = DockerEngine::At(container, "/Mounts");
  return std::any_of(mounts.begin(), mounts.end(), [&](const DockerEngine::Json& mount) {
    return DockerEngine::TextAt(mount, "/Destination") == path;
  });
}

// Nothing unless it is the regular file that the engine mounts there.
Fd OpenEngineFile(const Fd& root, const char* path, int flags) {
  const Fd place = OpenInRoot(root, path, O_PATH, RESOLVE_NO_SYMLINKS);
  struct statx about {};
  if (statx(place.get(), "", AT_EMPTY_PATH, STATX_TYPE, &about) != 0 || !S_ISREG(about.stx_mode) ||
      (about.stx_attributes_mask & ~about.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return {};
  }
  return Fd(open(fmt::format("/proc/self/fd/{}", place.get()).c_str(), flags | O_CLOEXEC));
}

}  // namespace

std::vector<std::string> HostsAmong(const std::vector<DockerEngine::Json>& containers) {
  std::set<std::string> hosts;
  for (const DockerEngine::Json& peer : containers) {
    for (const auto& [network, endpoint] : EndpointsOf(peer).items()) {
      const std::string address = DockerEngine::TextAt(endpoint, "/IPAddress");
      if (address.empty()) continue;
      hosts.insert(address);
      for (const DockerEngine::Json& viewer : containers) {
        if (EndpointsOf(viewer).contains(network))
          hosts.merge(NamesOnNetwork(viewer, peer, network));
      }
    }
  }
  return {hosts.begin(), hosts.end()};
}

Rewiring::Rewiring(const DockerEngine& engine, const std::vector<DockerEngine::Json>& containers)
    : engine_(engine) {
  const std::map<std::string, bool> open = OpenNetworksOf(engine, containers);
  for (const DockerEngine::Json& container : containers) {
    // Podman gives one that is in another's namespace that one's networks.
    if (DockerEngine::TextAt(container, "/HostConfig/NetworkMode").starts_with("container:"))
      continue;
    Moved one;
    std::set<std::string> peers;
    for (const auto& [network, endpoint] : EndpointsOf(container).items()) {
      if (!open.contains(network)) continue;
      one.open.push_back(network);
      for (const DockerEngine::Json& peer : containers) {
        const bool itself = &peer == &container;
        if (!EndpointsOf(peer).contains(network) || (!itself && !open.at(network))) continue;
        const std::string address = DockerEngine::TextAt(EndpointsOf(peer)[network], "/IPAddress");
        if (address.empty()) continue;
        if (itself) one.plug.addresses.push_back(address);
        // It may send from any of the addresses that it keeps.
        for (const auto& its : EndpointsOf(peer).items()) {
          if (open.contains(its.key()))
            peers.insert(DockerEngine::TextAt(its.value(), "/IPAddress"));
        }
        for (const std::string& name : NamesOnNetwork(container, peer, network)) {
          one.hosts += fmt::format("{}\t{} {}.{}\n", address, name, name, network);
        }
      }
    }
    if (one.open.empty()) continue;
    for (const std::string& own : one.plug.addresses) peers.erase(own);
    peers.erase("");
    one.plug.peers.assign(peers.begin(), peers.end());
    one.id = DockerEngine::TextAt(container, "/Id");
    one.drops_resolver =
        one.open.size() == EndpointsOf(container).size() && !HasMountAt(container, kResolverFile);

    const std::string name = Printable(ContainerName(container));
    if (const std::optional<ContainerProcess> process = ContainerProcess::Of(container)) {
      one.network = process->Open("ns/net");
      one.root = process->Open("root", O_PATH);
    }
    if (!one.network) Fail("{} has ended", name);
    if (HasMountAt(container, kHostsFile) || !OpenEngineFile(one.root, kHostsFile, O_WRONLY)) {
      if (!peers.empty()) {
        Fail("{} has an /etc/hosts of its own, which cannot take its peers' names; leave that out",
             name);
      }
      one.hosts.clear();
    }
    moved_.push_back(std::move(one));
  }
  if (moved_.empty()) return;
  hub_ = Hub::Make();
  if (!hub_) Fail("no bridge can be made for them; load the kernel's module `bridge`");
}

std::vector<std::string> Rewiring::Apply() {
  // The engine edits /etc/hosts as any of them leaves, so all leave first.
  for (const Moved& one : moved_) {
    for (const std::string& network : one.open) {
      engine_.Call(fmt::format("POST /networks/{}/disconnect", DockerEngine::Escape(network)),
                   DockerEngine::Json{{"Container", one.id}}.dump());
    }
  }
  std::vector<std::string> ids;
  for (const Moved& one : moved_) {
    hub_->PlugIn(one, one.plug);
    if (!one.hosts.empty()) {
      WriteAll(OpenEngineFile(one.root, kHostsFile, O_WRONLY | O_APPEND).get(), "\n" + one.hosts,
               "a container's /etc/hosts");
    }
    // A lookup then fails at once, and is seen with its name.
    if (const Fd file = one.drops_resolver
                            ? OpenEngineFile(one.root, kResolverFile, O_WRONLY | O_TRUNC)
                            : Fd()) {
      WriteAll(file.get(), "nameserver 127.0.0.1\n", "a container's /etc/resolv.conf");
    }
    ids.push_back(one.id);
  }
  // These descriptors would keep the containers' mounts.
  moved_.clear();
  return ids;
}

}  // namespace evpack::harness
