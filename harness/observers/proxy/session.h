#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "harness/observers/proxy/channel.h"
#include "harness/observers/proxy/gate.h"

namespace evpack::harness {

// For a whole head, or a whole handshake.
inline constexpr int64_t kHeadTime = 2 * kMinute;
inline constexpr int64_t kFarewellTime = 5 * kSecond;

// One client's connection, and the steps that its requests and its tunnel share.
struct Session {
  // A tunnel whose requests the proxy reads.
  struct Opened {
    HttpTarget target;
    rules::Host host;
    bool tls = false;
  };

  // Throws Refusal unless the name resolves as the rules allow. It is empty for a service.
  std::vector<Endpoint> FindServer(const rules::Host& host, const v1::Request& request) const;
  // Sets `server`. Throws Error.
  void Connect(const rules::Host& host, const std::vector<Endpoint>& endpoints);
  // Records an attempt whose content will go unseen as allowed, or throws Refusal.
  void AdmitUnseen(const Attempt& attempt, const rules::Host& host, std::string_view fix) const;

  void Tell(std::string_view bytes);
  // As an HTTP response, after which the connection ends.
  void Answer(const Refusal& refusal, const std::string& method);

  Channel client;
  ProxyGate& gate;
  const Latch& stop;
  std::optional<Opened> opened;
  // In opened TLS it is kept from one request to the next.
  Channel server;
  int64_t server_idle_since = 0;
};

// Call it in a handler: the refusal that the exception amounts to.
Refusal CurrentRefusal();

}  // namespace evpack::harness
