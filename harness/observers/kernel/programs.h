#pragma once

#include <cstdint>
#include <vector>

#include "base/file.h"

namespace evpack::harness::kernel {

// A hold on the observer's programs in the kernel. Each costs every system call of the machine a
// little, so all runs of one build of evpack share one set. The first loads it, and the kernel
// removes it when the last hold ends, however that happens.
class Programs {
 public:
  enum Map { kContainers, kRuns, kRings, kDecoys };

  // Throws Error, with the fix.
  Programs();

  int map(Map which) const { return maps_[which].get(); }
  // How often, over the whole machine, the kernel has skipped a program because it was running
  // already. Only what comes in an interrupt is expected to be, and that is an answer.
  enum Sight { kOfActs, kOfAnswers };
  uint64_t Skipped(Sight sight) const;

 private:
  bool Join();
  void Load();

  Fd directory_;
  std::vector<Fd> maps_;
  std::vector<Fd> links_;
};

// Throws Error.
Fd NewRing();
// The number by which the whole machine knows a map.
uint32_t IdOfMap(int fd);

}  // namespace evpack::harness::kernel
