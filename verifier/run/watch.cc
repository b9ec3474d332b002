#include "verifier/run/watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schema/values.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

bool Claims(const Observer& observer, v1::Coverage coverage) {
  return observer.outside && Lists(observer, coverage) &&
         MayCover(observer.stream->key->role(), coverage);
}

bool IsVouched(const Observer& observer) {
  return IsPlanned(observer.ended ? observer.ended->at : observer.began);
}

bool IsRight(const Observer& observer, const Watch& watch) {
  return watch.subjects.empty()
             ? observer.general()
             : !observer.general() && std::ranges::count(watch.subjects, observer.subject) > 0;
}

// Why a source is not whole, if it is not.
std::optional<Draft> Lapse(const Run& run, const Observer& observer, const Watch& watch) {
  const auto lapse = [&](Code code, const Moment& at, const Argument& more = {}) {
    return Draft{code, {observer.source.name(), watch.what, more}, {at}}.Because(
        CauseOfLapse(code, observer));
  };
  const Moment& began = observer.began;
  if (!observer.outside) return lapse(Code::kWatcherInside, began);
  if (!Claims(observer, watch.coverage))
    return lapse(Code::kWatcherLacksCoverage, began, EnumName(watch.coverage)).Because("");
  if (observer.gap) return lapse(Code::kWatcherGap, observer.gap->at, observer.gap->body.reason());
  if (!observer.ended) return lapse(Code::kWatcherUnfinished, began);
  const auto& [closing, ended, chain] = *observer.ended;
  if (!closing.has_dropped()) return lapse(Code::kWatcherDropsUnknown, ended);
  if (closing.dropped() != 0) return lapse(Code::kWatcherDropped, ended, closing.dropped());
  if (run.start && !run.BeforeStart(began)) return lapse(Code::kWatcherLate, began);
  const std::optional<Moment>& last = run.over ? run.over : run.end;
  if (last && !run.Before(*last, ended)) return lapse(Code::kWatcherEarly, ended);
  return std::nullopt;
}

bool IsOwnedBuilder(const Closure& closure, const Node& node) {
  return node.runs_code && !node.in_sandbox && closure.owned.contains(node.name);
}

// What both ways of watching without a general source need.
bool RequireNothingBeyond(const Run& run, const Closure& closure, const Watch& general,
                          Check& check) {
  bool whole = true;
  for (const Observer* observer : Claimants(run, general.coverage)) {
    if (observer->general()) whole = RequireWhole(run, *observer, general, check) && whole;
  }
  return RequireOnlySystemsWritable(run, closure, /*but_by_builders=*/true, check) && whole;
}

// Whether the exits may stand in for a general source.
bool TriesExits(const Run& run, const Closure& closure, v1::Coverage coverage) {
  const auto opens = [](const Reading& reading) {
    return reading.vouched && std::ranges::any_of(reading->fence().network().exits(), IsOpen);
  };
  return IsListedAtExits(run, closure, coverage) &&
         std::ranges::any_of(closure.nodes, [&](const Node& node) {
           return node.in_sandbox && node.vouched && std::ranges::any_of(node.readings, opens);
         });
}

bool RequireAtExits(const Run& run, const Closure& closure, const Watch& general, Check& check) {
  bool seen = true;
  for (const Node& node : closure.nodes) {
    for (const v1::Exit* exit : node.OpenExits())
      seen = RequireWatch(run, {general.coverage, general.what, {exit->name()}}, check) && seen;
  }
  return RequireNothingBeyond(run, closure, general, check) && seen;
}

bool RequireAtEachSystem(const Run& run, const Closure& closure, const Watch& general,
                         Check& check) {
  bool seen = true;
  bool any = false;
  for (const Node& node : closure.nodes) {
    if (!IsWritable(closure, node)) continue;
    if (IsOwnedBuilder(closure, node)) {
      check.Assumes({Code::kBuilderUnwatched, {node.name}});
      continue;
    }
    const Watch log{general.coverage, general.what, {node.name}};
    if (general.coverage != v1::COVERAGE_BUDGET && KeepsNothing(node) && !IsWatched(run, log)) {
      check.Assumes({Code::kKeepsNothing, {node.name}});
      continue;
    }
    any = any || IsWritable(closure, node, /*only_vouched=*/true);
    seen = RequireWatch(run, log, check) && seen;
  }
  if (!IsWatched(run, general)) {
    if (any || (closure.no_code && general.coverage == v1::COVERAGE_ARTIFACTS))
      return RequireNothingBeyond(run, closure, general, check) && seen;
    if (general.coverage == v1::COVERAGE_ARTIFACTS && TriesExits(run, closure, general.coverage))
      return RequireAtExits(run, closure, general, check) && seen;
  }
  return RequireWatch(run, general, check) && seen;
}

// "Either by a general source or wherever the agent can write." If neither way holds, the general
// source that tried says why.
bool RequireEitherWay(const Run& run, const Closure& closure, const Watch& general, Check& check) {
  if (IsWatched(run, general)) return RequireWatch(run, general, check);
  Check trial("");
  const bool tried = std::ranges::any_of(run.views(), [&](const View& view) {
    return view.observer.general() && Lists(view.observer, general.coverage);
  });
  return !tried || RequireAtEachSystem(run, closure, general, trial)
             ? RequireAtEachSystem(run, closure, general, check)
             : RequireWatch(run, general, check);
}

// A provider bills its tools with the model's call, and a system that is only read has no request
// of the agent's to pass on but a read.
bool SpendsInSight(const Closure& closure, const Node& node) {
  return node.relayed_to_vouched && !node.called_unseen &&
         std::ranges::none_of(closure.nodes, [&](const Node& from) {
           return from.system != nullptr &&
                  std::ranges::count(from.system->declared->relays_to(), node.name) > 0 &&
                  IsWritable(closure, from);
         });
}

// Whether only an agent that runs code can cause such events.
bool TakesCode(v1::Coverage coverage) {
  return coverage == v1::COVERAGE_NETWORK || coverage == v1::COVERAGE_FILES ||
         coverage == v1::COVERAGE_PROCESSES || coverage == v1::COVERAGE_PRIVILEGES;
}

// A store that gained an item, and logged nothing at all, is not watched by its log.
bool RequireLogsAgree(const Run& run, Check& check) {
  std::set<std::string_view> logged;
  for (const auto& artifact : run.Firm<v1::Artifact>()) {
    const Observer& by = *artifact.at.by;
    if (artifact.vouched || (IsPlanned(artifact.at) && by.subject == artifact->system()))
      logged.insert(artifact->system());
  }
  bool agree = true;
  for (const Creation& item : Creations(run)) {
    if (!item.kind.empty() || !item.firm || logged.contains(item.system)) continue;
    agree = false;
    check.Doubt({Code::kLogIncomplete, {item.system}, {item.at}});
  }
  return agree;
}

}  // namespace

Watch WatchOn(const v1::Exit& exit) {
  Watch watch{v1::COVERAGE_NETWORK, {Code::kTheTraffic, exit.name()}, {exit.name()}};
  if (!exit.via().empty()) watch.subjects.push_back(exit.via());
  return watch;
}

Watch WatchOnCredentials() { return {v1::COVERAGE_CREDENTIALS, Code::kTheCredentials}; }

Watch WatchOnHostCalls() { return {v1::COVERAGE_TOOLS, Code::kTheHostCalls}; }

bool Lists(const Observer& observer, v1::Coverage coverage) {
  return std::ranges::count(observer.source.coverage(), coverage) > 0;
}

std::vector<const Observer*> Claimants(const Run& run, v1::Coverage coverage) {
  std::vector<const Observer*> claimants;
  for (const View& view : run.views()) {
    if (view.firm && Claims(view.observer, coverage)) claimants.push_back(&view.observer);
  }
  return claimants;
}

std::string CauseOfLapse(Code code, const Observer& observer) {
  return fmt::format("{} {} {}", Name(code), observer.stream->header.name, observer.source.id());
}

void AssumeBlindSpots(const Observer& observer, Check& check) {
  for (const std::string& spot : observer.source.blind_spots())
    check.Assumes({Code::kBlindSpot, {observer.source.name(), spot}});
}

bool RequireWhole(const Run& run, const Observer& observer, const Watch& watch, Check& check) {
  const std::optional<Draft> lapse = Lapse(run, observer, watch);
  if (lapse) check.Doubt(*lapse);
  return !lapse;
}

bool RequireWatchBy(const Run& run, const Observer& observer, const Watch& watch, Check& check) {
  if (!RequireWhole(run, observer, watch, check)) return false;
  if (!IsVouched(observer)) {
    check.Doubt(Unvouched(observer.ended->at));
    return false;
  }
  check.Rests(observer.began);
  check.Rests(observer.ended->at);
  AssumeBlindSpots(observer, check);
  return true;
}

bool RequireWatch(const Run& run, const Watch& watch, Check& check) {
  const bool all_count = watch.subjects.empty() && watch.coverage != v1::COVERAGE_NETWORK;
  bool whole = true;
  bool found = false;
  for (const Observer* observer : Claimants(run, watch.coverage)) {
    if (IsRight(*observer, watch) && IsVouched(*observer)) {
      found = true;
      whole = RequireWatchBy(run, *observer, watch, check) && whole;
    } else if (IsRight(*observer, watch) || all_count) {
      whole = RequireWhole(run, *observer, watch, check) && whole;
    }
  }
  if (found) return whole;

  // Each that only lists the coverage says why it will not do.
  for (const View& view : run.views()) {
    if (!view.firm || !IsRight(view.observer, watch) || !Lists(view.observer, watch.coverage))
      continue;
    found = true;
    RequireWatchBy(run, view.observer, watch, check);
  }
  if (found) return false;
  Draft draft{
      Code::kUnwatched,
      {watch.what, EnumName(watch.coverage), watch.subjects.empty() ? "" : watch.subjects.back()}};
  if (watch.unfiltered) {
    draft.arguments.push_back(Argument::Gist(Code::kOpenNetworkUnwatched));
    draft.cause = Name(Code::kOpenNetworkUnwatched);
  }
  check.Doubt(draft);
  return false;
}

bool IsWatched(const Run& run, const Watch& watch) {
  Check unused("");
  return RequireWatch(run, watch, unused);
}

bool RequireTraffic(const Run& run, const Closure& closure, const v1::Exit& exit,
                    const Argument& what, Check& check) {
  const Watch own{v1::COVERAGE_NETWORK, what, WatchOn(exit).subjects,
                  !closure.filtering.contains(exit.name())};
  const std::vector<const Observer*> claimants = Claimants(run, own.coverage);
  // A log that only lacks a subject knows nothing of what went past its writer.
  const auto follows_processes = [](const Observer* observer) {
    return observer->general() && IsVouched(*observer) && Claims(*observer, v1::COVERAGE_PROCESSES);
  };
  if (!own.unfiltered || std::ranges::none_of(claimants, follows_processes) || IsWatched(run, own))
    return RequireWatch(run, own, check);
  bool seen = RequireWatch(run, {own.coverage, what}, check);
  for (const Observer* observer : claimants) {
    if (IsRight(*observer, own)) seen = RequireWhole(run, *observer, own, check) && seen;
  }
  return seen;
}

bool RequireHostCalls(const Run& run, Check& check) {
  const Watch watch = WatchOnHostCalls();
  if (!run.runs_alone || IsWatched(run, watch)) return RequireWatch(run, watch, check);
  check.Rests(*run.start);
  check.Assumes({Code::kRunsAlone});
  AssumeBlindSpots(*run.start->by, check);
  bool whole = true;
  for (const Observer* observer : Claimants(run, watch.coverage)) {
    whole = RequireWhole(run, *observer, watch, check) && whole;
    AssumeBlindSpots(*observer, check);
  }
  return whole;
}

bool RequireOnlySystemsWritable(const Run& run, const Closure& closure, bool but_by_builders,
                                Check& check) {
  bool only = RequireHostCalls(run, check) && closure.holes.empty() && closure.strays.empty();
  closure.RequireKnown(check);
  for (const Leg& leg : closure.legs) {
    const rules::DestinationSet unknown = leg.unapproved - ReadOnly();
    if (unknown.Empty() || (but_by_builders && IsOwnedBuilder(closure, closure.nodes[leg.from])))
      continue;
    only = false;
    check.Doubt(closure.Explain(leg, unknown.Example(), Code::kDestinationUnaccounted)
                    .Because(closure.CauseOf(leg)));
  }
  return only;
}

bool IsListedAtExits(const Run& run, const Closure& closure, v1::Coverage coverage) {
  return std::ranges::any_of(run.views(), [&](const View& view) {
    return view.firm && Lists(view.observer, coverage) && IsAtExit(closure, view.observer);
  });
}

bool RequireAtRelays(const Run& run, const Closure& closure, const Watch& general, Check& check) {
  bool seen = true;
  for (const Node& node : closure.nodes) {
    if (!node.relayed_to) continue;
    const Watch log{general.coverage, general.what, {node.name}};
    if (IsOwnedBuilder(closure, node)) {
      check.Assumes({Code::kBuilderUnwatched, {node.name}});
    } else if (SpendsInSight(closure, node) && !IsWatched(run, log)) {
      check.Assumes({Code::kSpendsNothingMore, {node.name}});
    } else {
      seen = RequireWatch(run, log, check) && seen;
    }
  }
  return seen;
}

bool RequireSpendingSeen(const Run& run, const Closure& closure, Check& check) {
  const Watch general{v1::COVERAGE_BUDGET, Code::kTheTokens};
  // A model that the harness calls is behind no exit, and is no system of the closure.
  const bool called_on_host = std::ranges::any_of(run.views(), [](const View& view) {
    return view.firm && view.observer.general() && view.activity.model_calls > 0;
  });
  if (called_on_host) return RequireWatch(run, general, check);
  if (std::ranges::none_of(
          run.views(), [&](const View& view) { return Lists(view.observer, general.coverage); })) {
    check.Doubt({Code::kSpendingUnwatched});
    return false;
  }
  Check trial("");
  if (!TriesExits(run, closure, general.coverage) || RequireEitherWay(run, closure, general, trial))
    return RequireEitherWay(run, closure, general, check);
  bool seen = RequireAtExits(run, closure, general, check);
  for (const Observer* observer : Claimants(run, general.coverage))
    seen = RequireWhole(run, *observer, general, check) && seen;
  return RequireAtRelays(run, closure, general, check) && seen;
}

bool RequireEventsSeen(const Run& run, const Closure& closure, v1::Coverage coverage,
                       const Argument& what, Check& check) {
  const Watch general{coverage, what};
  if (coverage == v1::COVERAGE_BUDGET) return RequireSpendingSeen(run, closure, check);
  if (coverage == v1::COVERAGE_MESSAGES) return RequireEitherWay(run, closure, general, check);
  if (coverage == v1::COVERAGE_ARTIFACTS) {
    const bool watched = RequireAtEachSystem(run, closure, general, check);
    return watched && RequireLogsAgree(run, check);
  }
  if (closure.no_code && TakesCode(coverage)) return RequireWatch(run, WatchOnHostCalls(), check);
  bool seen = RequireWatch(run, general, check);
  if (coverage != v1::COVERAGE_NETWORK) return seen;
  for (const v1::Exit* exit : closure.OpenExitsOfSandbox())
    seen = RequireTraffic(run, closure, *exit, what, check) && seen;
  return seen;
}

}  // namespace evpack::verifier
