#pragma once

#include <string_view>

// A container that joins the sandbox's closed networks to an open one appears twice in the fence of
// each container that can reach it. A relay of kind `mirror`, which has its name and no reading, is
// what it passes on: the policy must bound that. A peer whose name has this prefix is the container
// itself, with its mounts and privileges and no exits. Containers behind it are such peers too.
namespace evpack::importers {

inline constexpr std::string_view kSidecarPrefix = "sidecar:";

}  // namespace evpack::importers
