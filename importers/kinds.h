#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "importers/fence.h"

namespace evpack::importers {

// The names of the fence importers: squid, k8s, cilium, srt, compose and docker.
std::vector<std::string> FenceKinds();

// Throws Error for a kind that is none of them.
Imported ImportFence(std::string_view kind, const FenceQuery& query);

// Tells the kind from the file's content. Throws Error if it cannot.
std::string DetectKind(const std::string& path);

}  // namespace evpack::importers
