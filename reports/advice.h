#pragma once

#include <string_view>

#include "verifier/codes.h"

namespace evpack::reports {

// Both are patterns, as review/phrase.h has them. Nothing else depends on their words.
struct Wording {
  verifier::Code code;
  std::string_view message;
  std::string_view fix = "";
};

// Where its message comes out empty, the finding keeps its own.
const Wording& WordingOfAdvice(verifier::Code code);

}  // namespace evpack::reports
