#pragma once

#include <string>
#include <vector>

#include "harness/runtimes/bubblewrap/spec.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// Has the engine write files that anyone may read into a container, with the folders above them.
// A path is absolute, and of at most 100 bytes. Throws Error, as it does for a read-only root.
// `marks` are empty files that anyone may write to.
void CopyInto(const DockerEngine& engine, const std::string& id, const std::vector<OwnFile>& files,
              const std::vector<std::string>& marks = {});

}  // namespace evpack::harness
