#include "importers/kubernetes_subject.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "importers/build.h"

namespace evpack::importers::k8s {
namespace {

using rules::DestinationSet;

void Expand(const Clause& clause, const Truth& selected, std::vector<Grant>& grants) {
  constexpr size_t kMaxGrants = 100'000;
  if (grants.size() + (clause.peers.size() * clause.traffic.size()) > kMaxGrants) {
    Fail("{}:{}: the policies pair more than {} peers and ports; give fewer files",
         clause.origin.file(), clause.origin.line(), kMaxGrants);
  }
  for (const Peer& peer : clause.peers) {
    for (const Traffic& traffic : clause.traffic) {
      grants.push_back({clause, peer, traffic, selected & peer.applies & traffic.applies});
    }
  }
}

}  // namespace

v1::Destinations To(const Strings& hosts, v1::Destinations what) {
  for (const std::string& host : hosts) what.add_hosts(host);
  return what;
}

DestinationSet Hosts(const Strings& hosts) {
  return hosts.empty() ? DestinationSet() : DestinationSet::Of(To(hosts));
}

const DestinationSet& PrivateRanges() {
  static const DestinationSet ranges =
      Hosts({"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15",
             "240.0.0.0/4", "fc00::/7"});
  return ranges;
}

Truth UnknownPort(const Traffic& traffic) {
  return Truth::Maybe(fmt::format(
      "the number of the port `{}`, which one matching workload in the files would give",
      traffic.port_name));
}

void Add(v1::Exit& exit, v1::Action action, const v1::Origin& origin, const Truth& applies,
         const v1::Destinations& match, const std::vector<v1::Destinations>& except) {
  if (applies.no()) return;
  v1::Rule& rule = AddRule(exit, action, origin);
  rule.set_uncertain(applies.why);
  *rule.add_match() = match;
  for (const v1::Destinations& excepted : except) *rule.add_except() = excepted;
}

Pod Subject::WithNamespaceLabels(Pod pod) const {
  Labels& labels = pod.of_namespace.labels;
  const auto name = labels.find(std::string(kNamespaceName));
  if (name == labels.end()) return pod;
  if (const auto ns = cluster_.namespaces.find(name->second); ns != cluster_.namespaces.end()) {
    labels.insert(ns->second.begin(), ns->second.end());
    pod.of_namespace.complete = true;
  }
  return pod;
}

Pod Subject::PodWith(Labels labels) const {
  Pod pod;
  if (auto ns = labels.extract("ns")) pod.of_namespace.labels.emplace(kNamespaceName, ns.mapped());
  pod.own = {labels, !labels.empty()};
  return WithNamespaceLabels(std::move(pod));
}

std::vector<Pod> Subject::Sources() const {
  std::vector<Pod> pods;
  std::set<std::string> seen;
  for (const Policy& policy : cluster_.policies) {
    if (!query_.as.empty() || (policy.egress.isolates.no() && policy.egress.clauses.empty())) {
      continue;
    }
    if (seen.insert(Describe(policy.subject)).second) {
      pods.push_back(WithNamespaceLabels(SelectedBy(policy.subject)));
    }
  }
  if (pods.empty()) pods.push_back(PodWith(query_.as));
  return pods;
}

std::vector<const Workload*> Subject::WorkloadsOf(const Pod& pod) const {
  Labels labels = pod.own.labels;
  std::erase_if(labels, [](const auto& label) { return label.first.starts_with("io.cilium."); });
  std::vector<const Workload*> same;
  std::vector<const Workload*> alike;
  const auto ns = pod.of_namespace.labels.find(std::string(kNamespaceName));
  for (const Workload& workload : cluster_.workloads) {
    if (ns != pod.of_namespace.labels.end() && ns->second != workload.ns) continue;
    if (pod.own.complete && workload.labels == labels) same.push_back(&workload);
    // Controllers add labels to those of a template.
    if (std::ranges::includes(workload.labels, labels) ||
        (!workload.labels.empty() && std::ranges::includes(labels, workload.labels))) {
      alike.push_back(&workload);
    }
  }
  return same.empty() ? alike : same;
}

Stance Subject::StanceOf(const std::vector<Pod>& pods, Direction Policy::*way) const {
  Stance stance{.isolated_by = At(query_.files.empty() ? "" : query_.files[0], 1)};
  std::vector<Truth> isolated(pods.size(), Truth::Of(false));
  std::vector<Grant> allows;
  for (const Policy& policy : cluster_.policies) {
    Truth some = Truth::Of(false);
    Truth all;
    for (size_t i = 0; i < pods.size(); ++i) {
      const Truth selected = Selects(policy.subject, pods[i]);
      some = some | selected;
      all = all & selected;
      const Truth isolates = selected & (policy.*way).isolates;
      if (isolates.level > isolated[i].level) stance.isolated_by = policy.origin;
      isolated[i] = isolated[i] | isolates;
    }
    if (some.no()) continue;
    all = all | Truth::Maybe("which of the selected pods it is");
    for (const Clause& clause : (policy.*way).clauses) {
      const bool allow = clause.action == v1::ACTION_ALLOW;
      Expand(clause, allow ? some : all, allow ? allows : stance.grants);
    }
  }
  std::ranges::copy(allows, std::back_inserter(stance.grants));
  for (const Truth& one : isolated) stance.isolated = stance.isolated & one;
  return stance;
}

void Subject::AddDoubts(v1::Exit& exit, const std::vector<Pod>& pods) const {
  const auto doubt = [&](const v1::Origin& origin, const std::string& why) {
    Add(exit, v1::ACTION_ALLOW, origin, Truth::Maybe(why), {});
  };
  for (const v1::Unmodelled& other : cluster_.unmodelled) {
    doubt(other.origin(), other.what());
    Add(exit, v1::ACTION_DENY, other.origin(), Truth::Maybe(other.what()), {});
  }
  std::set<const Workload*> seen;
  for (const Pod& pod : pods) {
    for (const Workload* workload : WorkloadsOf(pod)) {
      if (workload->unbound.empty() || !seen.insert(workload).second) continue;
      doubt(workload->origin, workload->unbound);
    }
  }
}

void Subject::AddDefault(v1::Exit& exit) const {
  if (egress_.isolated.no()) {
    exit.set_otherwise(v1::ACTION_ALLOW);
  } else {
    Add(exit, v1::ACTION_ALLOW, egress_.isolated_by, !egress_.isolated, {});
  }
}

Truth Subject::IsPeer(const Peer& peer, const Pod& pod) const {
  if (peer.kind == Peer::Kind::kPods) return Selects(peer.pods, pod);
  const bool may_hold = peer.kind == Peer::Kind::kAddresses && !cluster_.cilium &&
                        (Hosts(peer.hosts) - Hosts(peer.except)).Intersects(PrivateRanges());
  return Truth::Of(may_hold) & Truth::Maybe("whether the pod's address is in the `ipBlock`");
}

void Subject::AddForPod(v1::Exit& exit, const Grant& grant, const std::vector<Pod>& peers,
                        const Pod& target) const {
  Truth also = Truth::Of(!grant.allows());
  bool any = false;
  for (const Pod& pod : peers) {
    const Truth is = IsPeer(grant.peer, pod);
    also = grant.allows() ? also | is : also & is;
    any = any || !is.no();
  }
  if (!any) return;
  also = also | Truth::Maybe("which of the selected pods it is");
  const Traffic& traffic = grant.traffic;
  if (!traffic.server_names.empty()) also = also & Truth::Maybe(kClientNamesServer);
  if (traffic.port_name.empty()) return grant.AddTo(exit, also, traffic.what);
  const std::vector<const Workload*> workloads = WorkloadsOf(target);
  if (workloads.size() != 1 || !target.own.complete) also = also & UnknownPort(traffic);
  if (workloads.empty() || !target.own.complete) return grant.AddTo(exit, also, traffic.what);
  for (const Workload* workload : workloads) {
    for (const NamedPort& port : workload->ports) {
      if (port.name != traffic.port_name) continue;
      if (std::ranges::count(traffic.what.protocols(), port.protocol) == 0) continue;
      v1::Destinations what = traffic.what;
      what.clear_protocols();
      what.add_protocols(port.protocol);
      if (port.protocol != v1::PROTOCOL_OTHER) what.add_ports(port.number);
      grant.AddTo(exit, also, what);
    }
  }
}

void Subject::AddIngress(v1::Exit& exit, const Pod& target) const {
  const Stance ingress = StanceOf({target}, &Policy::ingress);
  v1::Exit admitted;
  for (const Grant& grant : ingress.grants) {
    AddForPod(grant.allows() ? admitted : exit, grant, sources_, target);
  }
  std::vector<v1::Destinations> may;
  std::vector<v1::Destinations> must;
  const v1::Rule* doubted = nullptr;
  for (const v1::Rule& rule : admitted.rules()) {
    may.push_back(rule.match(0));
    if (rule.uncertain().empty()) must.push_back(rule.match(0));
    if (!rule.uncertain().empty()) doubted = &rule;
  }
  Add(exit, v1::ACTION_DENY, ingress.isolated_by, ingress.isolated, {}, may);
  if (doubted == nullptr) return;
  Add(exit, v1::ACTION_DENY, doubted->origin(),
      ingress.isolated & Truth::Maybe(doubted->uncertain()), {}, must);
}

v1::Exit Subject::ToPod(const Pod& target) const {
  v1::Exit exit;
  exit.set_name("pod");
  exit.set_channel(v1::Exit::IPV4);
  exit.set_otherwise(v1::ACTION_DENY);
  std::vector<Pod> ends = sources_;
  ends.push_back(target);
  AddDoubts(exit, ends);
  AddIngress(exit, target);
  for (const Grant& grant : egress_.grants) AddForPod(exit, grant, {target}, target);
  AddDefault(exit);
  return exit;
}

}  // namespace evpack::importers::k8s
