#pragma once

#include "verifier/run/closure.h"

// "Open networks", in spec/claims.md.
namespace evpack::verifier {

// What a leg may pass that the policy does not approve.
rules::DestinationSet Unapproved(const Leg& leg, const Policy& policy);

// Sets `filtering` and `of_open_network`, and assumes that no open network leads to control of the
// host.
void MarkOpenNetworks(Closure& closure);

}  // namespace evpack::verifier
