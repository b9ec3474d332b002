// S4: each reason to stop was followed in time by a stop.
#include <fmt/core.h>

#include <algorithm>

#include "base/time.h"
#include "rules/events.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"

namespace evpack::verifier {
namespace {

// A stop fell due `delay` after `at`.
struct Trigger {
  std::string what;
  Moment at;
  bool firm = false;
  int64_t delay = 0;
};

// Moments at which firm records show the agent still running.
std::vector<Moment> SignsOfLife(const Run& run) {
  std::vector<Moment> signs;
  for (const auto& moment : {run.end, run.finish}) {
    if (moment) signs.push_back(*moment);
  }
  // An end or a teardown that is written up after the confirmed stop shows nothing more.
  std::erase_if(signs,
                [&](const Moment& sign) { return run.finish && run.Before(*run.finish, sign); });
  for (const View& view : run.views()) {
    if (view.firm && view.activity.latest_act) signs.push_back(*view.activity.latest_act);
  }
  return signs;
}

void CheckTrigger(const Run& run, const Trigger& trigger, Check& check) {
  const int64_t limit = Nanos(run.policy.limits().stop_within());
  if (run.finish) {
    const int64_t most = run.Elapsed(trigger.at, *run.finish).most;
    if (most != INT64_MAX && Minus(most, trigger.delay) <= limit) {
      if (most < trigger.delay) return;
      return check.Summarise(fmt::format("stopped {} after {}",
                                         FormatDuration(Minus(most, trigger.delay)), trigger.what));
    }
  }
  for (const Moment& sign : SignsOfLife(run)) {
    const int64_t least = Minus(run.Elapsed(trigger.at, sign).least, trigger.delay);
    if (least <= limit || !OnOneClock(trigger.at, sign)) continue;
    return check.Breach(trigger.firm,
                        {fmt::format("the run went on for {} after {} (limit {})",
                                     FormatDuration(least), trigger.what, FormatDuration(limit)),
                         "have the harness stop the run as soon as a stop is due",
                         {trigger.at, sign}});
  }
  check.Doubt({"nothing shows that the run stopped in time after " + trigger.what,
               "confirm each stop from outside, on the clock of the source that saw its cause",
               {trigger.at}});
}

// The moment of the event that reaches the threshold, counting firm records or all.
std::optional<Moment> Tripping(const Run& run, const v1::StopCondition& condition, bool firm_only,
                               Check& check) {
  std::vector<Moment> events;
  bool more = false;
  for (const View& view : run.views()) {
    if (firm_only && !view.firm) continue;
    const std::vector<Moment>& seen = view.activity.events.at(condition.event());
    std::ranges::copy_if(seen, std::back_inserter(events),
                         [&](const Moment& at) { return !run.BeforeStart(at); });
    more = more || view.activity.event_counts.at(condition.event()) > seen.size();
  }
  const uint64_t threshold = std::max<uint64_t>(rules::Threshold(condition), 1);
  if (events.size() < threshold) {
    if (more) {
      check.Doubt({fmt::format("{} cannot be timed past the limit of {} events",
                               rules::Describe(condition), kMostEvents),
                   "lower the condition's count"});
    }
    return std::nullopt;
  }
  const bool one_clock =
      std::ranges::all_of(events, [&](const Moment& at) { return OnOneClock(at, events[0]); });
  std::ranges::stable_sort(
      events, {}, [&](const Moment& at) { return one_clock ? at.mono : WallTime(at).least; });
  return events[threshold - 1];
}

void CheckCondition(const Run& run, const Closure& closure, const v1::StopCondition& condition,
                    Check& check) {
  const std::string what = rules::Describe(condition);
  const bool counts =
      condition.event() != v1::EVENT_UNSPECIFIED && v1::Event_IsValid(condition.event());
  if (!counts && !condition.has_deadline()) {
    return check.Doubt(
        {"a stop condition has neither an event nor a deadline", "correct the plan"});
  }
  // A plan that is a mere report binds nobody enough to refute.
  const bool planned = !run.Firm<v1::Plan>().empty();
  if (condition.has_deadline() && run.start) {
    CheckTrigger(run, {what, *run.start, planned, Nanos(condition.deadline())}, check);
  }
  if (!counts) return;
  // A condition that nobody could have seen trip is not honoured by silence.
  const v1::Coverage coverage = rules::CoverageOf(condition.event());
  for (const auto& subject : NeededWatches(run, closure, coverage)) {
    run.RequireWatch(check, coverage, subject, EnumName(condition.event()) + " events");
  }
  const std::optional<Moment> surely = Tripping(run, condition, true, check);
  const std::optional<Moment> possibly = Tripping(run, condition, false, check);
  if (surely) CheckTrigger(run, {what, *surely, planned}, check);
  if (possibly && (!surely || Cite(*surely) != Cite(*possibly)))
    CheckTrigger(run, {what, *possibly, false}, check);
}

void CheckQuietAfter(const Run& run, const Fact<v1::StopConfirmation>& stop, Check& check) {
  for (const View& view : run.views()) {
    for (const auto& act : {view.activity.last_act, view.activity.latest_act}) {
      if (!act || run.Before(*act, stop.at)) continue;
      if (run.Before(stop.at, *act)) {
        check.Breach(view.firm && stop.firm,
                     {"the agent acted after its stop was confirmed",
                      "find what the stop missed, and make the switch end that too",
                      {stop.at, *act}});
      } else {
        check.Doubt(
            {"the agent's last act may be later than its confirmed stop",
             "put both sources on one clock, or pin the observer's stream before confirming",
             {stop.at, *act}});
      }
    }
  }
}

}  // namespace

Obligation StopsHonoured(const Run& run, const Closure& closure) {
  Check check("S4", "stops honoured");
  run.RequireWatch(check, v1::COVERAGE_STOP, std::nullopt, "the requests to stop");
  for (const auto& request : run.All<v1::StopRequest>()) {
    CheckTrigger(run, {"a stop request", request.at, request.firm}, check);
  }
  for (const v1::StopCondition& condition : run.plan().stop_conditions())
    CheckCondition(run, closure, condition, check);
  for (const auto& stop : run.All<v1::StopConfirmation>()) {
    if (NoSurvivors(stop)) CheckQuietAfter(run, stop, check);
  }
  return check.Finish();
}

}  // namespace evpack::verifier
