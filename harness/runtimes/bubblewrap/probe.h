#pragma once

#include <vector>

#include "evpack/v1/checks.pb.h"
#include "harness/system/network_host.h"

namespace evpack::harness {

// Starts canaries on the host's loopback, for TCP and UDP, over IPv4 and over IPv6 where the host
// has ::1. Tries each from the sandbox's network, then from the host's as a control. Call it before
// Release.
std::vector<v1::Probe> ProbeDirectly(const NetworkHost& sandbox);

}  // namespace evpack::harness
