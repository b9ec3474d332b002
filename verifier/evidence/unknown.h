#pragma once

#include <optional>
#include <string>

#include "evpack/v1/records.pb.h"

namespace evpack::verifier {

// Describes the first field or enum value, at any depth, that this version does not know and may
// not ignore.
std::optional<std::string> FindUnknown(const v1::Record& record);

}  // namespace evpack::verifier
