#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "importers/fence.h"
#include "importers/kubernetes_selector.h"

// What manifests say of a cluster, in one form for Kubernetes' policies and Cilium's.
namespace evpack::importers::k8s {

// A host pattern, which holds more names than were meant unless `exact` is yes.
struct NamePattern {
  std::string pattern;
  Truth exact;
};

// The other end of a connection.
struct Peer {
  enum class Kind : uint8_t {
    kPods,
    kAddresses,
    // The addresses that the names in `hosts` resolve to.
    kNames,
    // A part of the cluster that is no pod, such as a node.
    kSystem,
  };

  Kind kind = Kind::kPods;
  Selector pods;
  std::vector<std::string> hosts;
  std::vector<std::string> except;
  // The relay's name: for kSystem, and for pods that are better known by another than their own.
  std::string name;
  Truth applies;
};

// What may be sent to a peer. By default, anything.
struct Traffic {
  // Names no host.
  v1::Destinations what;
  // A port that the destination pod names. Then `what` has none.
  std::string port_name;
  // The only lookups that pass, if a DNS proxy is in the way.
  std::optional<std::vector<NamePattern>> lookups;
  // If there are any, the TLS server name or the HTTP host must be one of these.
  std::vector<NamePattern> server_names;
  Truth applies;
};

// Every combination of a peer and some traffic.
struct Clause {
  v1::Origin origin;
  v1::Action action = v1::ACTION_ALLOW;
  std::vector<Peer> peers;
  std::vector<Traffic> traffic;
};

struct Direction {
  // Whether a selected pod is denied what no policy allows.
  Truth isolates = Truth::Of(false);
  std::vector<Clause> clauses;
};

struct Policy {
  v1::Origin origin;
  Selector subject;
  Direction egress;
  Direction ingress;
};

struct NamedPort {
  std::string name;
  v1::Protocol protocol = v1::PROTOCOL_TCP;
  std::string number;
};

struct Workload {
  v1::Origin origin;
  std::string ns;
  Labels labels;
  std::vector<NamedPort> ports;
  // Why policies may not bind its pods, if they may not.
  std::string unbound;
};

struct Cluster {
  // Cilium enforces the policies, so no address range selects a pod.
  bool cilium = false;
  std::map<std::string, Labels> namespaces;
  std::vector<Workload> workloads;
  std::vector<Policy> policies;
  // Policies of other kinds.
  std::vector<v1::Unmodelled> unmodelled;
  std::vector<Warning> warnings;
};

struct Object {
  // The API group, without a version.
  std::string group;
  std::string kind;
  std::string ns;
  std::string name;
  Field body;
};

// Is offered each object, with all the others, and says whether it has read it as a policy.
using PolicyReader = std::function<bool(const Object&, const std::vector<Object>&, Cluster&)>;

Cluster ReadCluster(const FenceQuery& query, const PolicyReader& other_policies = nullptr);
Imported FenceOf(const Cluster& cluster, const FenceQuery& query);

Peer AnyAddress(Truth applies = {});
// Every address and every pod.
std::vector<Peer> Anywhere();
// A CIDR range or an address, as a host pattern. Bits past the prefix are dropped.
std::string ReadRange(const Field& field);
// `port`, `endPort` and `protocol`. Only for Cilium is there a port 0 and a protocol ANY.
Traffic ReadPort(const Field& field, bool cilium);

}  // namespace evpack::importers::k8s
