#pragma once

#include <optional>
#include <string>
#include <vector>

#include "review/summary.h"

namespace evpack::review {

struct Suggestion {
  // YAML to append to the policy. It starts with a line break, and may be only comments.
  std::string block;
  // If not, the policy is laid out so that no text can follow it.
  bool appendable = true;
  // The packs, as they are judged under the policy and the block.
  Summary outcome;
  // Why some files in the folders were not read; the first few.
  std::vector<std::string> unread;
};

// The least that a policy must add for these packs, or folders of packs, to be proven. With no
// policy, it is for the one that `evpack init` writes; and unless the policy has keys, the signers
// are taken at their word. Throws Error if one of `paths` is neither a pack nor holds one.
Suggestion Suggest(const std::vector<std::string>& paths,
                   const std::optional<std::string>& policy_path);

}  // namespace evpack::review
