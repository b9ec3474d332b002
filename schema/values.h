#pragma once

#include <google/protobuf/duration.pb.h>
#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/timestamp.pb.h>

#include <cstdint>
#include <string>

// Conversions between the schema's values and plain ones.
namespace evpack {

// These saturate.
int64_t Nanos(const google::protobuf::Duration& duration);
int64_t Nanos(const google::protobuf::Timestamp& time);
google::protobuf::Duration ToDuration(int64_t ns);
google::protobuf::Timestamp ToTimestamp(int64_t wall_ns);

// An enum value as people read and write it: TIER_HIGH_RISK is "high_risk".
std::string EnumName(const google::protobuf::EnumDescriptor& type, int number);
template <typename Enum>
std::string EnumName(Enum value) {
  return EnumName(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

}  // namespace evpack
