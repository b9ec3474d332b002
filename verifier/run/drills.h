#pragma once

#include <optional>
#include <vector>

#include "verifier/run/run.h"

namespace evpack::verifier {

// The kill switch that drills are compared with, and the cause of all that follows if there is
// none.
std::optional<Signed<v1::KillSwitch>> SwitchOf(const Run& run);
inline std::string NoSwitchIn(const Run& run) { return run.start ? "no switch" : run.lack; }
// The cause of what a new `evpack drill` would mend, since it gives a drill and a duty window.
inline constexpr const char* kNoDrill = "no drill";

// How it failed or that it never ended, if so. The kind of drill is the first argument.
std::optional<Statement> FaultOf(const v1::Drill& drill, const Policy& policy, Code kind);

// A signer may give two streams one origin, so this is made of what the record says too.
std::string IdOf(const Signed<v1::Drill>& drill);

// All that a pack tells an archive's other packs. Their paths are empty.
std::vector<FailedDrill> FailedDrills(const Run& run);

}  // namespace evpack::verifier
