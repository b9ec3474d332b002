#include "writer/utf8.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace evpack::writer {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void Walk(const Message& message);

// `index` counts only in a repeated field.
void CheckValue(const Message& message, const FieldDescriptor* field, int index) {
  const auto& access = *message.GetReflection();
  if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
    Walk(field->is_repeated() ? access.GetRepeatedMessage(message, field, index)
                              : access.GetMessage(message, field));
  } else if (field->type() == FieldDescriptor::TYPE_STRING &&
             !IsUtf8(field->is_repeated() ? access.GetRepeatedString(message, field, index)
                                          : access.GetString(message, field))) {
    Fail("{} is not valid UTF-8, so no reader could parse the record; escape its other bytes",
         std::string(field->full_name()));
  }
}

void Walk(const Message& message) {
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int values = field->is_repeated() ? access.FieldSize(message, field) : 1;
    for (int index = 0; index < values; ++index) CheckValue(message, field, index);
  }
}

// Most records are requests, file writes and processes, which must not pay for reflection. The last
// two have no `string`. A test tries every field of the schema, so none can be forgotten here.
bool HoldsUtf8(const v1::Request& request) {
  return IsUtf8(request.identity()) && IsUtf8(request.label());
}

}  // namespace

void CheckUtf8(const v1::Record& record) {
  if (record.has_file_write() || record.has_process()) return;
  if (record.has_request() && HoldsUtf8(record.request())) return;
  Walk(record);
}

void CheckUtf8(v1::Record::BodyCase kind, const Message& body) {
  if (kind == v1::Record::kFileWrite || kind == v1::Record::kProcess) return;
  if (kind == v1::Record::kRequest && HoldsUtf8(static_cast<const v1::Request&>(body))) return;
  Walk(body);
}

}  // namespace evpack::writer
