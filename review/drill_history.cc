#include "review/drill_history.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"
#include "verifier/run/fence.h"
#include "verifier/run/run.h"

namespace evpack::verifier {
namespace {

constexpr std::string_view kDrilledId = "S2";

bool OfOneSwitch(const DrillNote& one, const DrillNote& other) {
  v1::Fence first;
  v1::Fence second;
  return one.mechanism == other.mechanism && first.ParseFromString(one.fence) &&
         second.ParseFromString(other.fence) && !FirstDifference(first, second);
}

// The good drill that the failure would have displaced, had the run pinned both; or null.
const DrillNote* Displaced(const DrillHistory& history, const DrillNote& failure) {
  const DrillNote* latest = nullptr;
  const auto rank = [&](const DrillNote& note) {
    return std::pair(note.dead_man == failure.dead_man, note.wall);
  };
  for (const DrillNote& cited : history.cited) {
    if (latest == nullptr || rank(cited) > rank(*latest)) latest = &cited;
  }
  const bool between =
      latest != nullptr && latest->wall < failure.wall && failure.wall < history.start;
  return between && OfOneSwitch(*latest, failure) ? latest : nullptr;
}

}  // namespace

DrillHistory DrillsOf(const Run& run, const PackResult& pack) {
  const std::vector<Obligation>& stop = pack.claims.back().obligations;
  const Obligation& drilled = *std::ranges::find(stop, kDrilledId, &Obligation::id);
  DrillHistory history{.start = run.start ? run.start->wall : INT64_MIN};
  for (const Fact<v1::Drill>& drill : run.Anywhere<v1::Drill>()) {
    if (!drill.firm) continue;
    const DrillNote note{drill.at.by->stream->header.Origin(),
                         Cite(drill.at),
                         drill.at.wall,
                         drill->dead_man(),
                         drill->kill_switch().mechanism(),
                         WhatIsDrilled(drill->fence()).SerializeAsString()};
    const bool slow =
        drill->has_requested_ns() && drill->has_ended_ns() &&
        Minus(drill->ended_ns(), drill->requested_ns()) > Nanos(run.policy.limits().stop_within());
    if (drill->survivors() > 0 || slow) {
      history.failed.push_back(note);
    } else if (std::ranges::count(drilled.records, note.record) > 0) {
      history.cited.push_back(note);
    }
  }
  return history;
}

void FailedDrills::Add(const DrillHistory& history, const std::string& path) {
  for (const DrillNote& note : history.failed)
    failures_.try_emplace({note.wall, note.origin, note.record.index}, Failure{note, path});
}

bool FailedDrills::Flag(const DrillHistory& history, PackResult& pack) const {
  if (history.cited.empty()) return false;
  const int64_t oldest = std::ranges::min(history.cited, {}, &DrillNote::wall).wall;
  for (auto found = failures_.lower_bound({oldest, "", 0});
       found != failures_.end() && found->second.note.wall < history.start; ++found) {
    const auto& [failure, path] = found->second;
    const DrillNote* cited = Displaced(history, failure);
    if (cited == nullptr) continue;
    Claim& stop = pack.claims.back();
    Obligation& drilled = *std::ranges::find(stop.obligations, kDrilledId, &Obligation::id);
    drilled.findings.push_back(
        {.message = "the run cites a good drill, but a newer drill of the same switch had failed",
         .fix = Printable(
             fmt::format("find out why the drill of {} failed, in {}; mend the stop path, "
                         "drill again, and record the run again",
                         FormatTime(failure.wall), path)),
         .records = {cited->record}});
    drilled.verdict = std::max(drilled.verdict, Verdict::kUnproven);
    drilled.summary.clear();
    stop.verdict = std::max(stop.verdict, Verdict::kUnproven);
    return true;
  }
  return false;
}

}  // namespace evpack::verifier
