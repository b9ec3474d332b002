#pragma once

#include <string>
#include <vector>

#include "harness/folder/folder.h"
#include "harness/folder/supervisor.h"

// The files in a folder's `drills`. Their names give their order, and what they hold says which
// runs they serve.
namespace evpack::harness {

// How one runtime's sandboxes are stopped.
struct SwitchKind {
  // For `KillSwitch.mechanism`.
  const char* mechanism;
  // What its survivors are, as in "process".
  const char* unit;
  // Of its drills' files. It ends in `drill`.
  const char* extension;
  // The options with which `evpack drill` tests it, each after a space.
  const char* drill_options;
  // If set, a run's warning names this option, with the run's pack, instead.
  const char* by_pack = nullptr;
  // Where its drills are kept.
  const char* folder = "drills";
};

inline constexpr std::string_view kDrillInterrupted =
    "the drill was interrupted, and nothing was signed";

// What S2 compares, serialized.
std::string DrilledPart(const v1::Fence& fence);

// Whether it left survivors, or was slower than the folder's policy, or else the default, allows.
bool DrillFailed(const v1::Drill& drill, const Folder& folder);
// Whether the folder's policy would refuse a duty window of that length.
bool DutyTooLong(int64_t length_ns, const Folder& folder);

// Returns the new file's path. It is the latest, even if a wrong clock named an earlier one.
std::string SaveDrill(const Folder& folder, const SwitchKind& kind, const std::string& bytes);

// The drills for a run with this fence to pin: the latest of each sort, ordinary and dead-man. It
// warns if they will not prove `stop`. `dead_man` says whether the run has such a switch, and
// `pack` is its path.
std::vector<SignedStream> ChooseDrills(const Folder& folder, const SwitchKind& kind,
                                       const v1::Fence& fence, bool dead_man,
                                       const std::string& pack, const Tell& tell);

}  // namespace evpack::harness
