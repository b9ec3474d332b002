#pragma once

#include "evpack/v1/records.pb.h"

namespace evpack::writer {

// These throw Error, naming the field, if a `string` at any depth is not UTF-8. Protobuf would
// serialize such a message, but never parse it again.
void CheckUtf8(const v1::Record& record);
// `body` must be of the type that `kind` names.
void CheckUtf8(v1::Record::BodyCase kind, const google::protobuf::Message& body);

}  // namespace evpack::writer
