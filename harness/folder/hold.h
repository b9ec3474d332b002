#pragma once

#include <string>

#include "harness/folder/folder.h"

// A folder's `on-hold` file, which keeps runs from starting. Everything here throws Error.
//
// A run looks for it once its stop socket listens, and a supervisor looks for sockets once it is
// there. So each run is either refused or stopped.
namespace evpack::harness {

// It works on a full disk too, if a file can be named there.
void PlaceHold(const Folder& folder, const std::string& reason);
// Returns whether there was one.
bool LiftHold(const Folder& folder);
void RefuseIfHeld(const Folder& folder);

}  // namespace evpack::harness
