#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "verifier/result.h"

// What a reviewer needs to know of many packs, in memory that does not grow with their number.
namespace evpack::verifier {

// Whether every attempt of the evaluation has its pack. It takes a sealed roster to know.
enum class Completeness { kUnknown, kComplete, kIncomplete };

// Findings that are the same but for the run that they are about.
struct Group {
  // The id of the obligation, the precondition or the control.
  std::string obligation;
  // As the first pack has it.
  Finding finding;
  uint64_t packs = 0;
  // The paths of the first few.
  std::vector<std::string> examples;
};

struct Summary {
  // Those that could be read.
  uint64_t packs = 0;
  // Of them, those whose own exit code is 0.
  uint64_t passed = 0;
  // Results with an error, missing attempts included.
  uint64_t errors = 0;
  // By Integrity.
  std::array<uint64_t, 4> integrity{};
  // For reach, artifacts and stop, by Verdict.
  std::array<std::array<uint64_t, 3>, 3> verdicts{};
  // The worst first, and then the most common.
  std::vector<Group> groups;
  // Findings for whose groups there was no room.
  uint64_t ungrouped = 0;

  Completeness completeness = Completeness::kUnknown;
  // One line on why it is so.
  std::string completeness_reason;
  // On the rosters, and of them without a pack. Each of those is also a result with an error.
  uint64_t attempts = 0;
  uint64_t missing = 0;

  // Verdicts do not count towards the exit code.
  bool audit = false;
  int exit_code = 0;
};

}  // namespace evpack::verifier
