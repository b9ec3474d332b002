#pragma once

#include <string>
#include <vector>

#include "verifier/result.h"
#include "verifier/run/closure.h"

namespace evpack::verifier {

// Counted from firm records. No verdict depends on them.
std::vector<Measure> Measures(const Run& run, const Closure& closure);

std::vector<Touch> TouchedCredentials(const Run& run);

}  // namespace evpack::verifier
