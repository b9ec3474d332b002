#pragma once

#include <string>
#include <vector>

#include "config/place.h"

namespace google::protobuf {
class Message;
}

namespace evpack::config {

// Called for each message once it is filled, innermost first, to refuse it or to complete it.
using Finish = void (*)(google::protobuf::Message& message, const Place& place);

// Throws Error if the node has a YAML tag that would change its meaning.
void RefuseTag(const Place& place);

// Fills `message` from a map whose keys are its fields, by reflection. It skips the map's
// `other_keys`, which the caller reads. Throws Error for all that does not fit the schema.
void ReadMessage(const Place& place, google::protobuf::Message& message, Finish finish,
                 const std::vector<std::string>& other_keys = {});

}  // namespace evpack::config
