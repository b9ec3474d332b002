#pragma once

#include <string>

#include "verifier/result.h"

namespace evpack::verifier {

struct Overview {
  Integrity integrity = Integrity::kUnsealed;
  std::string text;
};

// What a pack says the agent could do and did, whoever signed it. It gives no verdict. Throws
// Error if `path` is not a pack.
Overview Summarise(const std::string& path);

}  // namespace evpack::verifier
