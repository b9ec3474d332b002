#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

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

// The time from `a` to `b`. It is exact on one clock, and has no upper bound unless `b` has a
// monotonic time to show that its wall clock did not step.
Interval Elapsed(const Moment& a, const Moment& b, int64_t skew);

// Stands for any number of one source's records, by the first and the last by each way of placing
// them. If any of them is placed before or after some other record, then so is one of these.
class Span {
 public:
  void Add(const Moment& at);
  std::vector<Moment> Edges() const;

 private:
  struct Edge {
    int64_t key = INT64_MIN;
    Moment at;
  };

  Moment first_;
  Moment last_;
  // For the records without a monotonic time, and for those with one.
  std::array<std::array<Edge, 5>, 2> extremes_;
};

}  // namespace evpack::verifier
