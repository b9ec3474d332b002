// Turns a cluster's policies into the fence of one pod.
#include <algorithm>
#include <set>

#include "importers/build.h"
#include "importers/kubernetes_subject.h"
#include "rules/destination_set.h"

namespace evpack::importers::k8s {
namespace {

using rules::DestinationSet;

constexpr const char* kSharedAddress =
    "whether it shares an address with a name in `toFQDNs`; to rule that out, "
    "set `serverNames` or an HTTP `host`";

bool HasPublicAddress(const Peer& peer) {
  static const DestinationSet local = PrivateRanges() | Hosts({"169.254.0.0/16", "fe80::/10"});
  return !local.Contains(Hosts(peer.hosts));
}

bool StartsFromAll(const Peer& peer) { return std::ranges::count(peer.hosts, "0.0.0.0/0") > 0; }

bool HasPort(const v1::Destinations& what, uint32_t port) {
  const DestinationSet set = DestinationSet::Of(what);
  return set.Contains({"a.test", port, v1::PROTOCOL_UDP}) ||
         set.Contains({"a.test", port, v1::PROTOCOL_TCP});
}

// OpenShift's resolver listens on 5353.
bool IsOnlyDnsPort(const Traffic& traffic) {
  if (traffic.port_name == "dns" || traffic.port_name == "dns-tcp") return true;
  const auto& ports = traffic.what.ports();
  return ports.size() == 1 && (ports[0] == "53" || ports[0] == "5353");
}

// Whether it asks for a label that some distribution gives its resolver.
bool NamesDns(const Selector& selector) {
  static const std::set<std::string> names = {"kube-dns",       "coredns",      "rke2-coredns",
                                              "node-local-dns", "nodelocaldns", "openshift-dns"};
  return std::ranges::any_of(selector, [](const Requirement& one) {
    return !one.negated && !one.values.empty() &&
           std::ranges::all_of(one.values, [](const auto& value) { return names.contains(value); });
  });
}

class Builder {
 public:
  Builder(const Cluster& cluster, const FenceQuery& query)
      : cluster_(cluster), query_(query), subject_(cluster, query) {}

  Imported Build() const {
    Imported imported{.warnings = cluster_.warnings};
    Warn(imported.warnings);
    v1::Fence& fence = AddFence(imported, cluster_.cilium ? "cilium" : "k8s",
                                cluster_.cilium ? "cilium" : "kubernetes");
    v1::Network& network = *fence.mutable_network();
    for (const v1::Unmodelled& other : cluster_.unmodelled) *network.add_unmodelled() = other;
    AddRoute(AddExit(fence, "ipv4", v1::Exit::IPV4, v1::ACTION_DENY));
    AddRoute(AddExit(fence, "ipv6", v1::Exit::IPV6, v1::ACTION_DENY));
    AddResolver(AddExit(fence, "resolver", v1::Exit::RESOLVER, v1::ACTION_DENY));
    AddRelays(network);
    if (query_.to_pod) imported.to_pod = subject_.ToPod(subject_.PodWith(*query_.to_pod));
    return imported;
  }

 private:
  void Warn(std::vector<Warning>& warnings) const {
    const v1::Origin& origin = egress_.isolated_by;
    if (egress_.isolated.no()) {
      warnings.push_back({origin,
                          "no policy isolates the pod for egress, so it reaches all that "
                          "is not denied; select it with an egress policy"});
    } else if (query_.as.empty()) {
      warnings.push_back({origin,
                          "this judges the pods that the egress policies select, and any "
                          "other pod reaches everything; name one with --as ns=NAMESPACE "
                          "--as LABEL=VALUE"});
    }
  }

  void AddRoute(v1::Exit& exit) const {
    subject_.AddDoubts(exit, subject_.pods());
    const DestinationSet watched = WatchedLookups();
    for (const Grant& grant : egress_.grants) {
      // A port's name is a pod's, but Cilium takes its number from any pod that it knows.
      if (!grant.traffic.port_name.empty() && !cluster_.cilium) continue;
      const Truth port = grant.traffic.port_name.empty() ? Truth() : UnknownPort(grant.traffic);
      if (grant.peer.kind == Peer::Kind::kAddresses) AddAddresses(exit, grant, port);
      if (grant.peer.kind == Peer::Kind::kNames) AddNames(exit, grant, port, watched);
    }
    // These come last, so that a sure rule is the one that explains an answer.
    std::set<const Traffic*> shared;
    for (const Grant& grant : egress_.grants) {
      if (grant.peer.kind != Peer::Kind::kNames || !grant.traffic.server_names.empty()) continue;
      if (!shared.emplace(&grant.traffic).second) continue;
      Add(exit, v1::ACTION_ALLOW, grant.clause.origin, Truth::Maybe(kSharedAddress),
          grant.traffic.what);
    }
    subject_.AddDefault(exit);
  }

  static void AddAddresses(v1::Exit& exit, const Grant& grant, Truth also) {
    const Peer& peer = grant.peer;
    const v1::Destinations& what = grant.traffic.what;
    const bool ipv6 = exit.channel() == v1::Exit::IPV6;
    Strings hosts;
    std::ranges::copy_if(peer.hosts, std::back_inserter(hosts), [&](const std::string& host) {
      return (host.find(':') != std::string::npos) == ipv6;
    });
    const bool all = peer.except.empty() && StartsFromAll(peer);
    if (!grant.allows() && HasPublicAddress(peer)) {
      const Truth hit =
          all ? Truth() : Truth::Maybe("whether the name resolves to a denied address");
      grant.AddTo(exit, also & hit, To({"**"}, what));
    }
    if (hosts.empty()) return;
    for (const NamePattern& name : grant.traffic.server_names) {
      if (all) grant.AddTo(exit, also & name.exact, To({name.pattern}, what));
    }
    if (!grant.traffic.server_names.empty()) also = also & Truth::Maybe(kClientNamesServer);
    if (peer.except.empty()) return grant.AddTo(exit, also, To(hosts, what));
    grant.AddTo(exit, also, To(hosts, what), {To(peer.except)});
  }

  DestinationSet WatchedLookups() const {
    Strings names;
    for (const Grant& grant : egress_.grants) {
      if (!grant.traffic.lookups || !grant.applies.yes()) continue;
      for (const NamePattern& name : *grant.traffic.lookups) {
        if (name.exact.yes()) names.push_back(name.pattern);
      }
    }
    return Hosts(names);
  }

  static void AddNames(v1::Exit& exit, const Grant& grant, Truth also,
                       const DestinationSet& watched) {
    const DestinationSet names = Hosts(grant.peer.hosts);
    const v1::Destinations& what = grant.traffic.what;
    if (!watched.Contains(names)) {
      also = also & Truth::Maybe(
                        "whether a `dns` rule passes the lookup, from which alone "
                        "`toFQDNs` learns addresses");
    }
    if (grant.traffic.server_names.empty()) grant.AddTo(exit, also, To(grant.peer.hosts, what));
    for (const NamePattern& server : grant.traffic.server_names) {
      const DestinationSet served = Hosts({server.pattern});
      if (names.Contains(served)) {
        grant.AddTo(exit, also & server.exact, To({server.pattern}, what));
        continue;
      }
      if (served.Contains(names))
        grant.AddTo(exit, also & server.exact, To(grant.peer.hosts, what));
      grant.AddTo(exit,
                  Truth::Maybe("whether the server name shares an address with an allowed name"),
                  To({server.pattern}, what));
    }
  }

  Truth IsResolver(const Grant& grant) const {
    const Peer& peer = grant.peer;
    const Traffic& traffic = grant.traffic;
    const bool dns_port = IsOnlyDnsPort(traffic);
    const bool on_53 = traffic.port_name.empty() ? HasPort(traffic.what, 53) : dns_port;
    Truth perhaps = Truth::Maybe("whether the rule's destination is a resolver");
    if (peer.kind != Peer::Kind::kPods) {
      if (!on_53 || (peer.kind == Peer::Kind::kNames && !dns_port)) return Truth::Of(false);
      return StartsFromAll(peer) && traffic.port_name.empty() ? Truth() : perhaps;
    }
    const Truth usual = Truth::Of(on_53) & Selects(peer.pods, dns_);
    Pod in_kube_system = dns_;
    in_kube_system.own = KnownLabels();
    const Truth in_system = Selects(peer.pods, in_kube_system);
    const bool named = NamesDns(peer.pods) && (on_53 || HasPort(traffic.what, 5353));
    const bool hinted =
        on_53 && !in_system.no() && Describe(peer.pods).find("dns") != std::string::npos;
    return usual | (Truth::Of(dns_port || named || hinted || traffic.lookups) & perhaps);
  }

  void AddResolver(v1::Exit& exit) const {
    subject_.AddDoubts(exit, subject_.pods());
    for (const Grant& grant : egress_.grants) {
      const Truth resolves = IsResolver(grant);
      if (resolves.no() || !grant.allows()) continue;
      const Truth open = resolves & !DeniesLookups(grant.peer);
      for (const NamePattern& name :
           grant.traffic.lookups.value_or(std::vector{NamePattern{"**"}})) {
        grant.AddTo(exit, open & name.exact, To({name.pattern}));
      }
    }
    const Truth open = !(DeniesLookups(Peer()) & DeniesLookups(AnyAddress()));
    if (open.yes()) return subject_.AddDefault(exit);
    Add(exit, v1::ACTION_ALLOW, egress_.isolated_by, open & !egress_.isolated, {});
  }

  // Whether denials close the resolvers among these peers, over both UDP and TCP.
  Truth DeniesLookups(const Peer& peer) const {
    Truth udp = Truth::Of(false);
    Truth tcp = Truth::Of(false);
    for (const Grant& grant : egress_.grants) {
      if (grant.allows()) break;
      if (grant.peer.kind != peer.kind || IsResolver(grant).no()) continue;
      const Truth hit = grant.applies & Covers(grant.peer, peer);
      const DestinationSet what = DestinationSet::Of(grant.traffic.what);
      udp = udp | (hit & Truth::Of(what.Contains({"a.test", 53, v1::PROTOCOL_UDP})));
      tcp = tcp | (hit & Truth::Of(what.Contains({"a.test", 53, v1::PROTOCOL_TCP})));
    }
    return (udp & tcp) | (udp & Truth::Maybe("whether the resolver answers over TCP"));
  }

  // Whether `denied` holds every resolver that `peer`, of the same kind, does.
  Truth Covers(const Peer& denied, const Peer& peer) const {
    bool covers = denied.name == peer.name;
    if (peer.kind == Peer::Kind::kPods) {
      covers =
          Selects(denied.pods, Selects(peer.pods, dns_).yes() ? dns_ : SelectedBy(peer.pods)).yes();
    } else if (peer.kind == Peer::Kind::kAddresses) {
      covers = (Hosts(denied.hosts) - Hosts(denied.except)).Contains(Hosts(peer.hosts));
      if (!covers && StartsFromAll(peer) && !StartsFromAll(denied)) return Truth::Of(false);
    }
    return covers ? Truth() : Truth::Maybe("whether a denial holds the resolver");
  }

  bool IsDenied(const Peer& peer) const {
    return std::ranges::any_of(egress_.grants, [&](const Grant& grant) {
      const v1::Destinations& what = grant.traffic.what;
      if (grant.allows() || !grant.applies.yes() || grant.peer.kind != peer.kind) return false;
      if (!what.protocols().empty() || !what.ports().empty()) return false;
      return peer.kind == Peer::Kind::kSystem
                 ? grant.peer.name == peer.name
                 : Selects(grant.peer.pods, SelectedBy(peer.pods)).yes();
    });
  }

  void AddRelays(v1::Network& network) const {
    std::map<std::string, v1::Origin> relays;
    const auto add = [&](const Peer& peer, const v1::Origin& origin) {
      const std::string name = peer.name.empty() ? "pods:" + Describe(peer.pods) : peer.name;
      if (!relays.contains(name) && !IsDenied(peer)) relays.emplace(name, origin);
    };
    for (const Grant& grant : egress_.grants) {
      const Peer::Kind kind = grant.peer.kind;
      if (!grant.allows() || (kind != Peer::Kind::kPods && kind != Peer::Kind::kSystem)) continue;
      // The resolver's exit stands for these.
      if (IsOnlyDnsPort(grant.traffic) && NamesDns(grant.peer.pods)) continue;
      add(grant.peer, grant.clause.origin);
    }
    if (!egress_.isolated.yes()) add(Peer(), egress_.isolated_by);
    for (const auto& [name, origin] : relays) {
      v1::Relay& relay = *network.add_relays();
      relay.set_name(name);
      relay.set_kind(v1::Relay::MIRROR);
      *relay.mutable_origin() = origin;
    }
  }

  const Cluster& cluster_;
  const FenceQuery& query_;
  const Subject subject_;
  const Stance& egress_ = subject_.egress();
  const Pod dns_ = subject_.PodWith({{"ns", "kube-system"}, {"k8s-app", "kube-dns"}});
};

}  // namespace

Imported FenceOf(const Cluster& cluster, const FenceQuery& query) {
  return Builder(cluster, query).Build();
}
}  // namespace evpack::importers::k8s
