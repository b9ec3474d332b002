#pragma once

#include <string>
#include <vector>

namespace evpack::verifier {
class Policy;
}

namespace evpack::review {

// A draft of the policy's `systems`, in YAML, from what these packs show going through that the
// policy does not yet approve. In comments, it adds the plan's `allow` for what a proxy learnt. It
// makes no assumption for the reviewer, and takes the signers at their word. Throws Error if a file
// is not a pack.
std::string SuggestSystems(const std::vector<std::string>& packs, const verifier::Policy& policy);

}  // namespace evpack::review
