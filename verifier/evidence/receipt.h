#pragma once

#include <string>

#include "verifier/policy.h"
#include "verifier/verdict.h"

namespace evpack::format {
struct Receipt;
}

namespace evpack::verifier {

// What a ledger says of one pack, as far as that can be judged without the pack.
struct Inclusion {
  std::string pack_id;
  LedgerPosition position;
  // Unless this is kSealed, the above is not to be believed, and `problem` says why.
  Integrity integrity = Integrity::kSealed;
  Statement problem;
};

// The rules of spec/receipts.md, less the comparison with the pack.
Inclusion JudgeReceipt(const format::Receipt& receipt, const Policy& policy);

}  // namespace evpack::verifier
