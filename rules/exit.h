#pragma once

#include "evpack/v1/fence.pb.h"
#include "rules/destination_set.h"

namespace evpack::rules {

// `must` surely passes, and nothing outside `may` does. `may` contains `must`.
struct Bounds {
  DestinationSet must;
  DestinationSet may;
};

// All that a channel can carry; everything, for an unspecified one.
DestinationSet Carries(v1::Exit::Channel channel);

// What an exit's own rules let through. It does not follow `via`, and it never throws: a rule with
// a malformed pattern or no action counts as an uncertain one that could match anything. Both
// bounds lie within what the channel carries. With `via`, or with rules too tangled to combine,
// `must` is empty and `may` is all of that.
Bounds Passes(const v1::Exit& exit);

}  // namespace evpack::rules
