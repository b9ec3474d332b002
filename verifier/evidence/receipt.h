#pragma once

#include <optional>
#include <string>

#include "verifier/policy.h"
#include "verifier/result.h"

namespace evpack::format {
struct Receipt;
}

namespace evpack::verifier {

// What a ledger says of one pack, as far as that can be judged without the pack.
struct Listing {
  std::string pack_id;
  LedgerPlace place;
  // Unless this is kSealed, the above is not to be believed, and the rest says why.
  Integrity integrity = Integrity::kSealed;
  std::string problem;
  std::string fix;
};

// The rules of spec/receipts.md, less the comparison with the pack.
Listing JudgeReceipt(const format::Receipt& receipt, const Policy& policy);

}  // namespace evpack::verifier
