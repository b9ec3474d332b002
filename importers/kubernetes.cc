// Reads manifests: NetworkPolicy, and the namespaces and workloads that policies refer to.
#include <algorithm>
#include <charconv>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "importers/build.h"
#include "importers/kubernetes_subject.h"
#include "rules/host.h"

namespace evpack::importers {
namespace k8s {
namespace {

constexpr unsigned kMaxPort = 65535;

std::optional<unsigned> Number(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

unsigned PortNumber(const Field& field, unsigned least) {
  const std::string text = field.Text();
  const auto number = Number(text);
  // To kubectl, a leading zero makes a number octal.
  if (!number || *number < least || *number > kMaxPort || (text[0] == '0' && text != "0")) {
    field.Refuse(fmt::format("`{}` is not a port; write one from 1 to 65535", Printable(text)));
  }
  return *number;
}

bool IsPortName(std::string_view text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos &&
         text.find_first_not_of("0123456789-") != std::string::npos;
}

v1::Protocol ProtocolNamed(const std::string& name) {
  if (name == "tcp") return v1::PROTOCOL_TCP;
  return name == "udp" ? v1::PROTOCOL_UDP : v1::PROTOCOL_OTHER;
}

// Recent releases of Cilium take these.
bool IsPortless(std::string_view protocol) {
  return std::ranges::count(Split("vrrp igmp gre ipip ipv6 esp ah", ' '), protocol) > 0;
}

// As in `80` or `80-90`; nothing for every port.
std::string PortRange(const Field& field, bool cilium) {
  const unsigned least = cilium ? 0 : 1;
  const unsigned first = field["port"] ? PortNumber(field["port"], least) : 0;
  const unsigned last = field["endPort"] ? PortNumber(field["endPort"], least) : 0;
  if (last != 0 && (last < first || !field["port"])) {
    field["endPort"].Refuse("`endPort` needs a `port` that is no higher");
  }
  if (last > first) return fmt::format("{}-{}", std::max(first, 1U), last);
  return first == 0 ? "" : std::to_string(first);
}

Peer ReadPeer(const Field& field, const std::string& ns) {
  field.Expect({"ipBlock", "podSelector", "namespaceSelector"});
  const Field block = field["ipBlock"];
  if (static_cast<bool>(block) == (field["podSelector"] || field["namespaceSelector"])) {
    field.Refuse(
        "a peer needs either `ipBlock` or selectors; write `podSelector: {}` for all pods");
  }
  Peer peer;
  if (block) {
    block.Expect({"cidr", "except"});
    peer.kind = Peer::Kind::kAddresses;
    peer.hosts = {ReadRange(block["cidr"])};
    if (block["cidr"].Text().find('/') == std::string::npos) {
      block["cidr"].Refuse("`cidr` needs a prefix length; add `/32`, or `/128` for IPv6");
    }
    for (const Field& range : block["except"].Items()) {
      peer.except.push_back(ReadRange(range));
      const rules::DestinationSet hole = Hosts({peer.except.back()});
      if (!Hosts(peer.hosts).Contains(hole) || hole.Contains(Hosts(peer.hosts))) {
        range.Refuse("an exception must be a smaller range within `cidr`; correct or remove it");
      }
    }
    return peer;
  }
  peer.pods = field["namespaceSelector"] ? ReadSelector(field["namespaceSelector"], true)
                                         : Selector{InNamespace(ns)};
  std::ranges::copy(ReadSelector(field["podSelector"]), std::back_inserter(peer.pods));
  return peer;
}

std::vector<Clause> ReadClauses(const Field& list, std::string_view peers, const std::string& ns) {
  std::vector<Clause> clauses;
  for (const Field& rule : list.Items()) {
    rule.Expect({peers, "ports"});
    Clause& clause = clauses.emplace_back(Clause{.origin = rule.origin()});
    for (const Field& peer : rule[peers].Items()) clause.peers.push_back(ReadPeer(peer, ns));
    for (const Field& port : rule["ports"].Items()) clause.traffic.push_back(ReadPort(port, false));
    if (clause.peers.empty()) clause.peers = Anywhere();
    if (clause.traffic.empty()) clause.traffic.emplace_back();
  }
  return clauses;
}

void ReadNetworkPolicy(const Object& object, Cluster& cluster) {
  object.body.Expect({"apiVersion", "kind", "metadata", "spec", "status"});
  const Field spec = object.body["spec"];
  spec.Expect({"podSelector", "policyTypes", "ingress", "egress"});
  Policy policy{.origin = object.body.origin(), .subject = ReadSelector(spec["podSelector"])};
  policy.subject.push_back(InNamespace(object.ns));
  const Direction egress{{}, ReadClauses(spec["egress"], "to", object.ns)};
  const Direction ingress{{}, ReadClauses(spec["ingress"], "from", object.ns)};
  const std::vector<Field> types = spec["policyTypes"].Items();
  if (types.empty()) policy.ingress = ingress;
  if (types.empty() && !egress.clauses.empty()) policy.egress = egress;
  for (const Field& type : types) {
    const std::string name = Lower(type.Text());
    if (name != "egress" && name != "ingress") type.Refuse("a policy type is Ingress or Egress");
    if (name == "egress") policy.egress = egress;
    if (name == "ingress") policy.ingress = ingress;
  }
  if (spec["egress"] && policy.egress.isolates.no()) {
    cluster.warnings.push_back(
        {spec["egress"].origin(), "this `egress` restricts nothing; add Egress to `policyTypes`"});
  }
  cluster.policies.push_back(std::move(policy));
}

// The map that holds a pod's `metadata` and `spec`, if the object makes pods.
std::optional<Field> PodTemplate(const Object& object) {
  if (object.kind == "Pod") return object.body;
  if (object.kind == "CronJob") return object.body["spec"]["jobTemplate"]["spec"]["template"];
  for (const char* kind : {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job",
                           "ReplicationController", "DeploymentConfig", "Rollout"}) {
    if (object.kind == kind) return object.body["spec"]["template"];
  }
  return std::nullopt;
}

Workload ReadWorkload(const Field& pod, const std::string& ns) {
  Workload workload{pod.origin(), ns, pod["metadata"]["labels"].AsLabels()};
  for (const char* list : {"containers", "initContainers"}) {
    for (const Field& container : pod["spec"][list].Items()) {
      for (const Field& port : container["ports"].Items()) {
        if (!port["name"] || !port["containerPort"]) continue;
        workload.ports.push_back({port["name"].Text(),
                                  ProtocolNamed(Lower(port["protocol"].Text("TCP"))),
                                  std::to_string(PortNumber(port["containerPort"], 1))});
      }
    }
  }
  if (const Field host = pod["spec"]["hostNetwork"]; host.Flag().value_or(false)) {
    workload.origin = host.origin();
    workload.unbound = "whether policies bind a pod with `hostNetwork`";
  } else if (const Field more = pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"]) {
    workload.origin = more.origin();
    workload.unbound = "the pod's further networks, which policies do not bind";
  }
  return workload;
}

// A policy under a mistyped kind must not pass for an unrelated object.
std::string ReadKind(const Field& field) {
  std::string kind = field.Text();
  const std::string lower = Lower(kind);
  if (lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    field.Refuse(fmt::format("`{}` is no kind; write one such as NetworkPolicy", Printable(kind)));
  }
  for (const char* known :
       {"NetworkPolicy", "CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy", "List"}) {
    if (lower == Lower(known)) return known;
  }
  return kind;
}

// The items of a typed list, as the API server sends it, have no kind of their own.
void Collect(const Field& body, const Object* list, std::vector<Object>& objects) {
  const std::string version = body["apiVersion"].Text();
  Object object{.group = Lower(version.substr(0, version.find('/'))),
                .kind = ReadKind(body["kind"]),
                .ns = body["metadata"]["namespace"].Text("default"),
                .name = body["metadata"]["name"].Text(),
                .body = body};
  if (object.kind.empty() && list != nullptr) {
    object.group = list->group;
    object.kind = list->kind.substr(0, list->kind.size() - std::string_view("List").size());
  }
  if (object.kind.empty() || object.group.empty()) {
    body.Refuse("this is no Kubernetes object; it needs `apiVersion` and `kind`");
  }
  if (!object.kind.ends_with("List")) {
    objects.push_back(std::move(object));
    return;
  }
  for (const Field& item : body["items"].Items()) Collect(item, &object, objects);
}

// As with `kubectl apply`, the last object of a name stands.
std::vector<Object> Latest(const std::vector<Object>& objects, Cluster& cluster) {
  std::map<std::tuple<std::string, std::string, std::string, std::string>, size_t> places;
  std::vector<Object> latest;
  for (const Object& object : objects) {
    const auto [place, is_new] =
        places.try_emplace({object.group, object.kind, object.ns, object.name}, latest.size());
    if (is_new || object.name.empty()) {
      latest.push_back(object);
      continue;
    }
    cluster.warnings.push_back({latest[place->second].body.origin(),
                                fmt::format("a later {} named `{}` replaces this one; rename one",
                                            object.kind, object.name)});
    latest[place->second] = object;
  }
  return latest;
}

bool IsNetworkPolicy(const Object& object) {
  return object.kind == "NetworkPolicy" &&
         (object.group == "networking.k8s.io" || object.group == "extensions");
}

bool IsPolicy(const Object& object) {
  const std::string kind = Lower(object.kind);
  return (kind.ends_with("networkpolicy") && !kind.starts_with("staged")) ||
         kind == "ciliumlocalredirectpolicy";
}

void AddForeign(const Object& object, Cluster& cluster) {
  const bool is_cilium = object.group == "cilium.io" && !cluster.cilium;
  v1::Unmodelled& added = cluster.unmodelled.emplace_back();
  added.set_what(fmt::format("a {} of {}, which may allow or deny more{}", object.kind,
                             object.group, is_cilium ? "; use --kind cilium" : ""));
  *added.mutable_origin() = object.body.origin();
}

void WarnOfNoNamespace(const Object& object, const FenceQuery& query, Cluster& cluster) {
  const auto ns = query.as.find("ns");
  if (ns == query.as.end() || ns->second == object.ns || object.body["metadata"]["namespace"] ||
      object.kind == "CiliumClusterwideNetworkPolicy") {
    return;
  }
  cluster.warnings.push_back({object.body.origin(),
                              "this policy names no namespace, so it is taken to be in `default`; "
                              "set `metadata.namespace` if it is applied elsewhere"});
}

}  // namespace

Peer AnyAddress(Truth applies) {
  return {.kind = Peer::Kind::kAddresses,
          .hosts = {"0.0.0.0/0", "::/0"},
          .applies = std::move(applies)};
}

std::vector<Peer> Anywhere() { return {AnyAddress(), Peer()}; }

std::string ReadRange(const Field& field) {
  const std::string text = field.Text();
  const std::vector<std::string_view> parts = Split(text, '/');
  const auto host = rules::ParseHost(parts[0]);
  const bool is_ipv4 = host && host->kind == rules::Host::Kind::kIpv4;
  const unsigned width = is_ipv4 ? 32 : 128;
  const auto bits = parts.size() == 2 ? Number(parts[1]) : width;
  if (!host || host->kind == rules::Host::Kind::kName || !bits || *bits > width ||
      parts.size() > 2 || (is_ipv4 && host->text != parts[0])) {
    field.Refuse(
        fmt::format("`{}` is not a CIDR range; write one like `192.0.2.0/24`", Printable(text)));
  }
  auto address = host->address;
  for (unsigned bit = *bits; bit < width; ++bit) {
    address[bit / 8] &= static_cast<uint8_t>(~(0x80U >> (bit % 8)));
  }
  return rules::ToString(
      {rules::HostPattern::Kind::kRange, rules::AddressHost(host->kind, address), *bits});
}

Traffic ReadPort(const Field& field, bool cilium) {
  field.Expect({"port", "endPort", "protocol"});
  const std::string written = field["protocol"].Text(cilium ? "ANY" : "TCP");
  const std::string protocol = Lower(written);
  const bool any = cilium && protocol == "any";
  const bool other = !any && ProtocolNamed(protocol) == v1::PROTOCOL_OTHER;
  if (other && protocol != "sctp" && !(cilium && IsPortless(protocol))) {
    field.Refuse(
        fmt::format("`{}` is no protocol here; write TCP, UDP or SCTP", Printable(written)));
  }
  Traffic traffic;
  const std::string port = Lower(field["port"].Text());
  if (IsPortName(port)) traffic.port_name = port;
  if (IsPortName(port) && field["endPort"]) field.Refuse("`endPort` needs a numeric `port`");
  const std::string range = IsPortName(port) ? port : PortRange(field, cilium);
  if (any && !range.empty()) {
    traffic.what.add_protocols(v1::PROTOCOL_TCP);
    traffic.what.add_protocols(v1::PROTOCOL_UDP);
  }
  if (!any) traffic.what.add_protocols(ProtocolNamed(protocol));
  if (other) {
    traffic.applies = Truth::Maybe(fmt::format(
        "whether it is {}{}", written, range.empty() ? "" : fmt::format(" to port {}", range)));
  } else if (!range.empty() && traffic.port_name.empty()) {
    traffic.what.add_ports(range);
  }
  return traffic;
}

Cluster ReadCluster(const FenceQuery& query, const PolicyReader& other_policies) {
  Cluster cluster{.cilium = other_policies != nullptr};
  std::vector<std::vector<config::Node>> files;
  files.reserve(query.files.size());
  std::vector<Object> objects;
  for (const std::string& path : query.files) {
    for (const config::Node& document : files.emplace_back(ReadDocuments(path))) {
      const Field root(document, path);
      const bool is_list = document.kind == config::Node::Kind::kList;
      for (const Field& one : is_list ? root.Items() : std::vector{root})
        Collect(one, nullptr, objects);
    }
  }
  if (!files.empty() && std::ranges::all_of(files, [](const auto& file) { return file.empty(); })) {
    Fail("{}:1: the file holds no object; export the policies again", query.files[0]);
  }
  objects = Latest(objects, cluster);
  for (const Object& object : objects) {
    if (IsNetworkPolicy(object)) {
      ReadNetworkPolicy(object, cluster);
      WarnOfNoNamespace(object, query, cluster);
    } else if (other_policies && other_policies(object, objects, cluster)) {
      WarnOfNoNamespace(object, query, cluster);
    } else if (IsPolicy(object)) {
      AddForeign(object, cluster);
    } else if (object.kind == "Namespace") {
      cluster.namespaces[object.name] = object.body["metadata"]["labels"].AsLabels();
    } else if (const auto pod = PodTemplate(object)) {
      cluster.workloads.push_back(ReadWorkload(*pod, object.ns));
    }
  }
  return cluster;
}

}  // namespace k8s

Imported ImportKubernetes(const FenceQuery& query) {
  return k8s::FenceOf(k8s::ReadCluster(query), query);
}

}  // namespace evpack::importers
