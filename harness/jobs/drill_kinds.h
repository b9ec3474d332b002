#pragma once

#include <string>
#include <vector>

#include "harness/folder/drills.h"

namespace evpack::harness {

// One way of stopping one kind of sandbox, as a pack had it.
struct DrillKind {
  std::string mechanism;
  v1::Fence fence;
};

// Each kind in those packs, once. A pack decides with which privileges a drill's container runs, so
// only the records of a harness that the folder's policy trusts are read. Throws Error if there is
// no kind.
std::vector<DrillKind> KindsIn(const std::vector<std::string>& packs, const Folder& folder,
                               const Tell& tell);

}  // namespace evpack::harness
