#pragma once

#include "harness/runtimes/caller/runtime.h"

namespace evpack::harness {

// Records a run with no sandbox as `evpack watch` does, in a pack that is open. Returns whether it
// was sealed.
bool ServeCaller(Recorder& recorder, Caller& caller, CallerRuntime& runtime);

}  // namespace evpack::harness
