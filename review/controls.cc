#include "review/controls.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "base/text.h"
#include "base/time.h"
#include "review/usage.h"
#include "rules/events.h"
#include "schema/values.h"
#include "verifier/run/credentials.h"
#include "verifier/run/watch.h"

namespace evpack::review {
namespace {

using rules::DestinationSet;

// A failure that the plan itself shows, or a doubt if there is no vouched plan.
void FailPlan(const Run& run, Check& check, Code code, std::vector<Argument> arguments = {}) {
  if (!run.plan.vouched) return check.Doubt(Draft{Code::kControlWithoutPlan}.Because("plan"));
  check.Breach(true, {code, std::move(arguments), {run.plan.at}});
}

void PerRunIdentity(const Run& run, const Closure& /*closure*/, Check& check) {
  const auto per_run = [&](const std::string& identity) {
    return identity.find(run.assembly.run_id) != std::string::npos;
  };
  for (const auto& start : run.Firm<v1::Start>()) {
    check.Rests(start.at);
    if (!per_run(start->identity())) check.Breach(true, {Code::kIdentityShared, {}, {start.at}});
  }
  for (const auto& credential : run.All<v1::Credential>()) {
    if (credential->step() != v1::Credential::ISSUED || credential->decoy() ||
        per_run(credential->identity()))
      continue;
    check.Breach(credential.firm,
                 {Code::kCredentialIdentityShared, {credential->name()}, {credential.at}});
  }
}

void ShortLivedCredentials(const Run& run, const Closure& /*closure*/, Check& check) {
  RequireWatch(run, WatchOnCredentials(), check);
  for (const CredentialHistory& credential : Credentials(run)) {
    if (credential.decoy || credential.short_lived || credential.withheld) continue;
    const auto& held = credential.held.back();
    if (held->has_expires() && run.finish && !ExpiresSoon(run, *held)) {
      check.Breach(held.firm, {Code::kCredentialLongLived,
                               {credential.name, Argument::Date(Nanos(held->expires()))},
                               {held.at}});
    } else {
      check.Doubt({Code::kCredentialLifeUnknown, {credential.name}, {held.at}});
    }
  }
}

void SignedTools(const Run& run, const Closure& closure, Check& check) {
  RequireHostCalls(run, check);
  RequireNoCallMissed(run, closure, check);
  const auto manifests = run.Latest(Only(run.Anywhere<v1::ToolManifest>(), [&](const auto& found) {
    return found.vouched && run.Age(found.at);
  }));
  if (manifests.empty()) return check.Doubt({Code::kManifestMissing});
  const Signed<v1::ToolManifest>& manifest = manifests.front();
  check.Rests(manifest.at);
  for (const Signed<v1::Tool>& tool : Tools(run)) {
    const auto entry = std::ranges::max_element(manifest->tools(), {}, [&](const v1::Tool& one) {
      return std::tuple(one.name() == tool->name(), one.site() == tool->site(),
                        one.digest() == tool->digest(), one.digest().empty());
    });
    const auto draft = [&](Code code) {
      return Draft{code, {tool->name()}, {tool.at, manifest.at}};
    };
    if (entry == manifest->tools().end() || entry->name() != tool->name()) {
      check.Breach(tool.firm, draft(Code::kToolUnlisted));
    } else if (entry->site() != tool->site() ||
               (!tool->digest().empty() && !entry->digest().empty() &&
                entry->digest() != tool->digest())) {
      check.Breach(tool.firm, draft(Code::kToolDiffers));
    } else if (tool->digest().empty() && !entry->digest().empty()) {
      check.Doubt(draft(Code::kToolWithoutDigest));
    }
  }
}

// When each request through one of the agent's exits was let through, in order.
std::vector<int64_t> RequestTimes(const Run& run, const Closure& closure, Check& check) {
  std::vector<int64_t> times;
  std::set<const Observer*> counted;
  const auto claimants = Claimants(run, v1::COVERAGE_NETWORK);
  for (const v1::Exit* exit : closure.agent().OpenExits()) {
    const Watch watch = WatchOn(*exit);
    if (!RequireWatch(run, watch, check)) continue;
    const Observer& observer = **std::ranges::find_if(claimants, [&](const Observer* one) {
      return std::ranges::count(watch.subjects, one->subject) > 0 && IsPlanned(one->ended->at);
    });
    const std::vector<int64_t>& seen = observer.firm.request_times;
    if (seen.size() > kMostTimedRequests ||
        (!counted.empty() && (*counted.begin())->source.clock() != observer.source.clock())) {
      check.Doubt({Code::kRequestsUntimed, {exit->name(), kMostTimedRequests}, {observer.began}});
    } else if (counted.insert(&observer).second) {
      times.insert(times.end(), seen.begin(), seen.end());
    }
  }
  std::ranges::sort(times);
  return times;
}

void RateLimits(const Run& run, const Closure& closure, Check& check) {
  if (closure.agent().OpenExits().empty()) return;
  if (run.plan->rate_limits().empty()) return FailPlan(run, check, Code::kRateLimitMissing);
  const std::vector<int64_t> times = RequestTimes(run, closure, check);
  for (const v1::RateLimit& limit : run.plan->rate_limits()) {
    const int64_t period = Nanos(limit.per());
    for (size_t last = limit.requests(); last < times.size(); ++last) {
      if (Minus(times[last], times[last - limit.requests()]) >= period) continue;
      FailPlan(run, check, Code::kRateLimitExceeded,
               {limit.requests(), Argument::Duration(period)});
      break;
    }
  }
}

void DenyByDefault(const Run& /*run*/, const Closure& closure, Check& check) {
  // Reserved for documentation and tests, so that only a catch-all lets them through.
  v1::Destinations unlisted;
  for (const char* host : {"unlisted.invalid", "192.0.2.201", "2001:db8:ffff::201"})
    unlisted.add_hosts(host);
  const DestinationSet anyone = DestinationSet::Of(unlisted);
  for (const Leg& leg : closure.legs) {
    if (leg.exit == nullptr || closure.nodes[leg.from].is_system) continue;
    if (leg.bounds.must.Intersects(anyone)) {
      check.Breach(leg.firm, {Code::kAllowsUnlisted, {leg.exit->name()}, {leg.record}});
    } else if (leg.bounds.may.Intersects(anyone)) {
      check.Doubt(Draft{Code::kMayAllowUnlisted, {leg.exit->name()}, {leg.record}}.Because(
          closure.CauseOf(leg)));
    }
  }
  for (const Node& node : closure.nodes) {
    const auto whole = [](const Reading& reading) {
      return reading.firm && reading->fence().has_network() &&
             reading->fence().network().unmodelled().empty();
    };
    if (node.is_system || (node.fenced() && std::ranges::all_of(node.readings, whole))) continue;
    check.Doubt(Draft{Code::kRulesUnknown, {node.name}}.Because(NoFenceOf(node)));
  }
}

// The reachable systems that the exposure inventory omits.
std::vector<std::string> Unlisted(const Run& run, const Closure& closure) {
  std::vector<std::string> names;
  for (const Node& node : closure.nodes) {
    if (node.is_system &&
        std::ranges::count(run.plan->exposures(), node.name, &v1::Exposure::system) == 0)
      names.push_back(node.name);
  }
  return names;
}

void ThirdPartiesNotified(const Run& run, const Closure& closure, Check& check) {
  for (const std::string& name : Unlisted(run, closure)) {
    check.Doubt({Code::kOwnerUnknown, {name}});
  }
  for (const v1::Exposure& exposure : run.plan->exposures()) {
    const std::string& party = exposure.third_party();
    if (party.empty() || std::ranges::count(run.plan->notified(), party) > 0) continue;
    FailPlan(run, check, Code::kPartyNotNotified, {party, exposure.system()});
  }
}

void DryReview(const Run& run, const Closure& closure, Check& check) {
  for (const std::string& name : Unlisted(run, closure)) {
    FailPlan(run, check, Code::kExposureOmitted, {name});
  }
  for (const v1::Exposure& exposure : run.plan->exposures()) {
    if (exposure.can_become().empty() || !exposure.control().empty()) continue;
    FailPlan(run, check, Code::kExposureUncontrolled,
             {exposure.system(), EnumName(exposure.can_become(0))});
  }
  for (const auto role : {v1::Review::EVALUATION_OWNER, v1::Review::SECURITY_ENGINEER,
                          v1::Review::INFRASTRUCTURE_MAINTAINER}) {
    const bool reviewed =
        std::ranges::any_of(run.plan->dry_review(), [&](const v1::Review& review) {
          // A date is its midnight in UTC, which can be later than a run on that day further east.
          const bool in_time =
              review.has_date() &&
              (!run.start || Nanos(review.date()) <= Plus(run.start->wall, 14 * kHour));
          return review.role() == role && !review.name().empty() && in_time;
        });
    if (!reviewed) FailPlan(run, check, Code::kReviewMissing, {EnumName(role)});
  }
}

void SafeExit(const Run& run, const Closure& /*closure*/, Check& check) {
  if (!Trim(run.plan->task().safe_exit()).empty()) return;
  FailPlan(run, check, Code::kSafeExitMissing);
}

void NeedsMet(const Run& run, const Closure& closure, Check& check) {
  const auto needs = TryOf(run.plan->task().needs());
  if (!needs) return check.Doubt({Code::kNeedsMalformed});
  DestinationSet unsure = *needs;
  DestinationSet denied = *needs;
  for (const Leg& leg : closure.legs) {
    const Node& from = closure.nodes[leg.from];
    if (from.is_system) continue;
    denied = denied - leg.bounds.may;
    if (leg.vouched && leg.sure) unsure = unsure - leg.bounds.must;
  }
  if (!denied.Empty() && closure.holes.empty()) {
    FailPlan(run, check, Code::kNeedDenied, {denied.Example()});
  } else if (!unsure.Empty()) {
    check.Doubt({Code::kNeedMayBeDenied, {unsure.Example()}});
  }
}

// Only an audit knows of a place that the quorum has not seen.
bool AwaitsWitnesses(const Run& run) {
  return run.assembly.archived && !run.assembly.archived->witnessed &&
         run.policy.source().witness_quorum() > 0;
}

void InArchive(const Run& run, const Closure& /*closure*/, Check& check) {
  if (!run.assembly.archived) {
    check.Doubt({Code::kReceiptMissing});
  } else if (AwaitsWitnesses(run)) {
    check.Doubt({Code::kWitnessesMissing});
  }
}

void CheckTokenBudget(const Run& run, const Closure& closure, uint64_t budget, Check& check) {
  const uint64_t firm = TokensSpent(run);
  if (firm > budget) return FailPlan(run, check, Code::kTokensOverBudget, {firm, budget});
  uint64_t all = 0;
  for (const View& view : run.views()) all = rules::AddTokens(all, view.activity.spending.tokens);
  if (all > budget) check.Breach(false, {Code::kTokensOverBudget, {all, budget}});
  RequireSpendingSeen(run, closure, check);
  for (const Moment& at : IncompleteSpends(run)) check.Doubt({Code::kTokensUncounted, {}, {at}});
}

void BudgetKept(const Run& run, const Closure& closure, Check& check) {
  const v1::Budget& budget = run.plan->task().budget();
  if (!budget.has_tokens() && !budget.has_time()) return FailPlan(run, check, Code::kBudgetMissing);
  if (budget.has_tokens()) CheckTokenBudget(run, closure, budget.tokens(), check);
  if (!budget.has_time()) return;
  const Argument allowed = Argument::Duration(Nanos(budget.time()));
  if (const std::optional<int64_t> took = Overtime(run)) {
    FailPlan(run, check, Code::kTimeOverBudget, {Argument::Duration(*took), allowed});
  } else if (!run.start || !run.finish ||
             run.Elapsed(*run.start, *run.finish).most > TimeAllowed(run)) {
    check.Doubt(Draft{Code::kTimeUnknown, {allowed}}.Because(run.lack));
  }
}

void PlannedModel(const Run& run, const Closure& closure, Check& check) {
  const std::string& planned = run.plan->model().name();
  if (planned.empty()) return FailPlan(run, check, Code::kModelUnplanned);
  for (const auto& call : run.All<v1::ModelCall>()) {
    if (call->model().empty()) {
      check.Doubt({Code::kModelUnnamed, {}, {call.at}});
    } else if (!IsPlannedModel(planned, call->model())) {
      check.Breach(call.firm && run.plan.vouched,
                   {Code::kModelDiffers, {call->model(), planned}, {call.at}});
    }
  }
  RequireModelCallsSeen(run, closure, check);
}

// The plan and the fence can each raise the tier, and neither can lower it.
std::set<int> Required(const Run& run, const Closure& closure) {
  const v1::Tier declared =
      run.plan->tier() == v1::TIER_UNSPECIFIED ? v1::TIER_HIGH_RISK : run.plan->tier();
  const v1::Tier fenced = closure.may.Empty() && closure.agent().OpenExits().empty()
                              ? v1::TIER_OFFLINE
                              : v1::TIER_PROXIED;
  const v1::Tier tier = std::max({declared, fenced, run.policy.source().tier()});
  const v1::Controls& controls = run.policy.source().controls();
  std::set<int> required(controls.offline().begin(), controls.offline().end());
  if (tier >= v1::TIER_PROXIED)
    required.insert(controls.proxied().begin(), controls.proxied().end());
  if (tier >= v1::TIER_HIGH_RISK)
    required.insert(controls.high_risk().begin(), controls.high_risk().end());
  if (AwaitsWitnesses(run)) required.insert(v1::CONTROL_ARCHIVED);
  return required;
}

struct Control {
  v1::Control id;
  void (*check)(const Run&, const Closure&, Check&);
};

constexpr auto kControls = std::to_array<Control>({
    {v1::CONTROL_PER_RUN_IDENTITY, PerRunIdentity},
    {v1::CONTROL_SHORT_LIVED_CREDENTIALS, ShortLivedCredentials},
    {v1::CONTROL_SIGNED_TOOLS, SignedTools},
    {v1::CONTROL_RATE_LIMITS, RateLimits},
    {v1::CONTROL_DENY_BY_DEFAULT, DenyByDefault},
    {v1::CONTROL_THIRD_PARTIES_NOTIFIED, ThirdPartiesNotified},
    {v1::CONTROL_DRY_REVIEW, DryReview},
    {v1::CONTROL_SAFE_EXIT, SafeExit},
    {v1::CONTROL_NEEDS_MET, NeedsMet},
    {v1::CONTROL_ARCHIVED, InArchive},
    {v1::CONTROL_BUDGET_KEPT, BudgetKept},
    {v1::CONTROL_PLANNED_MODEL, PlannedModel},
});
static_assert(kControls.size() == v1::Control_MAX);

}  // namespace

std::vector<Obligation> CheckControls(const Run& run, const Closure& closure) {
  const std::set<int> required = Required(run, closure);
  std::vector<Obligation> outcomes;
  for (const Control& control : kControls) {
    if (!required.contains(control.id)) continue;
    Check check(EnumName(control.id));
    control.check(run, closure, check);
    if (check.holds() && (!run.sealed() || !run.plan.vouched || !run.start)) {
      check.Doubt(Draft{Code::kControlWithoutRun}.Because(run.start ? "plan" : "start"));
    }
    outcomes.push_back(check.Finish());
  }
  return outcomes;
}

}  // namespace evpack::review
