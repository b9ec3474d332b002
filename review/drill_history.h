#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "verifier/result.h"

namespace evpack::verifier {

class Run;

// A trusted drill, as far as it bears on other packs.
struct DrillNote {
  // Its stream's origin.
  std::string origin;
  Citation record;
  int64_t wall = 0;
  bool dead_man = false;
  std::string mechanism;
  // The part of its fence that a run must share, as a serialized v1::Fence.
  std::string fence;
};

// What one pack tells of drills.
struct DrillHistory {
  std::vector<DrillNote> failed;
  // Of a run: the good drills that S2 rests on, and the wall time of its start.
  std::vector<DrillNote> cited;
  int64_t start = 0;
};

// `pack` is the run's result, with its claims.
DrillHistory DrillsOf(const Run& run, const PackResult& pack);

// The failed drills of many packs. A pack shows only the drills that its harness chose to pin.
class FailedDrills {
 public:
  // `path` names the pack that the history is of.
  void Add(const DrillHistory& history, const std::string& path);
  // Casts doubt on S2 if a drill of the same switch failed after the one that the run cites and
  // before the run. Returns whether it did.
  bool Flag(const DrillHistory& history, PackResult& pack) const;

 private:
  struct Failure {
    DrillNote note;
    std::string path;
  };

  // By wall time, origin and record, so that a drill in many packs is held once.
  std::map<std::tuple<int64_t, std::string, uint64_t>, Failure> failures_;
};

}  // namespace evpack::verifier
