#pragma once

#include <cstdint>

#include "evpack/v1/records.pb.h"

// Stop conditions, as the enforcer and the judge both count them.
namespace evpack::rules {

// The events that a record surely is, as bits: 1 << v1::Event.
uint32_t EventsOf(const v1::Record& record);

// The coverage that an observer needs to see every such event.
v1::Coverage CoverageOf(v1::Event event);

// The number of events at which a condition trips.
uint64_t Threshold(const v1::StopCondition& condition);
// The same in tokens, for a condition that has them.
uint64_t TokenLimit(const v1::StopCondition& condition);

// A sum that stays at the highest value instead of wrapping.
constexpr uint64_t AddTokens(uint64_t a, uint64_t b) {
  return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

// "3 blocked_request events", "the deadline of 10 min", "the limit of 5000 tokens".
std::string Describe(const v1::StopCondition& condition);

}  // namespace evpack::rules
