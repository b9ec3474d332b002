#pragma once

#include <string>
#include <vector>

#include "verifier/run/closure.h"

// "Tools", in spec/claims.md.
namespace evpack::verifier {

// The system that a tool's must relay to, if the tool starts processes or uses local sockets.
inline constexpr const char* kHostProcesses = "host-processes";

// The name that a pin's `task` must match. It is empty unless the plan is vouched.
const std::string& TaskOf(const Run& run);

// The policy's systems that stand for a tool that runs outside the sandbox.
std::vector<const System*> SystemsFor(const Run& run, const v1::Tool& tool);

// Where a connection went.
v1::Request TargetOf(const v1::ToolEffect& effect);

// Whether a tool that relays to this system may have the effect.
bool TakesIn(const System& onward, const v1::ToolEffect& effect);

// The systems that stand for the effect's tool, and are not said to relay to where it went.
std::vector<const System*> Contradicted(const Run& run, const Closure& closure,
                                        const v1::ToolEffect& effect);
// The effects for which the policy has no `relays_to`, and the finding about one.
std::vector<Signed<v1::ToolEffect>> UncoveredEffects(const Run& run, const Closure& closure);
Draft Uncovered(const Signed<v1::ToolEffect>& effect);

}  // namespace evpack::verifier
