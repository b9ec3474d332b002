#pragma once

#include <string>

#include "config/place.h"
#include "review/suggest/proposal.h"

namespace evpack::review {

// The proposal as text to append to the policy whose top level is `policy`. It repeats none of that
// one's keys.
std::string Block(const Proposal& proposal, const config::Place& policy);

}  // namespace evpack::review
