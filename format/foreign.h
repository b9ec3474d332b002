#pragma once

#include <string>

#include "format/input.h"

namespace evpack::format {

// Throws Error, starting with `name` and saying what the input seems to be, unless it starts as a
// pack does.
void RefuseForeign(Input& input, const std::string& name);

}  // namespace evpack::format
