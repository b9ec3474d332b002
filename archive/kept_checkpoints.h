#pragma once

#include <string>
#include <vector>

#include "format/note.h"

namespace evpack::v1 {
class Policy;
}

namespace evpack::archive {

// A ledger's checkpoint that an auditor kept.
struct KeptLedger {
  format::Checkpoint checkpoint;
  // FILE:LINE.
  std::string place;
};

// Reads every ledger checkpoint in the files, whatever stands around them. Throws Error if a file
// has none, or one that no `archive` key of the policy signed, revoked or not.
std::vector<KeptLedger> ReadKeptLedgers(const std::vector<std::string>& files,
                                        const v1::Policy& policy);

}  // namespace evpack::archive
