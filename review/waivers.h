#pragma once

#include <cstdint>

#include "review/result.h"

namespace evpack::verifier {
class Policy;
}

namespace evpack::review {

// Marks the findings that the policy waives at the wall time `at`. It changes no verdict.
void ApplyWaivers(const Policy& policy, int64_t at, PackResult& pack);

}  // namespace evpack::review
