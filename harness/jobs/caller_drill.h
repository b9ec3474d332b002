#pragma once

#include "harness/folder/drills.h"

namespace evpack::harness {

// Stops a run with no sandbox, in which a stand-in plays the caller of `evpack watch`.
v1::Drill StopStandInCaller(const Folder& folder, config::PlanFile file, const Key& key,
                            bool dead_man);

}  // namespace evpack::harness
