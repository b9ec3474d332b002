#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/fence.pb.h"
#include "review/result.h"
#include "verifier/policy.h"

// Questions about fences that were read from configuration, before any run. The first reading is
// the workload's: the agent's own, or that of the only enforcer that it goes through.
namespace evpack::review {

using Readings = std::vector<v1::FenceReading>;

struct Answer {
  // From least to most reachable.
  enum Word { kDeny, kMaybe, kAllow };
  Word word = kDeny;
  // Safe to print.
  Remark reason;
};

// Whether the workload, or a peer for it, can reach any of `target`.
Answer CanReach(const Readings& readings, const v1::Destinations& target);

// What the fences let through, in lines that are safe to print.
std::vector<Remark> DescribeFences(const Readings& readings);

struct PlacedFinding {
  std::string obligation;
  // It cites no records, since there are none.
  Finding finding;
  // Empty if no one line is to blame.
  v1::Origin origin;
  // A destination that shows the problem, if one does.
  std::string example;
  // It does not follow from another.
  bool is_cause = false;
};

struct ConfigResult {
  Verdict verdict = Verdict::kProven;
  std::vector<PlacedFinding> findings;
  std::vector<Statement> assumptions;
};

// R2, A1 and A2, as they would come out in a run with these fences and all other evidence in order.
ConfigResult JudgeConfig(const Readings& readings, const Policy& policy);

}  // namespace evpack::review
