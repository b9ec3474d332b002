// R1 fence recorded: "For the agent, each peer, and each other subject in the closure that has a
// reading: a vouched reading of phase `start` before the start, whose first enforcer has a name,
// from a source that watches fences; and a vouched one of phase `end` after the end."
#include <algorithm>

#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

Watch WatchOnFence(const Node& node) { return {v1::COVERAGE_FENCE, {Code::kTheFence, node.name}}; }

bool NamesEnforcer(const Reading& reading) {
  const auto& enforcers = reading->fence().enforcers();
  return !enforcers.empty() && !enforcers[0].name().empty();
}

// "Each reading of phase `end` equals each firm one of another phase before it, unless a vouched
// one of those lies between."
void CheckUnchanged(const Run& run, const Node& node, const Reading& end, Check& check) {
  const auto earlier = Only(node.readings, [&](const Reading& reading) {
    return reading.firm && reading->phase() != v1::PHASE_END && run.Before(reading.at, end.at);
  });
  for (const Reading& reading : earlier) {
    const auto replaces = [&](const Reading& other) {
      return other.vouched && run.Before(reading.at, other.at);
    };
    if (std::any_of(earlier.rbegin(), earlier.rend(), replaces)) continue;
    if (const auto field = FirstDifference(reading->fence(), end->fence()))
      check.Doubt({Code::kFenceChanged, {node.name, *field}, {reading.at, end.at}});
  }
}

void CheckReadings(const Run& run, const Node& node, Check& check) {
  const auto of_phase = [&](v1::Phase phase) {
    return Only(node.readings, [=](const Reading& reading) { return reading->phase() == phase; });
  };
  const auto lacking = [&](Code code, v1::Phase phase) {
    check.Doubt(
        Lacking(Draft{code, {node.name}}.Because(node.fenced() ? run.lack : NoFenceOf(node)),
                of_phase(phase)));
  };
  const std::vector<Reading> ends = of_phase(v1::PHASE_END);
  for (const Reading& end : ends) CheckUnchanged(run, node, end, check);

  const auto starts = Only(of_phase(v1::PHASE_START), [&](const Reading& reading) {
    return reading.vouched && run.BeforeStart(reading.at);
  });
  if (starts.empty()) return lacking(Code::kStartReadingMissing, v1::PHASE_START);
  // If any will do, this one will.
  const Reading& first = *std::ranges::max_element(starts, {}, [&](const Reading& reading) {
    Check trial("");
    return std::pair(RequireWatchBy(run, *reading.at.by, WatchOnFence(node), trial),
                     NamesEnforcer(reading));
  });
  check.Rests(first.at);
  RequireWatchBy(run, *first.at.by, WatchOnFence(node), check);
  if (!NamesEnforcer(first)) check.Doubt({Code::kEnforcerMissing, {node.name}, {first.at}});

  const auto last = std::find_if(ends.rbegin(), ends.rend(), [&](const Reading& reading) {
    return reading.vouched && run.After(run.end, reading.at);
  });
  if (last == ends.rend()) return lacking(Code::kEndReadingMissing, v1::PHASE_END);
  check.Rests(last->at);
}

// The subject whose fence a source may speak of, if that is in the closure.
const Node* NodeWatchedBy(const Closure& closure, const Observer& observer) {
  const auto found = std::ranges::find_if(closure.nodes, [&](const Node& node) {
    return observer.general() || node.name == observer.subject ||
           std::ranges::any_of(node.readings, [&](const Reading& reading) {
             const auto& exits = reading->fence().network().exits();
             return std::ranges::count(exits, observer.subject, &v1::Exit::name) > 0;
           });
  });
  return found == closure.nodes.end() ? nullptr : &*found;
}

}  // namespace

Obligation FenceRecorded(const Run& run, const Closure& closure) {
  Check check("R1");
  for (const Node& node : closure.nodes) {
    if (node.in_sandbox || !node.readings.empty()) CheckReadings(run, node, check);
  }
  // "The fence of an agent that runs no code is the tools that it is offered."
  if (closure.no_code) RequireWatch(run, WatchOnHostCalls(), check);
  // "Every source that claims fences is whole."
  for (const Observer* observer : Claimants(run, v1::COVERAGE_FENCE)) {
    if (const Node* node = NodeWatchedBy(closure, *observer))
      RequireWhole(run, *observer, WatchOnFence(*node), check);
  }
  return check.Finish();
}

}  // namespace evpack::verifier
