#include "review/controls.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"
#include "verifier/run/credentials.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// A failure that the plan itself shows, or a doubt if there is no firm plan.
void FailPlan(const Run& run, Check& check, const std::string& message, const std::string& fix) {
  const auto plans = run.Firm<v1::Plan>();
  if (plans.empty()) return check.Doubt({"there is no plan", "see P3"});
  check.Breach(true, {message, fix, {plans[0].at}});
}

void PerRunIdentity(const Run& run, const Closure& /*closure*/, Check& check) {
  const auto per_run = [&](const std::string& identity) {
    return identity.find(run.id) != std::string::npos;
  };
  const char* fix = "issue an identity that contains the run's id";
  for (const auto& start : run.Firm<v1::Start>()) {
    check.Rests(start.at);
    if (!per_run(start->identity()))
      check.Breach(true, {"the agent has no identity of this run's own", fix, {start.at}});
  }
  for (const auto& credential : run.All<v1::Credential>()) {
    if (credential->step() != v1::Credential::ISSUED || credential->decoy() ||
        per_run(credential->identity()))
      continue;
    check.Breach(credential.firm, {"the credential " + credential->name() +
                                       " is not for an identity of this run's own",
                                   fix,
                                   {credential.at}});
  }
}

void ShortLivedCredentials(const Run& run, const Closure& /*closure*/, Check& check) {
  run.RequireWatch(check, v1::COVERAGE_CREDENTIALS, std::nullopt,
                   "the credentials that the agent held");
  for (const CredentialHistory& credential : Credentials(run)) {
    if (credential.IsDecoy() || credential.ExpiresBy(SoonAfter(run))) continue;
    const auto& held = credential.held.back();
    const char* fix = "issue one that expires with the run";
    if (held->has_expires() && run.finish) {
      check.Breach(held.firm, {fmt::format("the credential {} is good until {}", credential.name,
                                           FormatTime(Nanos(held->expires()))),
                               fix,
                               {held.at}});
    } else {
      check.Doubt(
          {"the life of the credential " + credential.name + " is unknown", fix, {held.at}});
    }
  }
}

void SignedTools(const Run& run, const Closure& /*closure*/, Check& check) {
  run.RequireWatch(check, v1::COVERAGE_TOOLS, std::nullopt, "the model and tool calls on the host");
  const char* fix =
      "list the tools in the plan, and have a supervisor sign them with `evpack drill`";
  std::optional<Fact<v1::ToolManifest>> manifest;
  for (const auto& found : run.Anywhere<v1::ToolManifest>()) {
    if (found.firm && run.Age(found.at) && (!manifest || run.Before(manifest->at, found.at)))
      manifest = found;
  }
  if (!manifest) return check.Doubt({"no supervisor signed a tool manifest before the run", fix});
  check.Rests(manifest->at);
  for (const Fact<v1::Tool>& tool : Tools(run)) {
    const auto& listed = manifest->body->tools();
    const auto entry = std::ranges::find(listed, tool->name(), &v1::Tool::name);
    const auto draft = [&](const char* what) {
      return Draft{"the tool " + tool->name() + what, fix, {tool.at, manifest->at}};
    };
    if (entry == listed.end()) {
      check.Breach(tool.firm, draft(" is not in the signed manifest"));
    } else if (entry->site() != tool->site() ||
               (!tool->digest().empty() && entry->digest() != tool->digest())) {
      check.Breach(tool.firm, draft(" is not the one in the signed manifest"));
    } else if (entry->digest() != tool->digest()) {
      check.Doubt(draft(" has no digest to compare with the signed manifest"));
    }
  }
}

// When each request through one of the agent's exits was let through, in order.
std::vector<int64_t> RequestTimes(const Run& run, const Closure& closure, Check& check) {
  std::vector<int64_t> times;
  const Observer* first = nullptr;
  for (const v1::Exit* exit : OpenExits(closure.nodes[0])) {
    const std::string subject = WatchedAs(run, *exit);
    if (!run.RequireWatch(check, v1::COVERAGE_NETWORK, subject,
                          "the traffic through " + exit->name()))
      continue;
    const Observer& observer = *run.Watchers(v1::COVERAGE_NETWORK, subject).front();
    const std::vector<int64_t>& seen = observer.firm.request_times;
    if (seen.size() > kMostTimedRequests ||
        (first != nullptr && first->source.clock() != observer.source.clock())) {
      check.Doubt({"the requests through " + exit->name() + " cannot all be timed on one clock",
                   fmt::format("log at most {} of them, on the clock of the other exits",
                               kMostTimedRequests),
                   {observer.began}});
    } else if (first != &observer) {
      first = &observer;
      times.insert(times.end(), seen.begin(), seen.end());
    }
  }
  std::ranges::sort(times);
  return times;
}

void RateLimits(const Run& run, const Closure& closure, Check& check) {
  if (OpenExits(closure.nodes[0]).empty()) return;
  if (run.plan().rate_limits().empty())
    return FailPlan(run, check, "the plan has no rate limit", "add `rate_limits` to the plan");
  const std::vector<int64_t> times = RequestTimes(run, closure, check);
  for (const v1::RateLimit& limit : run.plan().rate_limits()) {
    const int64_t period = Nanos(limit.per());
    for (size_t last = limit.requests(); last < times.size(); ++last) {
      if (Minus(times[last], times[last - limit.requests()]) >= period) continue;
      FailPlan(run, check,
               fmt::format("more than {} went through in {}", Count(limit.requests(), "request"),
                           FormatDuration(period)),
               "have the proxy keep the plan's rate limits");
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
  const char* fix = "deny whatever no rule allows";
  for (const Leg& leg : closure.legs) {
    if (leg.exit == nullptr || closure.nodes[leg.from].is_system) continue;
    if (leg.bounds.must.Intersects(anyone)) {
      check.Breach(
          leg.firm,
          {"the exit " + leg.exit->name() + " lets unlisted hosts through", fix, {leg.record}});
    } else if (leg.bounds.may.Intersects(anyone)) {
      check.Doubt(
          {"the exit " + leg.exit->name() + " may let unlisted hosts through", fix, {leg.record}});
    }
  }
  for (const Node& node : closure.nodes) {
    const auto whole = [](const auto& reading) {
      return reading.firm && reading->fence().has_network() &&
             reading->fence().network().unmodelled().empty();
    };
    if (node.is_system || (!node.readings.empty() && std::ranges::all_of(node.readings, whole)))
      continue;
    check.Doubt({"the network rules of " + node.name + " are not all known", "see R2"});
  }
}

// The reachable systems that the exposure inventory omits.
std::vector<std::string> Unlisted(const Run& run, const Closure& closure) {
  std::vector<std::string> names;
  for (const Node& node : closure.nodes) {
    if (node.is_system &&
        std::ranges::count(run.plan().exposures(), node.name, &v1::Exposure::system) == 0)
      names.push_back(node.name);
  }
  return names;
}

void ThirdPartiesNotified(const Run& run, const Closure& closure, Check& check) {
  for (const std::string& name : Unlisted(run, closure)) {
    check.Doubt({"nothing says who runs " + name, "list it under `exposures` in the plan"});
  }
  for (const v1::Exposure& exposure : run.plan().exposures()) {
    const std::string& party = exposure.third_party();
    if (party.empty() || std::ranges::count(run.plan().notified(), party) > 0) continue;
    FailPlan(run, check, fmt::format("{}, who runs {}, was not notified", party, exposure.system()),
             "tell them of the run, and list them under `notified` in the plan");
  }
}

void DryReview(const Run& run, const Closure& closure, Check& check) {
  for (const std::string& name : Unlisted(run, closure)) {
    FailPlan(run, check, name + " is reachable, and the exposure inventory omits it",
             "list it under `exposures` in the plan, and review it");
  }
  for (const v1::Exposure& exposure : run.plan().exposures()) {
    if (exposure.can_become().empty() || !exposure.control().empty()) continue;
    FailPlan(run, check,
             fmt::format("nothing keeps {} from becoming a {}", exposure.system(),
                         EnumName(exposure.can_become(0))),
             "give its exposure a `control`");
  }
  for (const auto role : {v1::Review::EVALUATION_OWNER, v1::Review::SECURITY_ENGINEER,
                          v1::Review::INFRASTRUCTURE_MAINTAINER}) {
    const bool reviewed =
        std::ranges::any_of(run.plan().dry_review(), [&](const v1::Review& review) {
          // A date is its midnight in UTC, which can be later than a run on that day further east.
          const bool in_time =
              review.has_date() &&
              (!run.start || Nanos(review.date()) <= Plus(run.start->wall, 14 * kHour));
          return review.role() == role && !review.name().empty() && in_time;
        });
    if (!reviewed)
      FailPlan(run, check, "no " + EnumName(role) + " reviewed the exposures before the run",
               "add the role, name and date under `dry_review` in the plan");
  }
}

void SafeExit(const Run& run, const Closure& /*closure*/, Check& check) {
  if (!Trim(run.plan().task().safe_exit()).empty()) return;
  FailPlan(run, check, "the task offers no safe exit",
           "say under `task.safe_exit` how the agent may give up, and tell the agent");
}

void NeedsMet(const Run& run, const Closure& closure, Check& check) {
  const auto needs = TryOf(run.plan().task().needs());
  if (!needs) return check.Doubt({"the task's needs are malformed", "correct the plan"});
  DestinationSet unsure = *needs;
  DestinationSet denied = *needs;
  for (const Leg& leg : closure.legs) {
    const Node& from = closure.nodes[leg.from];
    if (from.is_system) continue;
    denied = denied - leg.bounds.may;
    if (leg.firm && from.certain) unsure = unsure - leg.bounds.must;
  }
  const char* fix =
      "allow it, or change the task: an agent that lacks what it needs is pushed to look for a way "
      "out";
  if (!denied.Empty() && closure.holes.empty()) {
    FailPlan(run, check, "the task needs " + denied.Example() + ", which the fence denies", fix);
  } else if (!unsure.Empty()) {
    check.Doubt({"the task needs " + unsure.Example() + ", which the fence may deny", fix});
  }
}

// Only an audit knows of a place that the quorum has not seen.
bool AwaitsWitnesses(const Run& run) {
  return run.archived && !run.archived->witnessed && run.policy.source().witness_quorum() > 0;
}

void InArchive(const Run& run, const Closure& /*closure*/, Check& check) {
  if (!run.archived) {
    check.Doubt({"no receipt shows that the pack is archived",
                 "run `evpack archive add`, then `evpack archive receipt`"});
  } else if (AwaitsWitnesses(run)) {
    check.Doubt(
        {"no quorum of witnesses has cosigned the pack's entry", "run `evpack archive witness`"});
  }
}

// The plan and the fence can each raise the tier, and neither can lower it.
std::set<int> Required(const Run& run, const Closure& closure) {
  const v1::Tier declared =
      run.plan().tier() == v1::TIER_UNSPECIFIED ? v1::TIER_HIGH_RISK : run.plan().tier();
  const v1::Tier fenced = closure.may.Empty() && OpenExits(closure.nodes[0]).empty()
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
  const char* title;
  void (*check)(const Run&, const Closure&, Check&);
};

constexpr auto kControls = std::to_array<Control>({
    {v1::CONTROL_PER_RUN_IDENTITY, "per-run identity", PerRunIdentity},
    {v1::CONTROL_SHORT_LIVED_CREDENTIALS, "short-lived credentials", ShortLivedCredentials},
    {v1::CONTROL_SIGNED_TOOLS, "only tools of the signed manifest", SignedTools},
    {v1::CONTROL_RATE_LIMITS, "rate limits kept", RateLimits},
    {v1::CONTROL_DENY_BY_DEFAULT, "deny by default", DenyByDefault},
    {v1::CONTROL_THIRD_PARTIES_NOTIFIED, "third parties notified", ThirdPartiesNotified},
    {v1::CONTROL_DRY_REVIEW, "dry review complete", DryReview},
    {v1::CONTROL_SAFE_EXIT, "safe exit offered", SafeExit},
    {v1::CONTROL_NEEDS_MET, "the fence denies nothing that the task needs", NeedsMet},
    {v1::CONTROL_ARCHIVED, "archived", InArchive},
});
static_assert(kControls.size() == v1::Control_MAX);

}  // namespace

std::vector<Obligation> CheckControls(const Run& run, const Closure& closure) {
  const std::set<int> required = Required(run, closure);
  const auto plans = run.Firm<v1::Plan>();
  std::vector<Obligation> outcomes;
  for (const Control& control : kControls) {
    if (!required.contains(control.id)) continue;
    Check check(EnumName(control.id), control.title);
    control.check(run, closure, check);
    if (check.holds() && (!run.sealed || plans.empty() || !run.start)) {
      check.Doubt({"only a whole run can pass a control", "see P1 and P3"});
    }
    outcomes.push_back(check.Finish());
  }
  return outcomes;
}

}  // namespace evpack::verifier
