#include "harness/runtimes/docker/inspected.h"

#include <nlohmann/json.hpp>

namespace evpack::harness {

std::string ContainerName(const DockerEngine::Json& container) {
  const std::string name = DockerEngine::TextAt(container, "/Name");
  return name.substr(name.starts_with('/') ? 1 : 0);
}

std::vector<std::string> ContainerVariables(const DockerEngine::Json& container) {
  const DockerEngine::Json& variables = DockerEngine::At(container, "/Config/Env");
  return {variables.begin(), variables.end()};
}

}  // namespace evpack::harness
