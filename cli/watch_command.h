#pragma once

#include "sandbox/watch.h"

namespace evpack::cli {

// The Docker importer, in the form that the sandbox folder takes it.
sandbox::FenceImporter DockerImporter();

}  // namespace evpack::cli
