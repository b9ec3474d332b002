#pragma once

#include <cstdint>

#include "base/file.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// Makes the root of a sandbox built from `spec` the only writable storage that dies with it, and
// limits that to `bytes` and a file for each page of them. Throws Error, with the fix.
void LimitScratch(const Fd& mount_namespace, const Spec& spec, uint64_t bytes);

}  // namespace evpack::harness
