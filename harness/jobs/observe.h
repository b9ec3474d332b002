#pragma once

#include <functional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"

// The recorder's parts one by one, for a harness that writes its own pack. None needs a key or a
// folder. Everything here throws Error, with the fix.
namespace evpack::harness {

// Gets a record with only its body set.
using Yield = std::function<void(const v1::Record&)>;

// Has the blind spots of the parts below, and no coverage: that is for their caller to claim.
v1::Source SourceOfParts();

// The first container is the agent's. At the start all must be running, and the environment, the
// credentials and the stores come too.
void ObserveFence(const std::vector<std::string>& containers, v1::Phase phase, const Yield& yield);

// `containers` are as for ObserveFence.
void ObserveProbes(const std::vector<std::string>& containers, const Yield& yield);

// Notes what the paths hold, calls `meanwhile`, and then yields what has changed, and which other
// runs had them. Those know this one by `run_id`.
void ObserveOutputs(const std::vector<std::string>& paths, const std::string& run_id,
                    const std::function<void()>& meanwhile, const Yield& yield);

}  // namespace evpack::harness
