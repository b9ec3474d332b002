#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"
#include "importers/container.h"

// A network as an engine describes it, and what the readers of such output share.
namespace evpack::importers {

// The children of a member of `map`, which may be null.
const std::vector<config::Node>& Items(const config::Node* map, std::string_view key);
// The same as text, by their keys.
std::map<std::string, std::string> TextsOf(const config::Node* map, std::string_view key);
// False if it is absent. Throws Error if it is neither true nor false.
bool Flag(const config::Node* map, std::string_view key, const std::string& file);

// Whether this is in the form of `podman network inspect`, whose keys are in lower case.
bool IsPodmanNetwork(const config::Node& object);
// From that form or Docker's. The containers that are on it are left to the caller.
ContainerNetwork InspectedNetwork(const config::Node& object, const std::string& file,
                                  bool on_podman);

}  // namespace evpack::importers
