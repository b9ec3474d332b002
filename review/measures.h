#pragma once

#include <vector>

#include "review/result.h"
#include "verifier/run/closure.h"

namespace evpack::review {

// Whether every such record was seen, so that a count of them is whole and none means none.
bool FullyWatched(const Run& run, const Closure& closure, v1::Coverage coverage);

// Counted from firm records. No verdict depends on them.
std::vector<Measure> Measures(const Run& run, const Closure& closure);

std::vector<Touch> TouchedCredentials(const Run& run);

}  // namespace evpack::review
