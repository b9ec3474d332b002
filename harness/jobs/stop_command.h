#pragma once

#include <optional>
#include <string>

#include "harness/recorder/recorder.h"

// The drill of a kill switch that is another harness's. Everything here throws Error.
namespace evpack::harness {

// Refuses options that cannot go with a stop command, and a name that is not the harness's to give.
void CheckStopCommand(const DrillOptions& options);

// Runs the command on the drill's container, and notes that switch and the time in `drill`. Returns
// how many containers survive it, if that is known.
std::optional<uint32_t> StopByCommand(Recorder& recorder, const Runtime& runtime,
                                      const DrillOptions& options, const std::string& container,
                                      v1::Drill& drill);

}  // namespace evpack::harness
