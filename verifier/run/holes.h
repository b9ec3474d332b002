#pragma once

#include "verifier/run/closure.h"

namespace evpack::verifier {

// Fills in the closure's holes and its ways to the host, as spec/claims.md lists them.
void FindHoles(const Run& run, Closure& closure);

// With the path to the node, and the records along it.
void AddHole(const Node& node, Draft draft, Closure& closure);

}  // namespace evpack::verifier
