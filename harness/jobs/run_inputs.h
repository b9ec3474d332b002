#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/config.h"
#include "harness/folder/folder.h"
#include "harness/folder/supervisor.h"
#include "harness/harness.h"

namespace evpack::harness {

// The resolved path of a file that is yet to be created. Throws Error if it could not be.
std::string NewPackPath(const std::string& name);

// The id that --run gives in hex. Throws Error if it is malformed or in use.
std::string UnusedRunId(const Folder& folder, const std::string& hex);

// What a run reads before it starts. The plan is read once, so what is attached is what was used.
struct RunInputs {
  // Throws Error for a bad plan or fence test, or options that are unknown or do not fit the plan.
  RunInputs(const Folder& folder, const RunOptions& options);

  config::PlanFile file;
  std::optional<SignedStream> fence_test;
  // The name and content of each that was asked for.
  std::vector<std::pair<std::string, std::string>> attachments;
};

}  // namespace evpack::harness
