#pragma once

#include <optional>

#include "review/result.h"
#include "verifier/run/closure.h"

namespace evpack::review {

// For a finding about a tool or a copy: why the policy does not cover it, and the lines that would.
std::optional<Statement> AdviseOnPolicy(const Run& run, const Closure& closure,
                                        const Statement& what);

}  // namespace evpack::review
