#pragma once

#include <optional>

#include "evpack/v1/records.pb.h"
#include "verifier/verdict.h"

namespace evpack::verifier {

// The first field or enum value, at any depth, that this version does not know and may
// not ignore.
std::optional<Statement> FindUnknown(const v1::Record& record);

}  // namespace evpack::verifier
