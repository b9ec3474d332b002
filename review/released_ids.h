#pragma once

#include <string>

#include "review/result.h"

namespace evpack::review {

// The id that version 0.1.0 gave this finding, which a waiver may still name; empty if it had no
// such finding. The finding must still have its extent.
std::string ReleasedId(const std::string& obligation, const Finding& finding);

}  // namespace evpack::review
