#pragma once

#include <optional>
#include <string>

#include "verifier/run/closure.h"
#include "verifier/run/run.h"

namespace evpack::verifier {

// The firm record that says that a system dies with the run, unless another record denies it.
std::optional<Moment> OwnedStore(const Run& run, const std::string& system);

// Without the agent's mounts, nothing says where its files went or what should have been scanned.
void RequireMounts(const Closure& closure, Check& check);

// The destinations at which a request cannot store anything.
const rules::DestinationSet& ReadOnly();

}  // namespace evpack::verifier
