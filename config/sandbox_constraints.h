#pragma once

#include "config/message_reader.h"

namespace evpack::config {

// The start of the `label` of a request that passed only because the proxy learns.
inline constexpr const char* kLearntLabel = "learn";

// The part of ApplyConstraints that is for the messages of sandbox.proto.
void ApplySandboxConstraints(google::protobuf::Message& message, const Place& place);

}  // namespace evpack::config
