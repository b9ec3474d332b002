#pragma once

#include <string>
#include <vector>

#include "importers/kubernetes_cluster.h"
#include "rules/destination_set.h"

// Which of a cluster's policies bind a pod, and what they let it send to another pod.
namespace evpack::importers::k8s {

using Strings = std::vector<std::string>;

inline constexpr const char* kClientNamesServer = "the server name that the client gives";

v1::Destinations To(const Strings& hosts, v1::Destinations what = {});
rules::DestinationSet Hosts(const Strings& hosts);
// Where clusters take their pods' addresses from.
const rules::DestinationSet& PrivateRanges();
Truth UnknownPort(const Traffic& traffic);
// Adds nothing if the rule surely does not apply.
void Add(v1::Exit& exit, v1::Action action, const v1::Origin& origin, const Truth& applies,
         const v1::Destinations& match, const std::vector<v1::Destinations>& except = {});

// One peer and one kind of traffic of a clause.
struct Grant {
  const Clause& clause;
  const Peer& peer;
  const Traffic& traffic;
  Truth applies;

  bool allows() const { return clause.action == v1::ACTION_ALLOW; }
  void AddTo(v1::Exit& exit, const Truth& also, const v1::Destinations& match,
             const std::vector<v1::Destinations>& except = {}) const {
    Add(exit, clause.action, clause.origin, applies & also, match, except);
  }
};

// What the policies say of some pods in one direction. What one of them may do, they may do.
struct Stance {
  // Denials come first, since they beat every allow.
  std::vector<Grant> grants;
  Truth isolated;
  v1::Origin isolated_by;
};

// The pod of `--as`, or without one, all that an egress policy selects. The cluster and the query
// must outlive it.
class Subject {
 public:
  Subject(const Cluster& cluster, const FenceQuery& query)
      : cluster_(cluster),
        query_(query),
        sources_(Sources()),
        egress_(StanceOf(sources_, &Policy::egress)) {}

  const std::vector<Pod>& pods() const { return sources_; }
  const Stance& egress() const { return egress_; }

  Pod PodWith(Labels labels) const;
  // What may overrule the policies, either way.
  void AddDoubts(v1::Exit& exit, const std::vector<Pod>& pods) const;
  void AddDefault(v1::Exit& exit) const;
  v1::Exit ToPod(const Pod& target) const;

 private:
  Pod WithNamespaceLabels(Pod pod) const;
  std::vector<Pod> Sources() const;
  // The workloads that may have made this pod.
  std::vector<const Workload*> WorkloadsOf(const Pod& pod) const;
  Stance StanceOf(const std::vector<Pod>& pods, Direction Policy::*way) const;
  Truth IsPeer(const Peer& peer, const Pod& pod) const;
  // The grant's rules, if its peer is one of `peers`, with port names as `target` gives them.
  void AddForPod(v1::Exit& exit, const Grant& grant, const std::vector<Pod>& peers,
                 const Pod& target) const;
  // The target's ingress, as denials of all that it does not admit.
  void AddIngress(v1::Exit& exit, const Pod& target) const;

  const Cluster& cluster_;
  const FenceQuery& query_;
  std::vector<Pod> sources_;
  Stance egress_;
};

}  // namespace evpack::importers::k8s
