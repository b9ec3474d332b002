#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "verifier/result.h"

// What the forms for CI take from a result. Their readers limit sizes, so each text is clipped.
namespace evpack::reports {

inline constexpr size_t kLongestText = 1000;

// What is missing from a pack that is not whole says little about the run. So of such a pack only
// its refutations and what is wrong with the pack itself are worth listing.
bool IsWorthListing(const verifier::PackResult& pack, const verifier::Obligation& check,
                    const verifier::Finding& finding);

struct Aspect {
  std::string_view label;
  std::string text;
};

// Those that it has of its path, processes, evidence, fix and waiver.
std::vector<Aspect> AspectsOf(const verifier::Finding& finding);

// "No pack proves ..., or intent."
std::string NeverProvenSentence();

}  // namespace evpack::reports
