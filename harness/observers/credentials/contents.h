#pragma once

#include <string_view>

#include "harness/observers/credentials/known_files.h"

namespace evpack::harness::secrets {

enum class Holds {
  kNothing,
  // In a mixed file, one that is no placeholder.
  kSecret,
  // Of a shape that its issuer is known to use. Only a mixed file is said to hold one.
  kToken,
};

// Takes time in proportion to the size.
Holds WhatItHolds(const KnownFile& kind, std::string_view bytes);

}  // namespace evpack::harness::secrets
