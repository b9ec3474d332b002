#pragma once

#include <string_view>

#include "config/yaml.h"

namespace evpack::config {

// Moves the items of the lists under a policy's `also`, `also_2` and so on to the ends of its own
// lists, and removes those keys. Each item keeps its line. Throws Error.
void MergeAdditions(Node& policy, std::string_view file);

}  // namespace evpack::config
