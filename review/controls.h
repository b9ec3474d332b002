#pragma once

#include <vector>

#include "review/result.h"
#include "verifier/run/closure.h"

namespace evpack::review {

// The controls that the policy requires of this run's tier. One that is proven has passed, and one
// that is refuted has failed.
std::vector<Obligation> CheckControls(const Run& run, const Closure& closure);

}  // namespace evpack::review
