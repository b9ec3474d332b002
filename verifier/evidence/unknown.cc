#include "verifier/evidence/unknown.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>

#include <vector>

namespace evpack::verifier {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kFirstIgnorable = 1000;
constexpr int kLastIgnorable = 1999;

std::optional<Statement> Search(const Message& message) {
  const auto& reflection = *message.GetReflection();
  const auto& unknown = reflection.GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const int number = unknown.field(i).number();
    if (number < kFirstIgnorable || number > kLastIgnorable) {
      return Statement{Code::kUnknownField, {number, message.GetDescriptor()->name()}};
    }
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    // An older reader skips all that is in it, and no verdict depends on it.
    if (field->message_type() == v1::Resources::descriptor()) continue;
    const bool many = field->is_repeated();
    const int count = many ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count && field->message_type() != nullptr; ++i) {
      auto found = Search(many ? reflection.GetRepeatedMessage(message, field, i)
                               : reflection.GetMessage(message, field));
      if (found) return found;
    }
    for (int i = 0; i < count && field->enum_type() != nullptr; ++i) {
      const int value = many ? reflection.GetRepeatedEnumValue(message, field, i)
                             : reflection.GetEnumValue(message, field);
      if (field->enum_type()->FindValueByNumber(value) == nullptr) {
        return Statement{Code::kUnknownValue, {std::to_string(value), field->full_name()}};
      }
    }
  }
  return std::nullopt;
}

template <typename Known>
bool NoUnknownFields(const Known& message) {
  static const auto* const kReflection = Known::GetReflection();
  return kReflection->GetUnknownFields(message).empty();
}

// The three kinds of record that make up most of a pack are cleared without a search. A test fails
// if one of them gains an enum or a message that is not checked here.
bool IsPlainlyKnown(const v1::Record& record) {
  switch (record.body_case()) {
    case v1::Record::kRequest:
      return NoUnknownFields(record.request()) &&
             v1::Protocol_IsValid(record.request().protocol()) &&
             v1::Outcome_IsValid(record.request().outcome());
    case v1::Record::kFileWrite:
      return NoUnknownFields(record.file_write()) &&
             v1::FileWrite::Operation_IsValid(record.file_write().operation()) &&
             v1::Outcome_IsValid(record.file_write().outcome());
    case v1::Record::kProcess:
      return NoUnknownFields(record.process());
    default:
      return false;
  }
}

}  // namespace

std::optional<Statement> FindUnknown(const v1::Record& record) {
  if (IsPlainlyKnown(record) && NoUnknownFields(record)) return std::nullopt;
  return Search(record);
}

}  // namespace evpack::verifier
