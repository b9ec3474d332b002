#include "writer/utf8.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace evpack::writer {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// By the byte ranges of RFC 3629, section 4.
bool IsUtf8(std::string_view text) {
  unsigned all = 0;
  for (const char byte : text) all |= static_cast<unsigned char>(byte);
  if (all < 0x80) return true;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    if (lead < 0x80) continue;
    if (lead < 0xc2 || lead > 0xf4) return false;
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    const size_t end = at + (lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1);
    if (end > text.size()) return false;
    for (; at < end; ++at, low = 0x80, high = 0xbf) {
      const auto next = static_cast<unsigned char>(text[at]);
      if (next < low || next > high) return false;
    }
  }
  return true;
}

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
