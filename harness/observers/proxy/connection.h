#pragma once

#include "base/file.h"
#include "harness/observers/proxy/gate.h"
#include "harness/observers/proxy/socket.h"

namespace evpack::harness {

// Serves one client of the proxy until either side ends the connection or `stop` is set.
void ServeConnection(Fd client, ProxyGate& gate, const Latch& stop) noexcept;

}  // namespace evpack::harness
