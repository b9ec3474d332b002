#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"

namespace evpack::harness {

// A plan's stop conditions as a run goes on.
class StopConditions {
 public:
  explicit StopConditions(const v1::Plan& plan);

  // Returns the reason to stop, if a condition has tripped.
  std::optional<std::string> Count(const v1::Record& record);
  // The earliest deadline, from the start. INT64_MAX if there is none.
  int64_t deadline_ns() const { return deadline_ns_; }
  const std::string& deadline_reason() const { return deadline_reason_; }

 private:
  struct Counter {
    v1::StopCondition condition;
    // Events, or tokens.
    uint64_t seen = 0;
  };

  std::vector<Counter> counters_;
  int64_t deadline_ns_ = INT64_MAX;
  std::string deadline_reason_;
};

}  // namespace evpack::harness
