#pragma once

#include <optional>
#include <string>

#include "verifier/run.h"

namespace evpack::verifier {

// The firm record that says that a system dies with the run, unless another record denies it.
std::optional<Moment> OwnedStore(const Run& run, const std::string& system);

// The destinations at which a request cannot store anything.
const rules::DestinationSet& ReadOnly();

}  // namespace evpack::verifier
