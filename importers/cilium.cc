// Reads CiliumNetworkPolicy and CiliumClusterwideNetworkPolicy.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "importers/kubernetes_cluster.h"
#include "rules/destination_set.h"
#include "rules/host.h"

namespace evpack::importers {
namespace k8s {
namespace {

constexpr std::string_view kReserved = "reserved:";
constexpr size_t kNone = std::string::npos;

template <typename T>
void Append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

bool Strip(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

// Cilium gives a pod its namespace's name and labels as labels of its own.
Selector ReadEndpoints(const Field& field) {
  Selector selector = ReadSelector(field);
  for (Requirement& one : selector) {
    if (!Strip(one.key, "k8s:")) Strip(one.key, "any:");
    one.of_namespace = Strip(one.key, "io.cilium.k8s.namespace.labels.");
    if (one.key != "io.kubernetes.pod.namespace") continue;
    one.of_namespace = true;
    one.key = kNamespaceName;
  }
  return selector;
}

// `*` is any run of characters within a label, but alone it is any name.
NamePattern ReadName(const Field& field) {
  std::string text = Lower(Trim(field.Text()));
  if (text.ends_with('.')) text.pop_back();
  if (!text.empty() && text.find_first_not_of('*') == kNone) return {"**"};
  NamePattern name{text};
  if (const size_t star = text.rfind('*'); star != kNone) {
    const size_t dot = text.find('.', star);
    const std::string head = text.substr(0, dot);
    const bool deep = head.find('.') != kNone || head.find("**") != kNone;
    name.pattern = (deep ? "**" : "*") + (dot == kNone ? "" : text.substr(dot));
    if (name.pattern != text)
      name.exact = Truth::Maybe(fmt::format("whether the name is like `{}`", text));
  }
  try {
    if (rules::ParseHostPattern(name.pattern).kind != rules::HostPattern::Kind::kRange) return name;
  } catch (const Error& error) {
    field.Refuse(error.what());
  }
  return {"**",
          Truth::Maybe(fmt::format("whether the name is `{}`, which reads as an address", text))};
}

NamePattern ReadNameRule(const Field& field) {
  field.Expect({"matchName", "matchPattern"});
  if (field["matchName"].Text().find('*') != kNone) {
    field.Refuse("`matchName` takes no wildcard; use `matchPattern`");
  }
  if (field["matchName"] && field["matchPattern"]) {
    field.Refuse("give `matchName` and `matchPattern` an item each");
  }
  return ReadName(field["matchName"] ? field["matchName"] : field["matchPattern"]);
}

// Envoy matches the whole text, so anchors add nothing.
std::string Unanchored(std::string regex) {
  Strip(regex, "^");
  if (regex.ends_with('$') && !regex.ends_with("\\$")) regex.pop_back();
  return regex;
}

Truth OnlyMatching(std::string_view part, const Field& regex) {
  return Truth::Maybe(fmt::format("whether the {} matches `{}`", part, regex.Text()));
}

void ReadMethods(const Field& field, Traffic& traffic) {
  std::string regex = Unanchored(field.Text());
  if (regex.empty() || regex == ".*") return;
  if (regex.starts_with('(') && regex.ends_with(')')) regex = regex.substr(1, regex.size() - 2);
  const std::vector<std::string_view> methods = Split(regex, '|');
  const auto is_word = [](std::string_view method) {
    return !method.empty() && method.size() < 20 &&
           method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") == kNone;
  };
  if (!std::ranges::all_of(methods, is_word)) {
    traffic.applies = traffic.applies & OnlyMatching("method", field);
    return;
  }
  for (const std::string_view method : methods) traffic.what.add_methods(std::string(method));
}

// Keeps the literal start of the expression, which is exact if `.*` is all that follows.
void ReadPath(const Field& field, Traffic& traffic) {
  const std::string regex = Unanchored(field.Text());
  if (regex.empty() || regex == ".*" || regex == "/.*") return;
  const size_t end = std::min(regex.find_first_of(".[](){}*+?|\\^$#% "), regex.size());
  const std::string rest = regex.substr(end);
  const bool optional_end = end > 0 && rest.find_first_of("*?{") == 0;
  v1::Destinations narrowed = traffic.what;
  narrowed.add_paths(regex.substr(0, optional_end ? end - 1 : end));
  bool exact = rest == ".*";
  try {
    rules::DestinationSet::Of(narrowed);
    if (rest.find('|') == kNone) traffic.what = narrowed;
  } catch (const Error&) {
    exact = false;
  }
  if (!exact) traffic.applies = traffic.applies & OnlyMatching("path", field);
}

void ReadHost(const Field& field, Traffic& traffic) {
  std::string text = Unanchored(field.Text());
  if (text.empty()) return;
  for (size_t at = text.find("\\."); at != kNone; at = text.find("\\.", at)) text.erase(at, 1);
  const auto host = rules::ParseHost(text.substr(0, text.find(':')));
  if (host && host->kind == rules::Host::Kind::kName && text.find('|') == kNone &&
      traffic.server_names.empty()) {
    traffic.server_names = {{host->text}};
  } else {
    traffic.applies = traffic.applies & OnlyMatching("host", field);
  }
}

Traffic WithHttp(Traffic traffic, const Field& rule) {
  rule.Expect({"method", "path", "host", "headers", "headerMatches"});
  ReadMethods(rule["method"], traffic);
  ReadPath(rule["path"], traffic);
  ReadHost(rule["host"], traffic);
  if (!rule["headers"].Items().empty() || !rule["headerMatches"].Items().empty()) {
    // A header's value may be a secret.
    traffic.applies = traffic.applies & Truth::Maybe("the request's headers");
  }
  return traffic;
}

std::vector<Traffic> WithLayer7(Traffic traffic, const Field& entry) {
  const Field layer7 = entry["rules"];
  layer7.Expect({"http", "dns", "kafka", "l7proto", "l7"});
  for (const Field& name : entry["serverNames"].Items()) {
    traffic.server_names.push_back(ReadName(name));
  }
  for (const Field& rule : layer7["dns"].Items()) {
    if (!traffic.lookups) traffic.lookups.emplace();
    traffic.lookups->push_back(ReadNameRule(rule));
  }
  if (layer7["kafka"] || layer7["l7proto"]) {
    traffic.applies = traffic.applies & Truth::Maybe("the rules for the application's protocol");
  }
  std::vector<Traffic> all;
  for (const Field& rule : layer7["http"].Items()) all.push_back(WithHttp(traffic, rule));
  if (all.empty()) all.push_back(std::move(traffic));
  return all;
}

Peer System(const std::string& name) { return {.kind = Peer::Kind::kSystem, .name = name}; }

std::vector<Peer> Entity(const std::string& name, const Field& place) {
  if (name == "none") return {};
  if (name == "world") return {AnyAddress()};
  if (name == "world-ipv4" || name == "world-ipv6") {
    return {
        {.kind = Peer::Kind::kAddresses, .hosts = {name == "world-ipv4" ? "0.0.0.0/0" : "::/0"}}};
  }
  if (name == "unmanaged" || name == "init") {
    return {{.name = "entity:" + name,
             .applies = Truth::Maybe(fmt::format("whether the pod is `{}` to Cilium", name))}};
  }
  std::vector<Peer> cluster = {Peer()};
  for (const std::string part : {"host", "remote-node", "kube-apiserver", "health", "ingress"}) {
    if (name == part) return {System("entity:" + part)};
    cluster.push_back(System("entity:" + part));
  }
  if (name == "all") cluster.push_back(AnyAddress());
  if (name == "all" || name == "cluster") return cluster;
  place.Refuse(fmt::format("unknown entity `{}`; write one such as world, cluster, host or all",
                           Printable(name)));
}

// Reads one `spec`.
class SpecReader {
 public:
  SpecReader(const Object& object, const std::vector<Object>& objects, Cluster& cluster)
      : ns_(object.kind == "CiliumNetworkPolicy" ? object.ns : ""),
        objects_(objects),
        cluster_(cluster) {}

  void Read(const Field& spec) {
    spec.Expect({"endpointSelector", "nodeSelector", "egress", "egressDeny", "ingress",
                 "ingressDeny", "enableDefaultDeny", "description", "labels", "log"});
    if (spec["nodeSelector"] && !spec["endpointSelector"]) return;
    if (!spec["endpointSelector"]) {
      spec.Refuse("the policy selects nothing; write `endpointSelector: {}` for every pod");
    }
    spec["enableDefaultDeny"].Expect({"egress", "ingress"});
    Policy policy{spec.origin(), Subject(spec["endpointSelector"]),
                  ReadDirection(spec, "egress", "to"), ReadDirection(spec, "ingress", "from")};
    for (Direction* direction : {&policy.egress, &policy.ingress}) {
      direction->isolates = direction->isolates & accepted_;
      for (Clause& clause : direction->clauses) {
        for (Peer& peer : clause.peers) peer.applies = peer.applies & accepted_;
      }
    }
    cluster_.policies.push_back(std::move(policy));
  }

 private:
  Selector Subject(const Field& field) const {
    Selector selector = ReadEndpoints(field);
    if (ns_.empty()) return selector;
    // The policy's own namespace replaces one that the selector names.
    std::erase_if(selector, [&](const Requirement& one) {
      return one.of_namespace && field["matchLabels"]["k8s:io.kubernetes.pod.namespace"] &&
             one.key == kNamespaceName;
    });
    selector.push_back(InNamespace(ns_));
    return selector;
  }

  Direction ReadDirection(const Field& spec, const std::string& way, const std::string& prefix) {
    Direction direction;
    for (const Field& rule : spec[way].Items()) {
      direction.clauses.push_back(ReadClause(rule, prefix, v1::ACTION_ALLOW));
      if (rule[prefix + "Requires"].Items().empty()) continue;
      const Peer others{.applies = Truth::Maybe("whether the pod has the required labels")};
      direction.clauses.push_back({rule.origin(), v1::ACTION_DENY, {others}, {Traffic()}});
    }
    for (const Field& rule : spec[way + "Deny"].Items()) {
      direction.clauses.push_back(ReadClause(rule, prefix, v1::ACTION_DENY));
    }
    const std::optional<bool> asked = spec["enableDefaultDeny"][way].Flag();
    direction.isolates = Truth::Of(asked.value_or(!direction.clauses.empty()));
    if (direction.clauses.empty() && direction.isolates.yes()) {
      direction.isolates = Truth::Maybe("whether `enableDefaultDeny` acts without a rule");
    }
    if (way == "egress" && spec[way] && direction.isolates.no() && !asked) {
      cluster_.warnings.push_back(
          {spec[way].origin(), "an empty `egress` restricts nothing; write `egress: [{}]`"});
    }
    return direction;
  }

  Clause ReadClause(const Field& rule, const std::string& prefix, v1::Action action) {
    Clause clause{rule.origin(), action, {}, ReadTraffic(rule)};
    size_t lists = 0;
    size_t filled = 0;
    for (const Field& member : rule.Members()) {
      const std::string key = member.key();
      if (!member || key == "toPorts" || key == "icmps" || key == "authentication") continue;
      if (key == prefix + "Requires") continue;
      ++lists;
      if (!member.Items().empty()) ++filled;
      for (const Field& item : member.Items()) {
        Append(clause.peers,
               ReadPeers(key.starts_with(prefix) ? key.substr(prefix.size()) : "", item));
      }
    }
    if (filled > 1) Doubt(rule, "two kinds of peer in one rule");
    if (rule["toFQDNs"] && action == v1::ACTION_DENY) {
      rule["toFQDNs"].Refuse("`egressDeny` takes no `toFQDNs`; allow the other names instead");
    }
    // Ports alone apply to every peer, but a rule with neither applies to none.
    if (filled == 0 && !clause.traffic.empty()) {
      clause.peers = Entity("all", rule);
      for (Peer& peer : clause.peers) {
        if (lists > 0)
          peer.applies = Truth::Maybe("whether the release takes an empty list for all peers");
      }
    }
    if (clause.traffic.empty()) clause.traffic.emplace_back();
    if (rule["authentication"] && rule["authentication"]["mode"].Text() != "disabled") {
      for (Traffic& traffic : clause.traffic) {
        traffic.applies = traffic.applies & Truth::Maybe("mutual authentication");
      }
    }
    return clause;
  }

  std::vector<Traffic> ReadTraffic(const Field& rule) {
    rule.Expect({"toPorts", "icmps", "authentication", "toEndpoints", "toEntities", "toCIDR",
                 "toCIDRSet", "toFQDNs", "toServices", "toGroups", "toNodes", "toRequires",
                 "fromEndpoints", "fromEntities", "fromCIDR", "fromCIDRSet", "fromGroups",
                 "fromNodes", "fromRequires"});
    std::vector<Traffic> all;
    for (const Field& entry : rule["toPorts"].Items()) {
      entry.Expect(
          {"ports", "rules", "serverNames", "terminatingTLS", "originatingTLS", "listener"});
      if (entry["listener"]) {
        v1::Unmodelled& added = cluster_.unmodelled.emplace_back();
        added.set_what("an Envoy listener may send the traffic anywhere");
        *added.mutable_origin() = entry["listener"].origin();
      }
      const std::vector<Field> ports = entry["ports"].Items();
      for (const Field& port : ports) Append(all, WithLayer7(ReadPort(port, true), entry));
      if (!ports.empty()) continue;
      Append(all,
             WithLayer7({.applies = Truth::Maybe("how the release reads `toPorts` with no port")},
                        entry));
    }
    if (rule["icmps"].Items().empty()) return all;
    if (!all.empty()) Doubt(rule, "`icmps` beside `toPorts`");
    Traffic& icmp = all.emplace_back();
    icmp.what.add_protocols(v1::PROTOCOL_OTHER);
    icmp.applies = Truth::Maybe("whether it is a listed type of ICMP");
    return all;
  }

  std::vector<Peer> ReadPeers(const std::string& kind, const Field& item) const {
    if (kind == "Endpoints") return Endpoints(item);
    if (kind == "Entities") return Entity(Lower(item.Text()), item);
    if (kind == "CIDR") return {{.kind = Peer::Kind::kAddresses, .hosts = {ReadRange(item)}}};
    if (kind == "CIDRSet") return RangeSet(item);
    if (kind == "Services") return Services(item);
    if (kind == "Groups")
      return {AnyAddress(Truth::Maybe("the addresses that the cloud provider puts in the group"))};
    if (kind == "Nodes") return {System("nodes:" + Describe(ReadSelector(item)).substr(2))};
    if (kind != "FQDNs") item.Refuse("`egress` names its peers with `to`, `ingress` with `from`");
    const NamePattern name = ReadNameRule(item);
    return {{.kind = Peer::Kind::kNames, .hosts = {name.pattern}, .applies = name.exact}};
  }

  std::vector<Peer> Endpoints(const Field& item) const {
    Peer peer{.pods = ReadEndpoints(item)};
    for (const Requirement& one : peer.pods) {
      const bool reserved = one.key.starts_with(kReserved);
      if (reserved && !one.negated && peer.pods.size() == 1) {
        return Entity(one.key.substr(kReserved.size()), item);
      }
      // Such a selector is held neither to the namespace nor to pods.
      if (!reserved && !one.key.starts_with("cidr:") && !one.key.starts_with("fqdn:")) continue;
      std::vector<Peer> all = Entity("all", item);
      for (Peer& any : all) any.applies = Truth::Maybe("the labels that Cilium itself gives");
      return all;
    }
    if (!ns_.empty() && std::ranges::none_of(peer.pods, &Requirement::of_namespace)) {
      peer.pods.push_back(InNamespace(ns_));
    }
    return {peer};
  }

  const Object* Find(std::string_view kind, std::string_view name, std::string_view ns) const {
    const auto found = std::ranges::find_if(objects_, [&](const Object& object) {
      return object.kind == kind && object.name == name && (ns.empty() || object.ns == ns);
    });
    return found == objects_.end() ? nullptr : &*found;
  }

  std::vector<Peer> RangeSet(const Field& item) const {
    item.Expect({"cidr", "except", "cidrGroupRef", "cidrGroupSelector"});
    Peer peer{.kind = Peer::Kind::kAddresses};
    if (!item["cidrGroupRef"] && !item["cidrGroupSelector"]) {
      peer.hosts = {ReadRange(item["cidr"])};
    } else if (const Object* group = Find("CiliumCIDRGroup", item["cidrGroupRef"].Text(), "")) {
      for (const Field& range : group->body["spec"]["externalCIDRs"].Items()) {
        peer.hosts.push_back(ReadRange(range));
      }
    } else {
      peer = AnyAddress(
          Truth::Maybe("the ranges of a CiliumCIDRGroup that is not named, or not in the files"));
    }
    for (const Field& range : item["except"].Items()) peer.except.push_back(ReadRange(range));
    return {peer};
  }

  std::vector<Peer> Services(const Field& item) const {
    item.Expect({"k8sService", "k8sServiceSelector"});
    const Field named = item["k8sService"];
    const Field selected = item["k8sServiceSelector"];
    const std::string ns = (named ? named : selected)["namespace"].Text();
    const std::string name = named["serviceName"].Text();
    if (ns == "default" && name == "kubernetes") return Entity("kube-apiserver", item);
    Peer peer{
        .name = fmt::format("service:{}/{}", ns.empty() ? "*" : ns,
                            named ? name : Describe(ReadSelector(selected["selector"])).substr(2))};
    if (!ns.empty()) peer.pods = {InNamespace(ns)};
    const Object* service = named && !ns.empty() ? Find("Service", name, ns) : nullptr;
    Labels labels = service == nullptr ? Labels() : service->body["spec"]["selector"].AsLabels();
    if (labels.empty() && ns == "kube-system" && name == "kube-dns") labels = {{"k8s-app", name}};
    for (const auto& [key, value] : labels) peer.pods.push_back({false, key, {value}});
    if (!labels.empty()) return {peer};
    peer.applies = Truth::Maybe("the endpoints of a Service whose selector is not in the files");
    return {peer, AnyAddress(peer.applies)};
  }

  void Doubt(const Field& rule, const std::string& why) {
    accepted_ = Truth::Maybe("whether Cilium accepts a policy with " + why);
    cluster_.warnings.push_back(
        {rule.origin(), "Cilium may enforce none of a policy with " + why + "; split the rule"});
  }

  // Empty for a policy of the whole cluster.
  const std::string ns_;
  const std::vector<Object>& objects_;
  Cluster& cluster_;
  // The API server stores policies that the agent then rejects.
  Truth accepted_;
};

bool ReadCiliumPolicy(const Object& object, const std::vector<Object>& objects, Cluster& cluster) {
  if (object.kind != "CiliumNetworkPolicy" && object.kind != "CiliumClusterwideNetworkPolicy") {
    return false;
  }
  object.body.Expect({"apiVersion", "kind", "metadata", "spec", "specs", "status", "description"});
  SpecReader reader(object, objects, cluster);
  if (object.body["spec"]) reader.Read(object.body["spec"]);
  for (const Field& spec : object.body["specs"].Items()) reader.Read(spec);
  return true;
}

}  // namespace
}  // namespace k8s

Imported ImportCilium(const FenceQuery& query) {
  return k8s::FenceOf(k8s::ReadCluster(query, k8s::ReadCiliumPolicy), query);
}

}  // namespace evpack::importers
