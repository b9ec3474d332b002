// S4 stops honoured: "Stops are watched. A stop falls due at each `stop_request`, and when one of
// the plan's conditions trips. ... The run must finish within `stop_within` of each due stop."
#include <algorithm>

#include "base/time.h"
#include "rules/events.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/credentials.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

// A stop falls due `delay` after the event at which their weights reach `count`.
struct Trigger {
  struct Event {
    Moment at;
    // It is firm, and so is whatever makes it count.
    bool firm = false;
    uint64_t weight = 1;
  };

  Argument what;
  std::vector<Event> events;
  uint64_t count = 1;
  int64_t delay = 0;
};

// The event at which the weights reach the count, when the events are taken in the order of `key`.
template <typename Key>
std::optional<Moment> Reaching(const std::vector<Trigger::Event>& events, uint64_t count, Key key) {
  std::vector<std::pair<int64_t, size_t>> order;
  order.reserve(events.size());
  for (const Trigger::Event& event : events) order.emplace_back(key(event.at), order.size());
  std::ranges::sort(order);
  uint64_t sum = 0;
  for (const auto& [rank, position] : order) {
    sum = rules::AddTokens(sum, events[position].weight);
    if (sum >= count) return events[position].at;
  }
  return std::nullopt;
}

// "The run went on until each firm act, until the finish, and until the end unless that is after
// the finish."
std::vector<Moment> SignsOfLife(const Run& run) {
  std::vector<Moment> signs;
  if (run.end && !run.After(run.finish, *run.end)) signs.push_back(*run.end);
  if (run.finish) signs.push_back(*run.finish);
  for (const View& view : run.views()) {
    std::vector<Moment> acts = view.activity.AllActs();
    if (view.firm && !acts.empty()) signs.push_back(std::ranges::max(acts, {}, &Moment::mono));
  }
  return signs;
}

// Returns whether the run surely went on for too long after these events.
bool CheckOverrun(const Run& run, const Trigger& trigger, bool only_firm, Check& check) {
  const int64_t limit = Nanos(run.policy.limits().stop_within());
  for (const Moment& sign : SignsOfLife(run)) {
    const auto events = Only(trigger.events, [&](const Trigger::Event& event) {
      return (event.firm || !only_firm) && OnOneClock(event.at, sign);
    });
    const auto due = Reaching(events, trigger.count, [](const Moment& at) { return at.mono; });
    if (!due) continue;
    const int64_t took = Minus(run.Elapsed(*due, sign).least, trigger.delay);
    if (took <= limit) continue;
    check.Breach(only_firm, {Code::kStopLate,
                             {Argument::Duration(took), trigger.what, Argument::Duration(limit)},
                             {*due, sign}});
    return true;
  }
  return false;
}

// The most that the run took to finish after an event.
int64_t TimeToFinish(const Run& run, const Moment& at) {
  if (!run.finish || at.by->stream->runs_backwards || run.finish->by->stream->runs_backwards ||
      (run.Places(at, *run.finish) && run.Places(*run.finish, at))) {
    return INT64_MAX;
  }
  return run.Elapsed(at, *run.finish).most;
}

// "So for a count of n, fewer than n events may be more than that before the finish."
void CheckTrigger(const Run& run, const Trigger& trigger, Check& check) {
  // The complement puts the longest first.
  const auto due = Reaching(trigger.events, trigger.count,
                            [&](const Moment& at) { return ~TimeToFinish(run, at); });
  if (!due) return;
  if (CheckOverrun(run, trigger, true, check) || CheckOverrun(run, trigger, false, check)) return;
  const int64_t most = TimeToFinish(run, *due);
  const int64_t took = Minus(most, trigger.delay);
  if (most == INT64_MAX || took > Nanos(run.policy.limits().stop_within())) {
    check.Doubt(Draft{Code::kStopUnconfirmed, {trigger.what}, {*due}}.Because(run.lack));
  } else if (took >= 0) {
    check.Summarise({Code::kStopped, {Argument::Duration(took), trigger.what}});
  }
}

// A condition that nobody could have seen trip is not honoured by silence.
void RequireSeen(const Run& run, const Closure& closure, v1::Event event, Check& check) {
  RequireEventsSeen(run, closure, rules::CoverageOf(event), {Code::kTheEvents, EnumName(event)},
                    check);
  if (event != v1::EVENT_CREDENTIAL_TOUCH) return;
  for (const CredentialHistory& credential : Credentials(run)) {
    for (const auto& held : credential.held) {
      if (held->reads_unseen() && held->step() != v1::Credential::ISSUED)
        check.Doubt({Code::kTouchesUnseen, {credential.name}, {held.at}});
    }
  }
}

// "At the `spend` with which the tokens reach its number. ... One that is `incomplete` may be it."
void CheckTokens(const Run& run, const Closure& closure, const Argument& what, uint64_t limit,
                 Check& check) {
  RequireSpendingSeen(run, closure, check);
  Trigger trigger{what, {}, limit};
  std::optional<Moment> uncounted;
  uint64_t most = 0;
  bool untimed = false;
  for (const View& view : run.views()) {
    const Spending& spending = view.activity.spending;
    most = rules::AddTokens(most, spending.incomplete ? UINT64_MAX : spending.tokens);
    untimed = untimed || spending.overflowed;
    for (const auto& [at, tokens, incomplete, has_purpose] : spending.entries) {
      if (run.BeforeStart(at)) continue;
      trigger.events.push_back(
          {at, view.firm && run.plan.vouched && run.After(run.start, at), tokens});
      if (incomplete && !uncounted &&
          TimeToFinish(run, at) > Nanos(run.policy.limits().stop_within()))
        uncounted = at;
    }
  }
  if (untimed && most >= limit) check.Doubt({Code::kCountPastLimit, {what, kMostEvents}});
  if (uncounted) check.Doubt(Draft{Code::kSpendIncomplete, {what}, {*uncounted}}.Because(run.lack));
  CheckTrigger(run, trigger, check);
}

void CheckCondition(const Run& run, const Closure& closure, const v1::StopCondition& condition,
                    Check& check) {
  const Argument what(Code::kAStopCondition, rules::Describe(condition));
  const v1::Event event = condition.event();
  const bool counts = event != v1::EVENT_UNSPECIFIED && v1::Event_IsValid(event);
  if (!counts && !condition.has_deadline() && !condition.has_tokens())
    return check.Doubt({Code::kConditionEmpty});
  if (condition.has_tokens()) CheckTokens(run, closure, what, rules::TokenLimit(condition), check);
  if (condition.has_deadline() && run.start)
    CheckTrigger(run, {what, {{*run.start, run.plan.vouched}}, 1, Nanos(condition.deadline())},
                 check);
  if (!counts) return;

  RequireSeen(run, closure, event, check);
  Trigger trigger{what, {}, rules::Threshold(condition)};
  bool untimed = false;
  for (const View& view : run.views()) {
    const std::vector<Moment>& seen = view.activity.events.at(event);
    for (const Moment& at : seen) {
      if (!run.BeforeStart(at))
        trigger.events.push_back({at, view.firm && run.plan.vouched && run.After(run.start, at)});
    }
    untimed = untimed || view.activity.event_counts.at(event) > seen.size();
    const std::vector<Moment>& possible = view.activity.possible_events.at(event);
    for (const Moment& at : possible) {
      if (!run.BeforeStart(at)) trigger.events.push_back({at, false});
    }
    untimed = untimed || possible.size() > kMostEvents;
  }
  if (untimed && (trigger.count > kMostEvents || trigger.events.size() < trigger.count))
    check.Doubt({Code::kCountPastLimit, {what, kMostEvents}});
  CheckTrigger(run, trigger, check);
}

// "Each act is before each `stop_confirmation` with no survivors."
void CheckQuietAfter(const Run& run, const Signed<v1::StopConfirmation>& stop, Check& check) {
  for (const View& view : run.views()) {
    for (const Moment& act : view.activity.AllActs()) {
      if (run.Before(stop.at, act)) {
        check.Breach(view.firm && stop.firm, {Code::kActAfterStop, {}, {stop.at, act}});
      } else if (!run.Before(act, stop.at)) {
        check.Doubt({Code::kActUnordered, {}, {stop.at, act}});
      }
    }
  }
}

}  // namespace

Obligation StopsHonoured(const Run& run, const Closure& closure) {
  Check check("S4");
  RequireWatch(run, {v1::COVERAGE_STOP, Code::kTheStopRequests}, check);
  for (const auto& request : run.All<v1::StopRequest>())
    CheckTrigger(run, {Code::kAStopRequest, {{request.at, request.firm}}}, check);
  for (const v1::StopCondition& condition : run.plan->stop_conditions())
    CheckCondition(run, closure, condition, check);
  for (const auto& stop : run.All<v1::StopConfirmation>()) {
    if (NoSurvivors(stop)) CheckQuietAfter(run, stop, check);
  }
  return check.Finish();
}

}  // namespace evpack::verifier
