// From containers to readings: routes, peers and privileges.
#include "importers/container.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "importers/build.h"
#include "rules/paths.h"

namespace evpack::importers {
namespace {

// A policy names the host by this, since the engine picks the gateway's address.
constexpr const char* kHost = "docker-host";

constexpr std::string_view kDefaultCapabilities =
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP "
    "SETGID SETPCAP SETUID SYS_CHROOT";
constexpr std::string_view kOtherCapabilities =
    "AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK "
    "IPC_OWNER LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG "
    "SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME "
    "SYS_TTY_CONFIG WAKE_ALARM";

void SetCapabilities(const Container& container, v1::Fence& fence) {
  const std::set<std::string>& added = container.added_capabilities;
  const std::set<std::string>& dropped = container.dropped_capabilities;
  const std::string all = fmt::format("{} {}", kDefaultCapabilities, kOtherCapabilities);
  for (const std::string_view word : Split(all, ' ')) {
    const std::string name(word);
    const bool by_default = IsAmong(name, kDefaultCapabilities) && !dropped.contains("ALL");
    const bool held = added.contains("ALL")
                          ? !dropped.contains(name)
                          : added.contains(name) || (by_default && !dropped.contains(name));
    if (held || container.privileged) fence.mutable_privileges()->add_capabilities("CAP_" + name);
  }
  if (std::ranges::any_of(added, [&](const auto& name) { return !IsAmong(name, all + " ALL"); })) {
    AddUnmodelled(*fence.mutable_unmodelled(), "an unknown capability", container.defined);
  }
}

void SetConfinement(const Container& container, v1::Fence& fence) {
  v1::Mount& root = *fence.mutable_filesystem()->add_mounts();
  root.set_path("/");
  root.set_backing(v1::Mount::SANDBOX);
  root.set_writable(!container.read_only);
  *root.mutable_origin() = container.defined;

  v1::Privileges& privileges = *fence.mutable_privileges();
  privileges.set_privileged(container.privileged.has_value());
  privileges.set_no_new_privileges(privileges.no_new_privileges());
  privileges.set_syscall_filter(!container.privileged &&
                                (!privileges.has_syscall_filter() || privileges.syscall_filter()));
  SetCapabilities(container, fence);

  v1::Isolation& own = *fence.mutable_isolation();
  own.set_pid(!container.host_pid);
  own.set_ipc(!container.host_ipc);
  own.set_mount(true);
  // Remapping users is a setting of the engine, and off by default.
  own.set_user(false);
}

v1::Relay& AddRelay(v1::Fence& fence, const std::string& name, v1::Relay::Kind kind,
                    const v1::Origin& origin) {
  v1::Relay& relay = *fence.mutable_network()->add_relays();
  relay.set_name(name);
  relay.set_kind(kind);
  *relay.mutable_origin() = origin;
  return relay;
}

std::string Option(const ContainerNetwork& network, const std::string& name) {
  const auto found = network.options.find("com.docker.network.bridge." + name);
  return found == network.options.end() ? "" : Lower(found->second);
}

// Where one of the two can leave a file on the host for the other.
std::optional<v1::Origin> SharedBind(const Container& a, const Container& b) {
  for (const v1::Mount& ours : a.fence.filesystem().mounts()) {
    if (ours.backing() != v1::Mount::HOST) continue;
    for (const v1::Mount& theirs : b.fence.filesystem().mounts()) {
      if (theirs.backing() == v1::Mount::HOST && (ours.writable() || theirs.writable()) &&
          (rules::IsWithin(ours.host_path(), theirs.host_path()) ||
           rules::IsWithin(theirs.host_path(), ours.host_path()))) {
        return ours.origin();
      }
    }
  }
  return std::nullopt;
}

// The exits of one container.
class Routes {
 public:
  // `fence` must outlive this. With a `doubt`, no route is sure.
  Routes(v1::Fence& fence, std::string prefix, std::string doubt)
      : fence_(fence), prefix_(std::move(prefix)), doubt_(std::move(doubt)) {}

  void Open(v1::Exit::Channel channel, const v1::Origin& origin, const std::string& unsure = "") {
    v1::Exit*& exit = exits_[channel];
    if (exit == nullptr) {
      const std::string name =
          channel == v1::Exit::RESOLVER ? "dns" : Lower(v1::Exit::Channel_Name(channel));
      exit = &AddExit(fence_, prefix_ + name, channel, v1::ACTION_DENY);
    }
    if (!exit->rules().empty() && exit->rules().rbegin()->uncertain().empty()) return;
    v1::Rule& rule = AddRule(*exit, v1::ACTION_ALLOW, origin);
    rule.add_match();
    rule.set_uncertain(doubt_.empty() ? unsure : doubt_);
  }

  void OpenAll(const v1::Origin& origin, const std::string& unsure) {
    for (const auto channel : {v1::Exit::IPV4, v1::Exit::IPV6, v1::Exit::RESOLVER}) {
      Open(channel, origin, unsure);
    }
  }

 private:
  v1::Fence& fence_;
  std::string prefix_;
  std::string doubt_;
  std::map<v1::Exit::Channel, v1::Exit*> exits_;
};

class Importer {
 public:
  // `all` must outlive this.
  Importer(const Containers& all, const std::string& agent, const FenceQuery& query)
      : all_(all),
        agent_(*Find(agent)),
        version_(VersionOf(query)),
        all_are_peers_(query.all_are_peers) {
    if (version_) version_text_ = query.as.at("version");
  }

  Imported Import() && {
    reached_ = {{&agent_, ""}};
    // What surely runs goes first, so that a peer is in doubt only if every way to it is.
    Spread(false);
    Spread(true);
    if (all_are_peers_) AddUnlinked();
    std::set<std::string> credentials;
    for (const auto& [container, doubt, unlinked] : reached_) {
      AddReading(*container, doubt);
      credentials.insert(container->credentials.begin(), container->credentials.end());
      for (const Warning& warning : container->warnings) Warn(warning.origin, warning.message);
    }
    imported_.credentials.assign(credentials.begin(), credentials.end());
    return std::move(imported_);
  }

 private:
  const Container* Find(const std::string& name) const {
    const auto found = std::ranges::find(all_.containers, name, &Container::name);
    return found == all_.containers.end() ? nullptr : &*found;
  }

  std::string Subject(const Container& container) const {
    if (&container == &agent_) return "agent";
    const bool taken = container.name == "agent" || container.name == kHost;
    return taken ? "container:" + container.name : container.name;
  }

  void Warn(const v1::Origin& origin, const std::string& message) {
    if (warned_.insert(origin.SerializeAsString() + message).second) {
      imported_.warnings.push_back({origin, message});
    }
  }

  // The container that owns the network namespace of this one. In a circle, `network_of` is set.
  const Container& Owner(const Container& container) const {
    const Container* owner = &container;
    for (size_t i = 0; i < all_.containers.size() && !owner->network_of.empty(); ++i) {
      const Container* next = Find(owner->network_of);
      if (next == nullptr) break;
      owner = next;
    }
    return *owner;
  }

  bool Before(const Version& version) const { return version_ && *version_ < version; }

  // CVE-2024-29018.
  bool LeaksLookups() const {
    return Before({23, 0, 11}) || (!Before({24, 0, 0}) && Before({25, 0, 5}));
  }

  bool ReachesHost(const ContainerNetwork& network) const {
    if (!network.unknown.empty() || !network.internal) return true;
    if (network.driver != "bridge") return false;
    const auto isolated = [&](const char* mode) {
      return Option(network, mode) == "isolated" && !Before({28, 0, 0});
    };
    return (network.ipv4 && !isolated("gateway_mode_ipv4")) ||
           (network.ipv6.value_or(false) && !isolated("gateway_mode_ipv6"));
  }

  // The setting through which `from` can act on `to`, if any.
  std::optional<v1::Origin> Link(const Container& from, const Container& to) const {
    if (from.joins.contains(to.name)) return from.joins.at(to.name);
    if (to.joins.contains(from.name)) return to.joins.at(from.name);
    const Container& ours = Owner(from);
    const Container& theirs = Owner(to);
    if (ours.host_network && theirs.host_network) return ours.host_network;
    for (const auto& [name, origin] : ours.networks) {
      if (theirs.networks.contains(name)) return origin;
      // It listens on the gateway's address.
      if (theirs.host_network && ReachesHost(all_.networks.at(name))) return theirs.host_network;
    }
    for (const auto& [name, origin] : from.volumes) {
      if (to.volumes.contains(name)) return origin;
    }
    return SharedBind(from, to);
  }

  void Spread(bool doubtful) {
    for (size_t i = 0; i < reached_.size(); ++i) {
      for (const Container& other : all_.containers) {
        if (!doubtful && !other.doubt.empty()) continue;
        if (std::ranges::count(reached_, &other, &Reached::container) > 0) continue;
        if (!Link(*reached_[i].container, other)) continue;
        reached_.push_back({&other, other.doubt.empty() ? reached_[i].doubt : other.doubt});
      }
    }
  }

  void AddUnlinked() {
    for (const Container& other : all_.containers) {
      if (std::ranges::count(reached_, &other, &Reached::container) > 0) continue;
      reached_.push_back({&other, "whether the harness runs the agent's commands there", true});
    }
  }

  void AddReading(const Container& container, const std::string& doubt) {
    const std::string subject = Subject(container);
    // A drill vouches only for a run with the same enforcer.
    const std::string& runtime = container.guest_runtime;
    const std::string enforcer = runtime.empty() ? "docker" : "docker+" + runtime;
    v1::Fence& fence = AddFence(imported_, subject, enforcer, version_text_);
    fence.MergeFrom(container.fence);
    SetConfinement(container, fence);
    if (container.privileged) {
      AddRelay(fence, kHost, v1::Relay::SOCKET, *container.privileged).add_reaches();
    }
    if (!doubt.empty()) {
      for (v1::Relay& relay : *fence.mutable_network()->mutable_relays()) {
        relay.clear_reaches();
        AddUnmodelled(*fence.mutable_network()->mutable_unmodelled(),
                      "control of the host, depending on " + doubt, relay.origin());
      }
    }
    Routes routes(fence, &container == &agent_ ? "" : subject + "/", doubt);
    AddNetworks(Owner(container), routes, fence);
    for (const Reached& peer : reached_) {
      if (peer.container == &container || peer.container == &agent_) continue;
      if (const std::optional<v1::Origin> link = Link(container, *peer.container)) {
        AddRelay(fence, Subject(*peer.container), v1::Relay::PEER, *link);
      } else if (peer.unlinked && &container == &agent_) {
        AddRelay(fence, Subject(*peer.container), v1::Relay::PEER, peer.container->defined);
      }
    }
  }

  void AddNetworks(const Container& owner, Routes& routes, v1::Fence& fence) {
    auto& unmodelled = *fence.mutable_network()->mutable_unmodelled();
    fence.mutable_isolation()->set_network(!owner.host_network);
    if (owner.host_network) routes.OpenAll(*owner.host_network, "");
    if (!owner.network_of.empty()) {
      AddUnmodelled(unmodelled, "a network namespace that no given container owns", owner.defined);
    }
    for (const auto& [name, origin] : owner.networks) {
      const ContainerNetwork& network = all_.networks.at(name);
      if (!network.unknown.empty()) {
        routes.OpenAll(origin, network.unknown);
      } else if (network.driver != "bridge" && network.driver != "overlay") {
        routes.OpenAll(network.origin, "where the network's driver leads");
      } else if (network.internal) {
        AddInternal(network, routes, fence);
        if (!network.strangers.empty()) AddUnmodelled(unmodelled, network.strangers, origin);
      } else {
        AddOpen(network, origin, routes);
      }
    }
  }

  static void AddOpen(const ContainerNetwork& network, const v1::Origin& origin, Routes& routes) {
    const bool routed = IsAmong(Option(network, "enable_ip_masquerade"), "false f 0") ||
                        Option(network, "gateway_mode_ipv4") == "routed";
    routes.Open(v1::Exit::IPV4, origin,
                !network.ipv4 ? "whether the engine is new enough to switch IPv4 off"
                : routed      ? "the routers outside, since there is no masquerading"
                              : "");
    if (network.ipv6.value_or(true)) {
      routes.Open(v1::Exit::IPV6, origin,
                  network.ipv6 ? "" : "whether the engine's defaults give the network IPv6");
    }
    routes.Open(v1::Exit::RESOLVER, origin);
  }

  void AddInternal(const ContainerNetwork& network, Routes& routes, v1::Fence& fence) {
    if (ReachesHost(network)) {
      AddRelay(fence, kHost, v1::Relay::SOCKET, network.origin);
      Warn(network.origin,
           "an internal network still reaches the host's services at its gateway address; set the "
           "option com.docker.network.bridge.gateway_mode_ipv4 (and _ipv6) to isolated");
    }
    if (LeaksLookups()) {
      routes.Open(v1::Exit::RESOLVER, network.origin,
                  "whether the host's resolver is on loopback, for then this engine forwards "
                  "lookups from an internal network (CVE-2024-29018)");
    }
    if (network.ipv6.value_or(false) && Before({27, 0, 0})) {
      routes.Open(v1::Exit::IPV6, network.origin, "whether this engine was told to filter IPv6");
    }
    if (!version_) {
      Warn(network.origin,
           "a current engine is assumed: old ones forward lookups from an internal network; give "
           "--as version=ENGINE_VERSION");
    }
  }

  struct Reached {
    const Container* container;
    std::string doubt;
    // Only the harness leads there.
    bool unlinked = false;
  };

  const Containers& all_;
  const Container& agent_;
  std::optional<Version> version_;
  const bool all_are_peers_;
  std::string version_text_;
  std::vector<Reached> reached_;
  std::set<std::string> warned_;
  Imported imported_;
};

}  // namespace

Imported ImportContainers(const Containers& all, const std::string& agent,
                          const FenceQuery& query) {
  return Importer(all, agent, query).Import();
}

}  // namespace evpack::importers
