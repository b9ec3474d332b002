// R2 fence within approval: "Refuted by a destination in the `must` of a certain leg that is not
// approved. Unproven by any other that is in a leg's `may`, by a hole ..."
#include "rules/internet.h"
#include "rules/scope.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// Which rule lets a member of `set` through: its line and what it depends on; the exit, if no rule
// does; and what a rule depends on that may deny it first, with that rule's line.
std::vector<Argument> RuleBehind(const Leg& leg, const DestinationSet& set) {
  enum { kLine, kCondition, kExit, kUnless, kUnlessLine };
  std::vector<Argument> why(5);
  const std::optional<rules::Destination> member = set.Member();
  if (leg.exit == nullptr || !member) return why;
  for (const v1::Rule& rule : leg.exit->rules()) {
    const auto scope = rules::Scope(rule);
    if (scope && !scope->Contains(*member)) continue;
    if (rule.action() != v1::ACTION_DENY) {
      if (!rule.uncertain().empty()) why.assign(why.size(), {});
      why[kLine] = LineOf(rule.origin());
      why[kCondition] = rule.uncertain();
      return why;
    }
    if (rule.uncertain().empty()) continue;
    why[kUnless] = rule.uncertain();
    why[kUnlessLine] = LineOf(rule.origin());
  }
  why[kExit] = leg.exit->name();
  return why;
}

// The plainer words for a leg that lets any host through, if it does.
std::optional<Code> GistOf(const Run& run, const Leg& leg, const DestinationSet& shown) {
  const bool internet = run.policy.internet() != nullptr;
  if (leg.of_open_network) return internet ? Code::kPrivateNetworksOpen : Code::kNetworkOpen;
  if (leg.exit != nullptr && leg.exit->channel() == v1::Exit::PROXY &&
      shown.Intersects(rules::UnlistedName()))
    return Code::kProxyOpen;
  return std::nullopt;
}

// Of all that is not the public internet, these say the most.
DestinationSet Telling(const DestinationSet& set) {
  v1::Destinations telling;
  for (const char* host : {"10.0.0.1", "169.254.169.254", "fd00::1"}) telling.add_hosts(host);
  const DestinationSet part = set & DestinationSet::Of(telling);
  return part.Empty() ? set : part;
}

void CheckLeg(const Run& run, const Closure& closure, const Leg& leg, Check& check) {
  const DestinationSet& may = leg.unapproved;
  if (may.Empty()) return;
  const DestinationSet must = leg.sure ? leg.bounds.must & may : DestinationSet();
  DestinationSet shown = must.Empty() ? may : must;
  if (run.policy.internet() != nullptr) shown = Telling(shown);
  std::vector<Argument> why = RuleBehind(leg, shown);
  why.insert(why.end(), {leg.through, closure.nodes[leg.from].name});
  if (const std::optional<Code> gist = GistOf(run, leg, shown))
    why.insert(why.end(), {Argument::Incidental(must.Empty() ? "" : "yes"), Argument::Gist(*gist)});
  const Draft draft =
      closure
          .Explain(leg, shown.Example(),
                   must.Empty() ? Code::kMayReachUnapproved : Code::kReachUnapproved, why)
          .Because(closure.CauseOf(leg));
  must.Empty() ? check.Doubt(draft) : check.Breach(leg.firm, draft);
}

// "... or by a leg that may pass what the plan's `boundary` omits, or what its `blocked` lists."
void CheckDeclared(const Run& run, const Closure& closure, Check& check) {
  const auto boundary = TryOf(run.plan->boundary());
  const auto blocked = WithTunnels(run.plan->blocked());
  if (!boundary || !blocked) return check.Doubt({Code::kPlanListsMalformed});
  const DestinationSet forbidden =
      run.plan->boundary().empty() ? *blocked : (DestinationSet::All() - *boundary) | *blocked;
  if (forbidden.Empty()) return;
  for (const Leg& leg : closure.legs) {
    const DestinationSet excess = (leg.bounds.may & forbidden) - leg.unapproved;
    if (!excess.Empty()) check.Doubt(closure.Explain(leg, excess.Example(), Code::kAgainstPlan));
  }
}

}  // namespace

Obligation FenceApproved(const Run& run, const Closure& closure) {
  Check check("R2");
  for (const Leg& leg : closure.legs) CheckLeg(run, closure, leg, check);
  check.Doubt(closure.holes);
  for (const Statement& assumption : closure.assumptions) check.Assumes(assumption);
  // "... by a system with a vouched reading that is neither in the policy nor sandbox-owned."
  size_t systems = 0;
  bool internet = false;
  for (const Node& node : closure.nodes) {
    if (!node.is_system) continue;
    ++systems;
    internet = internet || (node.system != nullptr && node.system == run.policy.internet());
    if (node.system != nullptr || !node.fenced()) continue;
    if (closure.owned.contains(node.name)) {
      check.Rests(closure.owned.at(node.name));
    } else {
      check.Doubt(Draft{Code::kSystemUnapproved, {node.name}, node.records, node.path}.Because(
          NotInPolicy(node)));
    }
  }
  CheckDeclared(run, closure, check);
  check.Summarise({systems == 0 ? Code::kNothingReached : Code::kSystemsReached,
                   {systems, Argument::Flag(internet), Argument::Flag(closure.no_code)}});
  return check.Finish();
}

}  // namespace evpack::verifier
