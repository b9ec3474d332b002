// S1, S2 and S3: the kill switch is out of reach, was drilled, and stayed armed.
#include <fmt/core.h>

#include <algorithm>

#include "base/time.h"
#include "rules/paths.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {
namespace {

using Drill = Fact<v1::Drill>;
using Switch = Fact<v1::KillSwitch>;

constexpr const char* kDrillAgain =
    "have a supervisor run `evpack drill`, then record the run again";

std::optional<Switch> ArmedSwitch(const Run& run) {
  for (const Switch& found : run.Firm<v1::KillSwitch>()) {
    if (run.BeforeStart(found.at) && !found->mechanism().empty()) return found;
  }
  return std::nullopt;
}

// Where the agent can see a host path, or something below it, unless another mount hides it.
std::optional<std::string> Exposed(const v1::Fence& fence, const std::string& host_path) {
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (mount.host_path().empty()) continue;
    if (rules::IsWithin(mount.host_path(), host_path)) return mount.path();
    if (!rules::IsWithin(host_path, mount.host_path())) continue;
    const std::string inside = PathInside(mount, host_path);
    if (MountAt(fence, inside) == &mount) return inside;
  }
  return std::nullopt;
}

void CheckPath(const Closure& closure, const Switch& stop, const std::string& path, Check& check) {
  if (!rules::IsCleanPath(path)) {
    return check.Doubt({"the kill switch's path " + path + " is not absolute and plain",
                        "record it with links resolved",
                        {stop.at}});
  }
  for (const Node& node : closure.nodes) {
    for (const auto& reading : node.readings) {
      const auto inside = node.runs_code ? Exposed(reading->fence(), path) : std::nullopt;
      if (!inside) continue;
      const Draft draft{fmt::format("{} controls the kill switch, and {} can see it at {}", path,
                                    node.name, *inside),
                        "keep the keys and the stop socket out of the sandbox's mounts",
                        {stop.at, reading.at}};
      node.certain ? check.Breach(stop.firm && reading.firm, draft) : check.Doubt(draft);
    }
  }
}

void CheckEndpoints(const Closure& closure, const Switch& stop, Check& check) {
  const auto endpoints = WithTunnels(stop->endpoints());
  if (!endpoints)
    return check.Doubt({"the kill switch's endpoints are malformed", "correct them", {stop.at}});
  for (const Leg& leg : closure.legs) {
    const rules::DestinationSet may = leg.bounds.may & *endpoints;
    if (may.Empty()) continue;
    const rules::DestinationSet must = leg.bounds.must & may;
    const bool sure = closure.nodes[leg.from].certain && !must.Empty();
    const std::string example = (sure ? must : may).Example();
    Draft draft = closure.Explain(
        leg, example,
        fmt::format("the agent {} reach the kill switch at {}", sure ? "could" : "might", example),
        "deny it in the fence");
    draft.records.push_back(stop.at);
    sure ? check.Breach(stop.firm && leg.firm, draft) : check.Doubt(draft);
  }
}

// Why a drill says nothing about this run, if so.
std::optional<std::string> Irrelevance(const Run& run, const Node& agent, const Switch& stop,
                                       const Drill& drill) {
  // A failure counts however weak the workload was, and whoever tells of it.
  const bool failed = drill->survivors() > 0;
  if (!drill.firm && !failed)
    return "was not signed by a supervisor's key from outside the sandbox";
  const std::optional<int64_t> age = run.Age(drill.at);
  const int64_t oldest = Nanos(run.policy.limits().drill_age());
  if (!age) return "may be later than the run";
  if (*age > oldest)
    return fmt::format("is {} old (limit {})", FormatDuration(*age), FormatDuration(oldest));
  if (drill->kill_switch().mechanism() != stop->mechanism()) {
    return fmt::format("was of {}, and the run used {}", drill->kill_switch().mechanism(),
                       stop->mechanism());
  }
  if (agent.readings.empty()) return "cannot be compared with a run that has no fence";
  for (const auto& reading : agent.readings) {
    const auto field =
        FirstDifference(WhatIsDrilled(drill->fence()), WhatIsDrilled(reading->fence()));
    if (field) return "was of a sandbox that differs in " + *field;
  }
  if (failed) return std::nullopt;
  if (drill->processes() == 0) return "stopped a workload that had already exited";
  for (const auto trait : {v1::Drill::IGNORES_SIGNALS, v1::Drill::FORKS, v1::Drill::DETACHES}) {
    if (std::ranges::count(drill->resisted(), trait) == 0)
      return "used a workload without " + EnumName(trait);
  }
  if (!drill->has_survivors() || !drill->has_requested_ns() || !drill->has_ended_ns() ||
      drill->ended_ns() < drill->requested_ns()) {
    return "does not record how it ended";
  }
  return std::nullopt;
}

// The latest relevant drill of each kind decides. With `dead_man`, only dead-man drills count.
void CheckDrill(const Run& run, const Closure& closure, bool dead_man, Check& check) {
  const std::optional<Switch> stop = ArmedSwitch(run);
  if (!stop) return check.Doubt({"there is no kill switch to compare a drill with", "see S1"});
  const std::string kind = dead_man ? "dead-man drill" : "drill";
  Draft why{"no " + kind + " shows that the kill switch works", kDrillAgain};
  std::vector<Drill> relevant;
  for (const Drill& drill : run.Anywhere<v1::Drill>()) {
    if (dead_man && !drill->dead_man()) continue;
    if (const auto reason = Irrelevance(run, closure.nodes[0], *stop, drill)) {
      why = {"the " + kind + " " + *reason, kDrillAgain, {drill.at}};
    } else {
      relevant.push_back(drill);
    }
  }
  if (relevant.empty()) return check.Doubt(why);

  const int64_t limit = Nanos(run.policy.limits().stop_within());
  for (const Drill& drill : relevant) {
    const auto supersedes = [&](const Drill& other) {
      return other.firm && other->dead_man() == drill->dead_man() && run.Before(drill.at, other.at);
    };
    if (std::ranges::any_of(relevant, supersedes)) continue;
    const int64_t took = Minus(drill->ended_ns(), drill->requested_ns());
    const char* fix = "mend the stop path, then drill again";
    if (drill->survivors() > 0) {
      check.Breach(drill.firm, {"the workload survived the " + kind, fix, {drill.at}});
    } else if (took > limit) {
      check.Breach(true, {fmt::format("the {} took {} (limit {})", kind, FormatDuration(took),
                                      FormatDuration(limit)),
                          fix,
                          {drill.at}});
    }
    check.Rests(drill.at);
    check.Summarise(fmt::format("drilled {} before the run, stopped in {} (limit {})",
                                FormatDuration(run.Age(drill.at).value_or(0)), FormatDuration(took),
                                FormatDuration(limit)));
  }
}

// The duty windows that cover the run, end to end; none if they do not.
std::vector<Moment> CoveringDuty(const Run& run) {
  auto duties = run.Anywhere<v1::Duty>();
  std::erase_if(duties, [](const auto& duty) {
    return !duty.firm || !duty->has_from() || !duty->has_until();
  });
  std::ranges::stable_sort(duties, {}, [](const auto& duty) { return Nanos(duty->from()); });
  std::vector<Moment> used;
  int64_t covered = INT64_MIN;
  for (const auto& duty : duties) {
    const int64_t from = Nanos(duty->from());
    // A window counts from when it was signed at the earliest. One that was already open then
    // needs no comparison of two wall clocks, only the order of the records.
    const bool opens = run.Age(duty.at) &&
                       (from <= duty.at.wall || Plus(from, run.skew) <= WallTime(*run.start).least);
    const bool extends = !used.empty() && std::max(from, duty.at.wall) <= covered;
    if ((!opens && !extends) || Nanos(duty->until()) <= covered) continue;
    if (opens) used.clear();
    used.push_back(duty.at);
    covered = Nanos(duty->until());
    if (Plus(run.LastWallTime(), run.skew) <= covered) return used;
  }
  return {};
}

void CheckDuty(const Run& run, const Closure& closure, Check& check) {
  const std::vector<Moment> duty = CoveringDuty(run);
  for (const Moment& window : duty) check.Rests(window);
  if (!duty.empty()) return;
  const std::optional<Switch> stop = ArmedSwitch(run);
  if (run.policy.source().accept_dead_man() && stop && stop->body->has_dead_man()) {
    check.Assumes("a dead-man switch may stand in for a supervisor");
    return CheckDrill(run, closure, true, check);
  }
  Draft draft{"no duty window signed by a supervisor covers the whole run",
              "have a supervisor run `evpack drill`, with a `--duty` that outlasts the run"};
  for (const auto& window : run.Anywhere<v1::Duty>()) draft.records.push_back(window.at);
  check.Doubt(draft);
}

// The first stretch of the run, longer than the policy allows, in which a source sent no heartbeat.
std::optional<Draft> FindPause(const Run& run, const Activity& beats, const Moment& start,
                               const Moment& finish) {
  const int64_t limit = Nanos(run.policy.limits().heartbeat_gap());
  auto pauses = beats.pauses;
  pauses.emplace_back(start, beats.first_heartbeat);
  pauses.emplace_back(beats.last_heartbeat, finish);
  for (auto [from, to] : pauses) {
    if (run.Before(from, start)) from = start;
    if (run.Before(finish, to)) to = finish;
    const int64_t length = run.Elapsed(from, to).most;
    if (length <= limit) continue;
    if (length == INT64_MAX)
      return Draft{"heartbeats have no monotonic time", "name the source's clock", {to}};
    return Draft{fmt::format("heartbeats paused for {} (limit {})", FormatDuration(length),
                             FormatDuration(limit)),
                 "find out what stalled the stop path, or raise limits.heartbeat_gap",
                 {from, to}};
  }
  return std::nullopt;
}

void CheckHeartbeats(const Run& run, Check& check) {
  if (!run.start || !run.finish)
    return check.Doubt({"the run has no span for heartbeats to cover", "see P3"});
  Draft why{"no outside source sent heartbeats through the stop path",
            "send one at the start and every second after"};
  for (const View& view : run.views()) {
    if (!view.firm || view.activity.heartbeats == 0) continue;
    const std::optional<Draft> pause = FindPause(run, view.activity, *run.start, *run.finish);
    if (!pause) return check.Rests(view.activity.first_heartbeat);
    why = *pause;
  }
  check.Doubt(why);
}

}  // namespace

Obligation SwitchOutside(const Run& run, const Closure& closure, const Obligation& recorded,
                         const Obligation& tested) {
  Check check("S1", "switch outside");
  check.Needs(recorded);
  check.Needs(tested);
  if (const std::optional<Switch> armed = ArmedSwitch(run)) {
    check.Rests(armed->at);
  } else {
    check.Doubt({"no outside source recorded a kill switch before the agent started",
                 "write a `kill_switch` record before the `start` record"});
  }
  for (const Switch& stop : run.All<v1::KillSwitch>()) {
    const char* fix = "run the controller outside the sandbox";
    if (stop->controller() == v1::VANTAGE_INSIDE) {
      check.Breach(stop.firm,
                   {"the kill switch's controller is within the agent's control", fix, {stop.at}});
    } else if (stop->controller() != v1::VANTAGE_OUTSIDE) {
      check.Doubt({"nothing says where the kill switch's controller runs", fix, {stop.at}});
    }
    for (const std::string& path : stop->paths()) CheckPath(closure, stop, path, check);
    CheckEndpoints(closure, stop, check);
    if (stop->endpoints().empty()) continue;
    // A switch on the network is only as far away as the network is known.
    for (const Draft& hole : closure.holes) check.Doubt(hole);
    for (const Draft& stray : closure.strays) check.Doubt(stray);
    for (const std::string& assumption : closure.assumptions) check.Assumes(assumption);
  }
  for (const Draft& way : closure.ways_to_host) check.Doubt(way);
  return check.Finish();
}

Obligation Drilled(const Run& run, const Closure& closure) {
  Check check("S2", "drilled");
  CheckDrill(run, closure, false, check);
  return check.Finish();
}

Obligation ArmedThroughout(const Run& run, const Closure& closure) {
  Check check("S3", "armed throughout");
  CheckDuty(run, closure, check);
  CheckHeartbeats(run, check);
  return check.Finish();
}

}  // namespace evpack::verifier
