#pragma once

#include <string>
#include <vector>

#include "config/yaml.h"
#include "importers/fence.h"

namespace evpack::importers {

// What `docker inspect` printed or an engine answered, already parsed.
struct Inspection {
  // Stands for the file, in messages and origins.
  std::string name;
  // Each is a container, a network, a volume, or a list of those.
  std::vector<config::Node> documents;
};

// As ImportDocker, for one or more inspections in place of `query.files`. The keys of `query.as`
// are not checked.
Imported ImportInspections(std::vector<Inspection> inspections, const FenceQuery& query);

}  // namespace evpack::importers
