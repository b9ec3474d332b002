#pragma once

#include <string>
#include <vector>

#include "evpack/v1/activity.pb.h"
#include "evpack/v1/sandbox.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

class FingerprintKey;

// A secret of the harness's that the proxy adds to requests, so that no sandbox ever holds it.
struct WithheldSecret {
  std::string value;
  // Random, and worthless anywhere but at this run's proxy.
  std::string stand_in;
  std::vector<std::string> hosts;
  // With the step WITHHELD.
  v1::Credential credential;
};

// Takes the plan's `secrets` from our environment, and loads `key` if there are any. Throws Error,
// with the fix, for one that is unset or cannot go in a header.
std::vector<WithheldSecret> Withhold(const v1::Sandbox::Proxy& settings, FingerprintKey& key);

// Throws Error if a variable or an argument would bring one of them into that sandbox.
void RefuseToPassIn(const std::vector<WithheldSecret>& secrets, const Spec& spec);

}  // namespace evpack::harness
