#pragma once

#include <string>
#include <vector>

#include "harness/runtimes/bubblewrap/spec.h"

// The variables and files by which programs in a sandbox use its proxy, with no option of theirs.
namespace evpack::harness {

void PointAtProxy(Spec& spec);
// After that: these names and addresses are in the sandbox, and are reached without the proxy.
void ExemptFromProxy(const std::vector<std::string>& hosts, Spec& spec);

// Makes these, in DER, the authorities that programs trust, except where the plan passes in a
// variable that says otherwise.
void TrustInSandbox(const std::vector<std::string>& certificates, Spec& spec);

}  // namespace evpack::harness
