#include "schema/record_json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/empty.pb.h>
#include <google/protobuf/unknown_field_set.h>
#include <google/protobuf/util/time_util.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "base/utf8.h"
#include "evpack/v1/records.pb.h"
#include "schema/values.h"

namespace evpack {
namespace {

using Json = nlohmann::ordered_json;
using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Duration;
using google::protobuf::Message;
using google::protobuf::Timestamp;
using google::protobuf::util::TimeUtil;

Json FromBytes(const std::string& bytes) {
  return IsUtf8(bytes) ? Json(bytes) : Json::object({{"hex", Hex(bytes)}});
}

template <typename Integer>
Json FromInteger(const Field& field, Integer value) {
  constexpr double kExactBelow = 0x1p53;
  const auto rounded = static_cast<double>(value);
  const bool exact = -kExactBelow < rounded && rounded < kExactBelow;
  return exact && field.type() != Field::TYPE_SFIXED64 ? Json(value) : Json(std::to_string(value));
}

Json FromEnum(const google::protobuf::EnumDescriptor& type, int number) {
  return type.FindValueByNumber(number) == nullptr ? Json(number) : Json(EnumName(type, number));
}

bool HasText(const Timestamp& time) {
  return time.seconds() >= TimeUtil::kTimestampMinSeconds &&
         time.seconds() <= TimeUtil::kTimestampMaxSeconds && time.nanos() >= 0 &&
         time.nanos() < kSecond;
}

bool HasText(const Duration& duration) {
  return duration.seconds() >= 0 && duration.seconds() <= TimeUtil::kDurationMaxSeconds &&
         duration.nanos() >= 0 && duration.nanos() < kSecond;
}

void AddFields(const Message& message, Json& object);

Json FromMessage(const Message& message) {
  if (message.GetReflection()->GetUnknownFields(message).empty()) {
    const auto* time = dynamic_cast<const Timestamp*>(&message);
    if (time != nullptr && HasText(*time)) return TimeUtil::ToString(*time);
    const auto* duration = dynamic_cast<const Duration*>(&message);
    if (duration != nullptr && HasText(*duration)) return TimeUtil::ToString(*duration);
  }
  Json object = Json::object();
  AddFields(message, object);
  return object;
}

// `at` matters only if the field is repeated.
Json FromValue(const Message& message, const Field& field, int at) {
  const auto& reflection = *message.GetReflection();
#define EVPACK_GET(Type)                                                   \
  (field.is_repeated() ? reflection.GetRepeated##Type(message, &field, at) \
                       : reflection.Get##Type(message, &field))
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return EVPACK_GET(Bool);
    case Field::CPPTYPE_INT32:
      return EVPACK_GET(Int32);
    case Field::CPPTYPE_UINT32:
      return EVPACK_GET(UInt32);
    case Field::CPPTYPE_INT64:
      return FromInteger(field, EVPACK_GET(Int64));
    case Field::CPPTYPE_UINT64:
      return FromInteger(field, EVPACK_GET(UInt64));
    case Field::CPPTYPE_ENUM:
      return FromEnum(*field.enum_type(), EVPACK_GET(EnumValue));
    case Field::CPPTYPE_STRING:
      return IsHashField(field) ? Json(Hex(EVPACK_GET(String))) : FromBytes(EVPACK_GET(String));
    case Field::CPPTYPE_MESSAGE:
      return FromMessage(EVPACK_GET(Message));
    default:
      Fail("{} has a type with no JSON form", std::string(field.full_name()));
  }
#undef EVPACK_GET
}

void AddFields(const Message& message, Json& object) {
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  for (const Field* field : fields) {
    Json& value = object[std::string(field->name())];
    if (!field->is_repeated()) {
      value = FromValue(message, *field, 0);
      continue;
    }
    for (int at = 0; at < reflection.FieldSize(message, field); ++at) {
      value.push_back(FromValue(message, *field, at));
    }
  }
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    google::protobuf::Empty holder;
    holder.GetReflection()->MutableUnknownFields(&holder)->MergeFrom(unknown);
    object["unknown_fields"] = Hex(holder.SerializeAsString());
  }
}

}  // namespace

bool IsHashField(const Field& field) {
  return field.full_name() == "evpack.v1.Pin.root" ||
         field.full_name() == "evpack.v1.Credential.fingerprint";
}

std::string RecordJson(std::string_view stream, uint64_t index, const v1::Record* record) {
  Json object = {{"stream", stream}, {"index", index}};
  if (record == nullptr) {
    object["unparsed"] = true;
  } else {
    AddFields(*record, object);
  }
  // JSON lets DEL, C1 controls and bidi marks stand as they are. A line with one goes as ASCII.
  const std::string line = object.dump();
  return Printable(line) == line ? line : object.dump(-1, ' ', /*ensure_ascii=*/true);
}

}  // namespace evpack
