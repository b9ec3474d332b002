#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "review/result.h"
#include "verifier/circumstances.h"

namespace evpack::verifier {
struct Case;
}

// A pack shows only the drills that its harness chose to pin, so an audit gathers the failed ones
// of all packs, and has each run judged again with those that may bear on it.
namespace evpack::review {

// The wall times at which a drill that failed elsewhere may count against a run.
struct DrillWindow {
  // For an ordinary drill, and for a dead-man one.
  int64_t from = INT64_MAX;
  int64_t dead_man_from = INT64_MAX;
  int64_t until = INT64_MIN;
};

DrillWindow DrillWindowOf(const Case& judged);

class DrillHistory {
 public:
  void Add(const std::vector<FailedDrill>& drills);
  // In order of time.
  std::vector<FailedDrill> Within(const DrillWindow& window) const;
  std::vector<FailedDrill> All() const { return Within({INT64_MIN, INT64_MIN, INT64_MAX}); }

 private:
  // By wall time and id, so that a drill in many packs is held once.
  std::map<std::pair<int64_t, std::string>, FailedDrill> drills_;
};

}  // namespace evpack::review
