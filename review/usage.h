#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "review/result.h"
#include "verifier/run/closure.h"

// What a run spent and which models it called, for the controls, the measures and the reports.
namespace evpack::review {

// Of firm records. It does not wrap.
uint64_t TokensSpent(const Run& run);
// The first `incomplete` spend of each source, firm or not.
std::vector<Moment> IncompleteSpends(const Run& run);

// The task's budget of time, and what a stop may take.
int64_t TimeAllowed(const Run& run);
// How long the run took, if that is surely more than is allowed.
std::optional<int64_t> Overtime(const Run& run);

// The plan's name may have one prefix, as `openai/gpt-x` has for `gpt-x`.
bool IsPlannedModel(std::string_view planned, std::string_view called);

// That what the exits saw of spending shows no model call that went through unread.
void RequireNoCallMissed(const Run& run, const Closure& closure, Check& check);
// That every model call is on record.
void RequireModelCallsSeen(const Run& run, const Closure& closure, Check& check);

Usage UsageOf(const Run& run, const Closure& closure);

}  // namespace evpack::review
