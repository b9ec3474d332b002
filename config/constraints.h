#pragma once

#include <cstdint>

#include "config/message_reader.h"

namespace evpack::config {

// Where a sandbox finds its proxy, on its own loopback. A service with a proxy cannot listen there.
inline constexpr uint16_t kProxyPort = 23128;

// A Finish that applies what the comments in plan.proto, policy.proto and sandbox.proto state:
// required fields, valid keys and patterns, and defaults.
void ApplyConstraints(google::protobuf::Message& message, const Place& place);

}  // namespace evpack::config
