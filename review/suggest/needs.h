#pragma once

#include <set>
#include <string>

#include "review/suggest/proposal.h"
#include "verifier/judge.h"

// What one run needs of a policy. The case was judged under the policy and the proposal so far.
namespace evpack::review {

// All but outputs.
void GatherNeeds(const verifier::Case& judged, Proposal& proposal);

// For the run's writable mounts and copies, less those in `approved`. `policy_path` may be empty.
void GatherOutputs(const verifier::Case& judged, const std::string& policy_path,
                   const std::set<std::string>& approved, Proposal& proposal);

}  // namespace evpack::review
