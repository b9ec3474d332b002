#pragma once

#include <optional>

#include "rules/destination_set.h"

namespace evpack::rules {

// What a rule matches, less its exceptions. Nothing if one of its patterns is malformed.
std::optional<DestinationSet> Scope(const v1::Rule& rule);

}  // namespace evpack::rules
