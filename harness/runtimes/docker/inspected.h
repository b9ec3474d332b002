#pragma once

#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"

// Parts of the engine's answer about a container.
namespace evpack::harness {

std::string ContainerName(const DockerEngine::Json& container);
// As NAME=value.
std::vector<std::string> ContainerVariables(const DockerEngine::Json& container);

}  // namespace evpack::harness
