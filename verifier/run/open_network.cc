#include "verifier/run/open_network.h"

#include <set>

#include "rules/internet.h"
#include "rules/scope.h"

namespace evpack::verifier {
namespace {

// The local names that an exit allows by a rule that is no catch-all.
rules::DestinationSet SingledOut(const v1::Exit& exit) {
  std::vector<rules::DestinationSet> parts;
  for (const v1::Rule& rule : exit.rules()) {
    const auto scope = rule.action() == v1::ACTION_ALLOW ? rules::Scope(rule) : std::nullopt;
    if (scope && !scope->Intersects(rules::UnlistedName()))
      parts.push_back(*scope & rules::LocalNames());
  }
  return rules::DestinationSet::Union(std::move(parts));
}

}  // namespace

rules::DestinationSet Unapproved(const Leg& leg, const Policy& policy) {
  rules::DestinationSet rest = leg.bounds.may - policy.approved();
  const System* internet = policy.internet();
  if (internet == nullptr || !leg.bounds.may.Intersects(internet->at & rules::UnlistedName()))
    return rest;
  // Any name may resolve to a private address, so that none does is assumed of a catch-all anyway.
  return rest -
         (leg.exit == nullptr ? rules::LocalNames() : rules::LocalNames() - SingledOut(*leg.exit));
}

void MarkOpenNetworks(Closure& closure) {
  for (const Node& node : closure.nodes) {
    for (const Reading& reading : node.readings) {
      for (const v1::Exit& exit : reading->fence().network().exits()) {
        if (!exit.via().empty()) closure.filtering.insert(exit.name());
      }
    }
  }
  std::set<size_t> routed;
  for (Leg& leg : closure.legs) {
    if (leg.exit == nullptr || leg.bounds.may.Empty()) continue;
    const v1::Exit::Channel channel = leg.exit->channel();
    if (channel == v1::Exit::PROXY || !leg.bounds.may.Contains(rules::Carries(channel))) {
      closure.filtering.insert(leg.exit->name());
      continue;
    }
    leg.of_open_network = closure.nodes[leg.from].in_sandbox;
    if (channel != v1::Exit::RESOLVER) routed.insert(leg.from);
  }
  for (Leg& leg : closure.legs)
    leg.of_open_network = leg.of_open_network && routed.contains(leg.from);
  if (!routed.empty()) closure.harmless.push_back({Code::kNoControlByNetwork});
}

}  // namespace evpack::verifier
