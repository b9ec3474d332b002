#pragma once

#include <cstdint>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "harness/system/network_host.h"

namespace evpack::harness {

// Starts a canary on the host's loopback, asks the proxy at `port` of the sandbox's loopback for
// it, and then connects to it directly as a control. The canary's address is one that `exit`
// denies, if there is one; if not, the request is one that it allows. Behind a `via` the rules are
// unknown, and it is a GET of 127.0.0.1. Call it before Release.
std::vector<v1::Probe> ProbeExit(const NetworkHost& sandbox, const v1::Exit& exit, uint16_t port);

}  // namespace evpack::harness
