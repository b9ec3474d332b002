#pragma once

#include <string_view>

// Which capabilities and devices a sandbox may have.
namespace evpack::rules {

enum class CapabilityKind {
  // Docker's default set, none of which reaches past a container's own namespaces.
  kContained,
  // It may lead out, and a policy may assume that it does not.
  kAcceptable,
  // It is made to change the host's kernel, files or clock, or the fence itself.
  kUnconfining,
  kUnknown,
};

// The name is as in `CAP_SYS_PTRACE`.
CapabilityKind KindOfCapability(std::string_view name);

// Whether a policy can accept a device by this name: `gpu`, or a plain, absolute path.
bool IsDeviceName(std::string_view name);

}  // namespace evpack::rules
