#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "verifier/result.h"

namespace evpack::verifier {

class Run;
struct Assembly;
class Policy;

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

}  // namespace evpack::verifier
