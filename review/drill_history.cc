#include "review/drill_history.h"

#include <algorithm>

#include "base/time.h"
#include "schema/values.h"
#include "verifier/judge.h"

namespace evpack::review {

DrillWindow DrillWindowOf(const Case& judged) {
  const Run& run = judged.run;
  if (!run.start) return {};
  const std::vector<Obligation>& stop = judged.judgement.claims.back().obligations;
  const std::vector<Citation>& cited = std::ranges::find(stop, "S2", &Obligation::id)->records;
  const int64_t oldest = Minus(run.start->wall, Nanos(run.policy.limits().drill_age()));
  // Pinned streams may share a name, so a citation may fit several drills: the earliest counts.
  std::map<bool, int64_t> passed;
  for (const auto& drill : run.Anywhere<v1::Drill>()) {
    if (std::ranges::count(cited, Cite(drill.at)) == 0) continue;
    int64_t& wall = passed.try_emplace(drill->dead_man(), INT64_MAX).first->second;
    wall = std::min(wall, drill.at.wall);
  }
  const auto from = [&](bool dead_man) {
    return passed.contains(dead_man) ? passed[dead_man] : oldest;
  };
  return {from(false), from(true), run.finish ? run.finish->wall : INT64_MAX};
}

void DrillHistory::Add(const std::vector<FailedDrill>& drills) {
  for (const FailedDrill& drill : drills) {
    FailedDrill& held = drills_.try_emplace({drill.wall, drill.id}, drill).first->second;
    // So that it does not matter which pack was examined first.
    held.path = std::min(held.path, drill.path);
  }
}

std::vector<FailedDrill> DrillHistory::Within(const DrillWindow& window) const {
  std::vector<FailedDrill> within;
  for (auto found = drills_.lower_bound({std::min(window.from, window.dead_man_from), ""});
       found != drills_.end() && found->second.wall <= window.until; ++found) {
    const FailedDrill& drill = found->second;
    if (drill.wall >= (drill.dead_man ? window.dead_man_from : window.from))
      within.push_back(drill);
  }
  return within;
}

}  // namespace evpack::review
