#pragma once

#include <netinet/in.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "evpack/v1/checks.pb.h"

namespace evpack::harness {

struct SquidProbe {
  // Starts a canary on the loopback of Squid's network namespace, asks the Squid at `proxy` for it
  // from the client's, and then connects to it directly as a control. Throws Error.
  SquidProbe(const Fd& squids_network, const Fd& clients_network, const sockaddr_in& proxy);

  // They name no exit.
  v1::Probe fenced;
  v1::Probe control;
  // As Squid's answer gives it, if it does.
  std::string version;
};

}  // namespace evpack::harness
