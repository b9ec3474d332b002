#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/fence.pb.h"
#include "verifier/check.h"
#include "verifier/policy.h"

// Questions about one fence.
namespace evpack::verifier {

// The first field in which two messages of one type differ, such as `privileges.capabilities`.
// Where a rule or a mount came from is no difference, and nor are the limits on resources.
std::optional<std::string> FirstDifference(const google::protobuf::Message& a,
                                           const google::protobuf::Message& b);

// What a drill must share with the run. The image, the mounts and the network may differ.
v1::Fence WhatIsDrilled(const v1::Fence& fence);

// Privileges, shared namespaces and unknowns by which code inside could get past every other part
// of the fence, less those that the policy accepts. `subject` is for the findings.
std::vector<Draft> WaysOut(const v1::Fence& fence, const std::string& subject,
                           const v1::Policy& policy = v1::Policy::default_instance());
// An assumption for each device and capability that is left out of those.
std::vector<Statement> AcceptedIn(const v1::Fence& fence, const v1::Policy& policy);

// Whether the fence grants what this privileged operation needs, and it leads nowhere.
bool PermitsHarmlessly(const v1::Fence& fence, const std::string& operation);

// The mount that holds a path inside the sandbox, if any.
const v1::Mount* MountAt(const v1::Fence& fence, std::string_view path);

// Where a file that lies within a host mount appears inside the sandbox.
std::string PathInside(const v1::Mount& mount, std::string_view host_path);

bool MayBeWritable(const v1::Mount& mount);
// Whether the agent may be able to write through it to something that outlives the sandbox.
bool WritesToHost(const v1::Mount& mount);
bool IsSocket(const v1::Mount& mount);
bool IsNetworkMount(const v1::Mount& mount, const Policy& policy);

// Whether a path inside the sandbox is on a host mount, and outside the approved outputs.
bool IsOutsideOutputs(const v1::Fence& fence, std::string_view path, const Policy& policy);
// Whether it is on a host mount that is read-only.
bool IsReadOnly(const v1::Fence& fence, std::string_view path);
// Whether the paths that start with `prefix` take in a whole mount of either kind.
bool HidesHostMount(const v1::Fence& fence, const std::string& prefix, const Policy& policy);

Argument LineOf(const v1::Origin& origin);

}  // namespace evpack::verifier
