#pragma once

#include <string>
#include <vector>

#include "importers/activity.h"

namespace evpack::importers {

// Reads an HTTP Archive to its end. Broken JSON is a bad line, and ends the reading. Throws Error,
// starting with `name`, if the input cannot be read or has no `log.entries`.
void ReadHar(int fd, const std::string& name, ActivitySink& sink);

std::vector<std::string> HarBlindSpots();

}  // namespace evpack::importers
