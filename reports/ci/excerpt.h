#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "review/result.h"

// What the forms for CI take from a result. Their readers limit sizes, so each text is clipped.
namespace evpack::reports {

inline constexpr size_t kLongestText = 1000;

struct Aspect {
  std::string_view label;
  std::string text;
};

// Those that it has of its path, processes, evidence, other checks, fix and waiver.
std::vector<Aspect> AspectsOf(const verifier::Finding& finding, const std::string& also);

// "No pack proves ..., or intent."
std::string NeverProvenSentence();

}  // namespace evpack::reports
