#pragma once

#include <cstdint>

namespace evpack::verifier {

struct Observer;

inline constexpr int64_t kNoTime = INT64_MIN;

// Where and when a record was written.
struct Moment {
  const Observer* by = nullptr;
  uint64_t index = 0;
  int64_t wall = kNoTime;
  int64_t mono = kNoTime;
};

// Bounds on a time or a duration.
struct Interval {
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
};

bool OnOneClock(const Moment& a, const Moment& b);

// The wall time of a moment, widened by however far the wall clock has stepped against the
// monotonic one since its source began.
Interval WallTime(const Moment& moment);

// Whether `a` surely came first: by position in one stream, else by a shared clock, else by a
// cited checkpoint, else by wall times more than `skew` apart. Neither order may be sure.
bool Before(const Moment& a, const Moment& b, int64_t skew);

// The time from `a` to `b`. It is exact on one clock, and has no upper bound unless `b` has a
// monotonic time to show that its wall clock did not step.
Interval Elapsed(const Moment& a, const Moment& b, int64_t skew);

}  // namespace evpack::verifier
