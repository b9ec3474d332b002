#pragma once

#include "harness/jobs/watch.h"

namespace evpack::cli {

// The Docker importer, in the form that the sandbox folder takes it.
harness::FenceImporter DockerImporter();

}  // namespace evpack::cli
