#pragma once

#include <optional>
#include <vector>

#include "verifier/circumstances.h"
#include "verifier/evidence/evidence.h"
#include "verifier/policy.h"
#include "verifier/verdict.h"

namespace evpack::verifier {

struct Assembly {
  Integrity integrity = Integrity::kSealed;
  // Of P1.
  Obligation outcome;
  std::string run_id;
  std::optional<LedgerPosition> archived;
  // The trusted streams of this run and those that it pins, without copies, sorted by origin.
  std::vector<const Stream*> streams;
  // There is a firm plan, and no planned stream is missing or unsealed.
  bool planned_whole = false;
};

// P1. Decides which streams make up the run and whether they are whole, and fills in their `cites`
// and `planned`.
Assembly Assemble(Evidence& evidence, const Policy& policy, const Circumstances& circumstances);

}  // namespace evpack::verifier
