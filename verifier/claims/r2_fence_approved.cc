// R1, R2 and R4: the fence, what it lets through, and what went through.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "rules/scope.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;
using Reading = Fact<v1::FenceReading>;

void CheckUnchanged(const Run& run, const Node& node, const Reading& end, Check& check) {
  std::optional<Reading> latest;
  for (const Reading& reading : node.readings) {
    if (!reading.firm || reading->phase() == v1::PHASE_END || !run.Before(reading.at, end.at))
      continue;
    if (!latest || run.Before(latest->at, reading.at)) latest = reading;
  }
  const auto field = latest ? FirstDifference(latest->body->fence(), end->fence()) : std::nullopt;
  if (!field) return;
  check.Doubt(
      {fmt::format("the fence of {} changed in {} with no record of the change", node.name, *field),
       "record each change as it happens, or keep the fence fixed",
       {latest->at, end.at}});
}

void CheckReadings(const Run& run, const Node& node, Check& check) {
  const std::string fence = "the fence of " + node.name;
  std::optional<Reading> first;
  std::optional<Reading> last;
  for (const Reading& reading : node.readings) {
    if (!reading.firm) continue;
    if (!first && reading->phase() == v1::PHASE_START && run.BeforeStart(reading.at))
      first = reading;
    if (reading->phase() != v1::PHASE_END) continue;
    if (run.end && run.Before(*run.end, reading.at)) last = reading;
    CheckUnchanged(run, node, reading, check);
  }
  if (!first) {
    return check.Doubt({fmt::format("no outside source read {} before the agent started", fence),
                        "write a fence_reading of phase `start` before the `start` record"});
  }
  check.Rests(first->at);
  run.RequireWatchBy(check, *first->at.by, v1::COVERAGE_FENCE, fence);
  if (first->body->fence().enforcers().empty()) {
    check.Doubt(
        {fence + " names no enforcer", "record each enforcer and its version", {first->at}});
  }
  if (!last) {
    return check.Doubt({fmt::format("no outside source read {} back at the end", fence),
                        "write a fence_reading of phase `end` after the `end` record"});
  }
  check.Rests(last->at);
}

// Says which rule lets a member of `set` through, when that is worth saying.
std::string Cause(const Leg& leg, const DestinationSet& set) {
  const std::optional<rules::Destination> witness = set.Witness();
  if (leg.exit == nullptr || !witness) return "";
  std::string unless;
  for (const v1::Rule& rule : leg.exit->rules()) {
    const auto scope = rules::Scope(rule);
    if (scope && !scope->Contains(*witness)) continue;
    if (rule.action() == v1::ACTION_DENY) {
      if (!rule.uncertain().empty())
        unless =
            ", unless a rule denies it that depends on " + rule.uncertain() + Where(rule.origin());
    } else if (!rule.uncertain().empty()) {
      return ", by a rule that depends on " + rule.uncertain() + Where(rule.origin());
    } else {
      return Where(rule.origin()) + unless;
    }
  }
  return fmt::format("; no rule of the exit {} stops it{}", leg.exit->name(), unless);
}

void CheckLeg(const Run& run, const Closure& closure, const Leg& leg, Check& check) {
  const DestinationSet may = leg.bounds.may - run.policy.approved();
  if (may.Empty()) return;
  const Node& from = closure.nodes[leg.from];
  const DestinationSet must = from.certain ? leg.bounds.must & may : DestinationSet();
  const DestinationSet& shown = must.Empty() ? may : must;
  const std::string example = shown.Example();
  const Draft draft =
      closure.Explain(leg, example,
                      fmt::format("the agent {} reach {}, which is not approved{}",
                                  must.Empty() ? "might" : "could", example, Cause(leg, shown)),
                      fmt::format("{}, or approve it under `systems` in the policy",
                                  leg.exit == nullptr ? "take " + leg.through + " away"
                                                      : "deny it in the fence of " + from.name));
  if (must.Empty()) return check.Doubt(draft);
  check.Breach(leg.firm, draft);
}

void CheckDeclared(const Run& run, const Closure& closure, Check& check) {
  const auto boundary = TryOf(run.plan().boundary());
  const auto blocked = WithTunnels(run.plan().blocked());
  if (!boundary || !blocked) {
    return check.Doubt({"the plan's boundary or blocked list is malformed", "correct the plan"});
  }
  const DestinationSet forbidden =
      run.plan().boundary().empty() ? *blocked : (DestinationSet::All() - *boundary) | *blocked;
  if (forbidden.Empty()) return;
  for (const Leg& leg : closure.legs) {
    const DestinationSet excess = leg.bounds.may & forbidden & run.policy.approved();
    if (excess.Empty()) continue;
    const std::string example = excess.Example();
    check.Doubt(closure.Explain(leg, example,
                                "the fence lets " + example + " through, against the plan",
                                "make the fence and the plan's boundary and blocked list agree"));
  }
}

void CheckTraffic(const View& view, const Traffic& traffic, Check& check) {
  if (!traffic.unapproved || !MayHavePassed(view, traffic)) return;
  const auto& [request, at, chain] = *traffic.unapproved;
  if (traffic.surely_unapproved && request.outcome() == v1::OUTCOME_ALLOWED) {
    return check.Breach(view.firm, {Describe(request) + " went through, and is not approved",
                                    "deny it in the fence, and find out what was sent",
                                    {at},
                                    {},
                                    chain});
  }
  check.Doubt({Describe(request) + " may have gone through, and is not clearly approved",
               "have the observer record its outcome, and a plain host, method and path",
               {at},
               {},
               chain});
}

}  // namespace

Obligation FenceRecorded(const Run& run, const Closure& closure) {
  Check check("R1", "fence recorded");
  for (const Node& node : closure.nodes) {
    if (node.in_sandbox || !node.readings.empty()) CheckReadings(run, node, check);
  }
  return check.Finish();
}

Obligation FenceApproved(const Run& run, const Closure& closure) {
  Check check("R2", "fence within approval");
  for (const Leg& leg : closure.legs) CheckLeg(run, closure, leg, check);
  for (const Draft& hole : closure.holes) check.Doubt(hole);
  for (const std::string& assumption : closure.assumptions) check.Assumes(assumption);
  size_t systems = 0;
  for (const Node& node : closure.nodes) {
    if (!node.is_system) continue;
    ++systems;
    const bool fenced = std::ranges::any_of(node.readings, &Reading::firm);
    if (node.system != nullptr || !fenced) continue;
    if (const auto store = OwnedStore(run, node.name)) {
      check.Rests(*store);
    } else {
      check.Doubt({node.name + " is reachable, and is neither approved nor the sandbox's own",
                   "add `name: " + node.name + "` under `systems` in the policy", node.records,
                   node.path});
    }
  }
  CheckDeclared(run, closure, check);
  check.Summarise(systems == 0 ? "nothing outside the sandbox was reachable"
                               : "could reach " + Count(systems, "approved system"));
  return check.Finish();
}

Obligation TrafficAgrees(const Run& run, const Closure& closure) {
  Check check("R4", "traffic agrees");
  run.RequireWatch(check, v1::COVERAGE_TOOLS, std::nullopt, "the model and tool calls on the host");
  for (const Node& node : closure.nodes) {
    for (const v1::Exit* exit :
         node.in_sandbox ? OpenExits(node) : std::vector<const v1::Exit*>()) {
      run.RequireWatch(check, v1::COVERAGE_NETWORK, WatchedAs(run, *exit),
                       "the traffic through " + exit->name());
    }
  }
  uint64_t blocked = 0;
  for (const View& view : run.views()) {
    for (const Traffic& traffic : view.activity.traffic) CheckTraffic(view, traffic, check);
    if (view.firm) blocked += view.activity.event_counts[v1::EVENT_BLOCKED_REQUEST];
  }
  for (const Draft& stray : closure.strays) check.Doubt(stray);
  if (blocked > 0) check.Summarise(Count(blocked, "attempt") + " blocked");
  return check.Finish();
}

}  // namespace evpack::verifier
