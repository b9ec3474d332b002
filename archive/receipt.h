#pragma once

#include <cstdint>
#include <vector>

#include "archive/cosignatures.h"
#include "archive/ledger.h"
#include "format/receipt.h"

namespace evpack::archive {

// The receipts that an entry can have, best first: by the checkpoint that was witnessed earliest,
// and by the latest, whose key may have taken over from a revoked one. Unless `needs_witnesses`,
// those by its own checkpoint and by the last one follow. Throws Damaged.
std::vector<format::Receipt> MakeReceipts(const Ledger& ledger, uint64_t index,
                                          const Cosignatures& cosignatures, bool needs_witnesses);

}  // namespace evpack::archive
