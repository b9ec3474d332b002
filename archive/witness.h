#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/note.h"

namespace evpack::v1 {
class Policy;
}

// The client of C2SP tlog-witness v1.0.0.
namespace evpack::archive {

struct WitnessOutcome {
  // `name+id`.
  std::string witness;
  // Of its stored cosignature of the checkpoint, which may be from an earlier round.
  std::optional<int64_t> cosigned;
  // Why it gave none now. It may quote the witness, and is not safe to print.
  std::string problem;
  // The problem is a sign of a rollback, a fork or damage.
  bool contradicts = false;
};

struct WitnessRound {
  format::Checkpoint checkpoint;
  // One for each of the policy's witnesses.
  std::vector<WitnessOutcome> outcomes;
  // Set if a quorum, and at least one witness, has cosigned.
  std::optional<int64_t> witnessed;
};

// Asks each witness that has a URL to cosign the ledger's last checkpoint, and stores the
// cosignatures that verify. Adders may be at work. Throws Damaged or Error for the ledger alone.
WitnessRound AskWitnesses(const std::string& folder, const v1::Policy& policy);

}  // namespace evpack::archive
