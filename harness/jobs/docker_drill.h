#pragma once

#include <optional>

#include "harness/folder/folder.h"

namespace evpack::harness {

// The folder's latest Docker drill of a sandbox like this one. Warns if there is none, or if its
// duty is over.
std::optional<SignedStream> DockerDrillFor(const Folder& folder, const v1::Fence& fence,
                                           const Tell& tell);

}  // namespace evpack::harness
