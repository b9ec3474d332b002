#pragma once

#include <string>
#include <vector>

#include "review/result.h"

// Which findings a person is shown. Only the JSON report lists the others.
namespace evpack::review {

// What is missing from a pack that is not whole says little about the run, and an obligation may
// hold only because the records that would break it are lost. So only P1 and refutations tell.
bool Tells(const PackResult& pack, const Obligation& check, Verdict verdict);

// It points into the pack.
struct Cause {
  const Obligation* check;
  const Finding* finding;
  // The other checks that fail for the same reason.
  std::vector<const Obligation*> also;

  // Whether it fails one of these.
  bool Fails(const std::vector<Obligation>& checks) const;
  // "A1, A2".
  std::string AlsoIds() const;
};

// One for each thing to mend, in the order of AllChecks. A finding that depends on another is left
// out, unless that is waived and it is not.
std::vector<Cause> CausesOf(const PackResult& pack);

}  // namespace evpack::review
