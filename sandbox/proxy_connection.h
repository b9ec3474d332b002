#pragma once

#include "base/file.h"
#include "sandbox/proxy_gate.h"
#include "sandbox/proxy_socket.h"

namespace evpack::sandbox {

// Serves one client of the proxy until either side ends the connection or `stop` is set.
void ServeConnection(Fd client, ProxyGate& gate, const Latch& stop) noexcept;

}  // namespace evpack::sandbox
