#pragma once

#include <string>
#include <vector>

#include "review/detail/detail.h"
#include "review/result.h"

namespace evpack::review {

// What a pack says the agent could do and did, whoever signed it. It gives no verdict, and every
// string in it is safe to print on one line.
struct Overview {
  // `detail` has the rest.
  PackResult pack;
  std::optional<int> status;
  std::vector<std::string> stop_reasons;
  // The host's paths that it could only read.
  std::vector<std::string> readable;
  // What it tried to plant or left behind, and how much changed in each output.
  std::vector<std::string> persistence;
  std::vector<std::string> outputs;
};

// Throws Error if `path` is not a pack.
Overview Summarise(const std::string& path);

}  // namespace evpack::review
