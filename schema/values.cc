#include "schema/values.h"

#include <google/protobuf/descriptor.h>

#include "base/text.h"
#include "base/time.h"

namespace evpack {
namespace {

template <typename Time>
int64_t ToNanos(const Time& time) {
  if (time.seconds() > INT64_MAX / kSecond) return INT64_MAX;
  if (time.seconds() < INT64_MIN / kSecond) return INT64_MIN;
  return Plus(time.seconds() * kSecond, time.nanos());
}

template <typename Time>
Time FromNanos(int64_t ns) {
  Time time;
  time.set_seconds(ns / kSecond);
  time.set_nanos(static_cast<int32_t>(ns % kSecond));
  return time;
}

}  // namespace

int64_t Nanos(const google::protobuf::Duration& duration) { return ToNanos(duration); }
int64_t Nanos(const google::protobuf::Timestamp& time) { return ToNanos(time); }

google::protobuf::Duration ToDuration(int64_t ns) {
  return FromNanos<google::protobuf::Duration>(ns);
}

google::protobuf::Timestamp ToTimestamp(int64_t wall_ns) {
  return FromNanos<google::protobuf::Timestamp>(wall_ns);
}

std::string EnumName(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) return std::to_string(number);
  const std::string name = Lower(value->name());
  const std::string prefix = Lower(type.name()) + "_";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

}  // namespace evpack
