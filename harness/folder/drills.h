#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/folder/folder.h"
#include "harness/folder/supervisor.h"

// The files in a folder's `drills`. Each kind of sandbox has an extension of its own, so that none
// takes another's drill for its latest.
namespace evpack::harness {

inline constexpr std::string_view kOwnDrills = ".drill";
inline constexpr std::string_view kDockerDrills = ".docker-drill";

// Returns the new file's path. It is the latest, even if a wrong clock named an earlier one.
std::string SaveDrill(const Folder& folder, std::string_view extension, const std::string& bytes);

// The latest comes first.
std::vector<std::string> DrillPaths(const Folder& folder, std::string_view extension);

// Throws Error if it is no drill.
SignedStream ReadDrill(const std::string& path);

}  // namespace evpack::harness
