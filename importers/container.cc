// From containers to readings: routes, peers, relays and privileges.
#include "importers/container.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "importers/build.h"
#include "importers/container_network.h"
#include "importers/container_relay.h"
#include "importers/squid_mounted.h"
#include "rules/paths.h"

namespace evpack::importers {
namespace {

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

class Importer {
 public:
  // `all` must outlive this.
  Importer(const Containers& all, const std::string& agent, const FenceQuery& query)
      : all_(all), agent_(*Find(agent)), engine_(query), all_are_peers_(query.all_are_peers) {}

  Imported Import() && {
    reached_ = {{&agent_, ""}};
    // What surely runs goes first, so that a peer is in doubt only if every way to it is.
    Spread(false);
    Spread(true);
    AddSidecars();
    // A harness asks the running Squid instead.
    if (!all_are_peers_) ReadSquids();
    if (all_are_peers_) AddUnlinked();
    std::set<std::string> credentials;
    for (const Reached& reached : reached_) {
      const Container* container = reached.container;
      AddReading(reached);
      credentials.insert(container->credentials.begin(), container->credentials.end());
      for (const Warning& warning : container->warnings) Warn(warning.origin, warning.message);
    }
    imported_.credentials.assign(credentials.begin(), credentials.end());
    return std::move(imported_);
  }

 private:
  enum class Role : uint8_t {
    kPeer,
    // A peer to which only the harness leads.
    kUnlinked,
    // It has a way out, and shares nothing but closed networks with the sandbox.
    kRelay,
    // Only a relay leads there.
    kBehindRelay,
  };
  struct Reached {
    bool sidecar() const { return role == Role::kRelay || role == Role::kBehindRelay; }

    const Container* container;
    std::string doubt;
    Role role = Role::kPeer;
    // The rules of a relay that mounts a squid.conf.
    std::optional<v1::FenceReading> squid;
  };

  const Container* Find(const std::string& name) const {
    const auto found = std::ranges::find(all_.containers, name, &Container::name);
    return found == all_.containers.end() ? nullptr : &*found;
  }

  std::string Subject(const Container& container) const {
    if (&container == &agent_) return "agent";
    const bool taken = container.name == "agent" || container.name == kHost;
    return taken ? "container:" + container.name : container.name;
  }

  std::string Subject(const Reached& reached) const {
    return reached.sidecar() ? std::string(kSidecarPrefix) + reached.container->name
                             : Subject(*reached.container);
  }

  bool IsReached(const Container& container) const {
    return std::ranges::count(reached_, &container, &Reached::container) > 0;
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

  // Whether no route leads out of it. The host and leaked lookups are the sandbox's own concern.
  bool IsClosed(const std::string& name) const {
    auto [known, is_new] = closed_.try_emplace(name);
    if (is_new) {
      v1::Fence fence;
      Routes routes(fence, "", "");
      AddNetwork(all_.networks.at(name), {}, engine_, routes, fence);
      known->second = std::ranges::all_of(fence.network().exits(), [](const v1::Exit& exit) {
        return exit.channel() == v1::Exit::RESOLVER;
      });
    }
    return known->second;
  }

  bool HasRouteOut(const Container& container) const {
    return std::ranges::any_of(Owner(container).networks,
                               [&](const auto& network) { return !IsClosed(network.first); });
  }

  // The setting through which `from` can act on `to`, if any.
  std::optional<v1::Origin> Link(const Container& from, const Container& to,
                                 bool by_closed_networks = true) const {
    if (from.joins.contains(to.name)) return from.joins.at(to.name);
    if (to.joins.contains(from.name)) return to.joins.at(from.name);
    const Container& ours = Owner(from);
    const Container& theirs = Owner(to);
    if (ours.host_network && theirs.host_network) return ours.host_network;
    for (const auto& [name, origin] : ours.networks) {
      if (theirs.networks.contains(name) && (by_closed_networks || !IsClosed(name))) return origin;
      // It listens on the gateway's address.
      if (theirs.host_network && ReachesHost(all_.networks.at(name), engine_))
        return theirs.host_network;
    }
    for (const auto& [name, origin] : from.volumes) {
      if (to.volumes.contains(name)) return origin;
    }
    return SharedBind(from, to);
  }

  void Reach(const Container& other, size_t from, Role role) {
    reached_.push_back({&other, other.doubt.empty() ? reached_[from].doubt : other.doubt, role});
  }

  void Spread(bool doubtful) {
    for (size_t i = 0; i < reached_.size(); ++i) {
      for (const Container& other : all_.containers) {
        if ((!doubtful && !other.doubt.empty()) || IsReached(other)) continue;
        if (Link(*reached_[i].container, other, !HasRouteOut(other))) Reach(other, i, Role::kPeer);
      }
    }
  }

  // The sandbox comes first in `reached_`, so all that it is linked to is a relay.
  void AddSidecars() {
    for (size_t i = 0; i < reached_.size(); ++i) {
      for (const Container& other : all_.containers) {
        if (IsReached(other) || !Link(*reached_[i].container, other)) continue;
        Reach(other, i, reached_[i].sidecar() ? Role::kBehindRelay : Role::kRelay);
      }
    }
  }

  void ReadSquids() {
    for (Reached& relay : reached_) {
      if (relay.role != Role::kRelay || !relay.doubt.empty()) continue;
      Imported squid = ImportMountedSquid(*relay.container, Subject(*relay.container));
      if (!squid.readings.empty()) relay.squid = std::move(squid.readings.front());
      for (const Warning& warning : squid.warnings) Warn(warning.origin, warning.message);
    }
  }

  void AddUnlinked() {
    for (const Container& other : all_.containers) {
      if (IsReached(other)) continue;
      reached_.push_back(
          {&other, "whether the harness runs the agent's commands there", Role::kUnlinked});
    }
  }

  void AddReading(const Reached& reached) {
    const Container& container = *reached.container;
    const std::string& doubt = reached.doubt;
    const std::string subject = Subject(reached);
    // A drill vouches only for a run with the same enforcer.
    const std::string& runtime = container.guest_runtime;
    const std::string enforcer = runtime.empty() ? engine_.name : engine_.name + "+" + runtime;
    v1::Fence& fence = AddFence(imported_, subject, enforcer, engine_.version_text);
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
    const Container& owner = Owner(container);
    fence.mutable_isolation()->set_network(!owner.host_network);
    if (!owner.network_of.empty()) {
      AddUnmodelled(*fence.mutable_network()->mutable_unmodelled(),
                    "a network namespace that no given container owns", owner.defined);
    }
    if (!reached.sidecar()) {
      Routes routes(fence, &container == &agent_ ? "" : subject + "/", doubt);
      AddNetworks(owner, routes, fence);
    }
    AddLinks(reached, fence);
    // It may add readings, after which `fence` is no longer valid.
    if (reached.role == Role::kRelay && !all_are_peers_) AddBeyond(reached);
  }

  void AddLinks(const Reached& from, v1::Fence& fence) {
    for (const Reached& to : reached_) {
      if (&to == &from || to.container == &agent_) continue;
      if (from.sidecar() && to.role != Role::kBehindRelay) continue;
      std::optional<v1::Origin> link = Link(*from.container, *to.container);
      if (!link && to.role == Role::kUnlinked && from.container == &agent_) {
        link = to.container->defined;
      }
      if (!link) continue;
      const std::string name = Subject(*to.container);
      if (to.squid) {
        AddExit(fence, name, v1::Exit::PROXY, v1::ACTION_UNSPECIFIED).set_via(name);
      } else if (to.sidecar() && !from.sidecar()) {
        AddRelay(fence, name, v1::Relay::MIRROR, *link);
      }
      AddRelay(fence, Subject(to), v1::Relay::PEER, *link);
    }
  }

  // A container's network namespace takes `ip_forward` from the host, where the engine sets it.
  bool MayRoute(const Container& relay) const {
    return std::ranges::any_of(reached_, [&](const Reached& from) {
      if (from.sidecar() || !Link(*from.container, relay)) return false;
      v1::Fence held;
      SetCapabilities(*from.container, held);
      const auto& capabilities = held.privileges().capabilities();
      return std::count(capabilities.begin(), capabilities.end(), "CAP_NET_RAW") > 0;
    });
  }

  // What the relay itself can reach. No fence leads to that reading, since the policy's bound or
  // Squid's rules take its place, but a question that is asked without a policy needs it.
  void AddBeyond(const Reached& relay) {
    const std::string name = Subject(*relay.container);
    const bool may_route = MayRoute(*relay.container);
    if (may_route) {
      Warn(relay.container->defined,
           "this container may route the sandbox's raw packets, whatever its program does; give "
           "the sandbox `cap_drop: [NET_RAW]`");
    }
    if (relay.squid) imported_.readings.push_back(*relay.squid);
    if (relay.squid && !may_route) return;
    v1::Fence& fence = AddFence(imported_, "beyond:" + name, engine_.name, engine_.version_text);
    Routes routes(
        fence, "beyond:" + name + "/",
        relay.squid ? "whether " + name + " routes raw packets" : "what " + name + " passes on");
    for (const auto& [network, origin] : Owner(*relay.container).networks) {
      if (!IsClosed(network)) routes.OpenAll(origin, "");
    }
  }

  void AddNetworks(const Container& owner, Routes& routes, v1::Fence& fence) {
    if (owner.host_network) routes.OpenAll(*owner.host_network, "");
    for (const auto& [name, origin] : owner.networks) {
      for (const Warning& warning :
           AddNetwork(all_.networks.at(name), origin, engine_, routes, fence)) {
        Warn(warning.origin, warning.message);
      }
    }
  }

  const Containers& all_;
  const Container& agent_;
  const ContainerEngine engine_;
  const bool all_are_peers_;
  std::vector<Reached> reached_;
  mutable std::map<std::string, bool> closed_;
  std::set<std::string> warned_;
  Imported imported_;
};

}  // namespace

Imported ImportContainers(const Containers& all, const std::string& agent,
                          const FenceQuery& query) {
  return Importer(all, agent, query).Import();
}

}  // namespace evpack::importers
