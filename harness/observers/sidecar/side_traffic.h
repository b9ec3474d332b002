#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/observers/sidecar/sandbox_side.h"

namespace evpack::harness {

// What a sidecar has with the sandbox by TCP or UDP, other than at Squid's own ports. A program
// that dials the sandbox is a relay as much as one that listens. No packet says who sent it, so a
// connection that Squid makes to there counts too.
//
// For one thread at a time.
class SideTraffic {
 public:
  // Both must outlive this. Throws Error, also if there is such a connection already.
  SideTraffic(const SquidProcess& squid, const SandboxSide& side);

  // Describes the first such packet that was sent, once. Throws Error.
  std::optional<std::string> Sent();

 private:
  const SandboxSide& side_;
  std::vector<Fd> taps_;
};

// Describes such a socket, which may be silent. Throws Error.
std::optional<std::string> SideSocket(const SquidProcess& squid, const SandboxSide& side);

}  // namespace evpack::harness
