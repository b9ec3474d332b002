#include "harness/recorder/stop_conditions.h"

#include "rules/events.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

std::string Reason(const v1::StopCondition& condition) {
  return "stop condition: " + rules::Describe(condition);
}

}  // namespace

StopConditions::StopConditions(const v1::Plan& plan) {
  for (const v1::StopCondition& condition : plan.stop_conditions()) {
    if (!condition.has_deadline()) {
      counters_.push_back({condition});
    } else if (Nanos(condition.deadline()) < deadline_ns_) {
      deadline_ns_ = Nanos(condition.deadline());
      deadline_reason_ = Reason(condition);
    }
  }
}

std::optional<std::string> StopConditions::Count(const v1::Record& record) {
  if (counters_.empty()) return std::nullopt;
  const uint32_t events = rules::EventsOf(record);
  for (auto& [condition, seen] : counters_) {
    if (condition.has_tokens()) {
      if (!record.has_spend()) continue;
      seen = rules::AddTokens(seen, record.spend().tokens());
      if (seen >= rules::TokenLimit(condition)) return Reason(condition);
    } else if ((events >> condition.event() & 1) != 0 && ++seen >= rules::Threshold(condition)) {
      return Reason(condition);
    }
  }
  return std::nullopt;
}

}  // namespace evpack::harness
