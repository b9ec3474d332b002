#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/note.h"
#include "verifier/policy.h"

namespace evpack::verifier {

// A checkpoint that a writer handed to another machine during the run.
struct KeptCheckpoint {
  format::Checkpoint checkpoint;
  // FILE:LINE.
  std::string line;
};
// By origin.
using KeptCheckpoints = std::map<std::string, std::vector<KeptCheckpoint>>;

// Adds the signed notes that stand one after another in `text`. The last may be cut short, as by a
// crash. Throws Error if there is none, or if one is not signed by a key of the policy.
void AddCheckpoints(std::string_view text, const std::string& name, const Policy& policy,
                    KeptCheckpoints& kept);

}  // namespace evpack::verifier
