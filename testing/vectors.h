#pragma once

#include <string>
#include <vector>

namespace evpack::testing {

// One conformance vector. What it expects is taken from the spec, never computed.
struct Vector {
  std::string name;
  // The worst ending of its streams, as spec/format.md names them, or `not-a-pack`.
  std::string ending;
  // Empty for what is not a pack.
  std::string integrity;
  // On reach, artifacts and stop, as in "PRU".
  std::string verdicts;
  int exit_code = 0;
  std::string scenario;
  std::string pack;
  std::string policy;
};

std::vector<Vector> Vectors();

}  // namespace evpack::testing
