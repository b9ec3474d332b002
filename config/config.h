#pragma once

#include <string>
#include <string_view>

#include "evpack/v1/plan.pb.h"
#include "evpack/v1/policy.pb.h"
#include "evpack/v1/sandbox.pb.h"

// Strict readers of plan.yaml and policy.yaml. They throw Error: "FILE:LINE: what; the fix".
// config/yaml.h states their limits.
namespace evpack::config {

struct PlanFile {
  v1::Plan plan;
  v1::Sandbox sandbox;
};

// Relative paths in `sandbox` stay as written. It is empty if the file has no such section.
PlanFile ReadPlan(const std::string& path);
PlanFile ParsePlan(std::string_view text, const std::string& name);

// In the result every key and pattern parses, required fields are set, `relays_to` names listed
// systems, and each key's vantage and each of `limits` but `duty_window` has a value.
v1::Policy ReadPolicy(const std::string& path);
v1::Policy ParsePolicy(std::string_view text, const std::string& name);

}  // namespace evpack::config
