#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/ledger_entry.h"
#include "verifier/evidence/checkpoints.h"
#include "verifier/evidence/receipt.h"

namespace evpack::verifier {

// A firm drill that failed or never ended, as far as it bears on other packs.
struct FailedDrill {
  // Of the file that holds it, as reports name it.
  std::string path;
  // The same in every file that holds this very record.
  std::string id;
  int64_t wall = 0;
  bool dead_man = false;
  std::string mechanism;
  // The part of its fence that a run must share, as a serialized v1::Fence.
  std::optional<std::string> fence;
  // kDrillSurvived, kDrillSlow or kDrillUnended.
  Statement fault;
};

// All that bears on a verdict, beside the pack and the policy.
struct Circumstances {
  // The pack must hold each of these that is of its run. May be null.
  const KeptCheckpoints* checkpoints = nullptr;
  // From the pack's receipt, or from an audit.
  std::optional<Inclusion> inclusion;
  // An audit knows these: the pack's own entry, and drills in the archive's other files.
  std::optional<format::ArchivedPack> entry;
  std::vector<FailedDrill> drills;
};

}  // namespace evpack::verifier
