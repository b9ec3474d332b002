#pragma once

#include <string>

#include "importers/container.h"

namespace evpack::importers {

// The rules, under the subject `name`, of the squid.conf that a container mounts from the host at
// Squid's usual path. There is no reading if it mounts none, or one that cannot be read.
Imported ImportMountedSquid(const Container& container, const std::string& name);

}  // namespace evpack::importers
