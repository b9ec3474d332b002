#pragma once

#include <optional>
#include <vector>

#include "verifier/evidence/checkpoints.h"
#include "verifier/evidence/evidence.h"
#include "verifier/evidence/receipt.h"
#include "verifier/policy.h"
#include "verifier/result.h"

namespace evpack::verifier {

struct Assembly {
  Integrity integrity = Integrity::kSealed;
  Obligation outcome;
  std::string run_id;
  std::optional<LedgerPlace> archived;
  // The trusted streams of this run and those that it pins, without copies, sorted by origin.
  std::vector<const Stream*> streams;
};

// Decides which streams make up the run and whether they are whole, and fills in their `cites`.
// With a listing, the evidence must have its identity.
Assembly Assemble(Evidence& evidence, const Policy& policy, const KeptCheckpoints& kept = {},
                  const std::optional<Listing>& listing = {});

}  // namespace evpack::verifier
