#pragma once

#include "config/message_reader.h"

namespace evpack::config {

// The part of ApplyConstraints that is for the messages of sandbox.proto.
void ApplySandboxConstraints(google::protobuf::Message& message, const Place& place);

}  // namespace evpack::config
