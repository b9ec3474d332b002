#include <google/protobuf/descriptor.h>
#include <google/protobuf/util/time_util.h>

#include <array>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "evpack/v1/records.pb.h"
#include "schema/input_line.h"
#include "schema/record_json.h"
#include "schema/values.h"

namespace evpack {
namespace {

using Json = nlohmann::json;
using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Duration;
using google::protobuf::Message;
using google::protobuf::Timestamp;
using google::protobuf::util::TimeUtil;

constexpr size_t kDeepest = 32;
constexpr size_t kMostValues = size_t{1} << 20;

// The only kind of error that quotes the line.
class BadKey : public Error {
 public:
  BadKey(std::string_view key, std::string fault)
      : Error("`" + Printable(key.substr(0, 100)) + "` " + fault), fault_(std::move(fault)) {}
  const std::string& fault() const { return fault_; }

 private:
  std::string fault_;
};

// Builds a value, and refuses what the library's builder would let pass or spend much memory on.
class Builder : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& root) : next_(&root) {}

  bool null() override { return Put(nullptr); }
  bool boolean(bool value) override { return Put(value); }
  bool number_integer(int64_t value) override { return Put(value); }
  bool number_unsigned(uint64_t value) override { return Put(value); }
  bool number_float(double value, const std::string&) override { return Put(value); }
  bool string(std::string& value) override { return Put(value); }
  bool binary(binary_t&) override { return Put(nullptr); }
  bool start_object(size_t) override { return Enter(Json::value_t::object); }
  bool start_array(size_t) override { return Enter(Json::value_t::array); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(std::string& name) override {
    const auto [entry, is_new] = open_[depth_ - 1]->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) throw BadKey(name, "is given twice; keep one");
    next_ = &entry->second;
    return true;
  }
  bool parse_error(size_t at, const std::string&, const Json::exception&) override {
    Fail("not JSON at byte {}; write one object a line, in UTF-8", at);
  }

 private:
  bool Put(Json value) {
    if (++values_ > kMostValues) Fail("more than {} values; split the record", kMostValues);
    if (depth_ > 0 && open_[depth_ - 1]->is_array()) next_ = &open_[depth_ - 1]->emplace_back();
    *next_ = std::move(value);
    return true;
  }
  bool Enter(Json::value_t type) {
    if (depth_ == kDeepest) Fail("nested more than {} deep, as no record is", kDeepest);
    Put(type);
    open_[depth_++] = next_;
    return true;
  }
  bool Leave() {
    --depth_;
    return true;
  }

  Json* next_;
  std::array<Json*, kDeepest> open_ = {};
  size_t depth_ = 0;
  size_t values_ = 0;
};

[[noreturn]] void Expected(const std::string& place, std::string_view what) {
  Fail("`{}` must be {}", place, what);
}

const std::string& ToText(const Json& value, const std::string& place, std::string_view what) {
  if (!value.is_string()) Expected(place, what);
  return value.get_ref<const std::string&>();
}

std::string FromHex(const Json& value, const std::string& place) {
  constexpr std::string_view kWhat = "a string of pairs of hex digits";
  const std::string& hex = ToText(value, place, kWhat);
  if (hex.size() % 2 != 0) Expected(place, kWhat);
  std::string bytes;
  for (const char* at = hex.data(); at != hex.data() + hex.size(); at += 2) {
    unsigned char byte = 0;
    if (std::from_chars(at, at + 2, byte, 16).ptr != at + 2) Expected(place, kWhat);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string ToAnyBytes(const Json& value, const std::string& place) {
  if (value.is_object() && value.size() == 1 && value.contains("hex")) {
    return FromHex(value["hex"], place + ".hex");
  }
  return ToText(value, place, R"(a string, or as in {"hex": "ff00"})");
}

std::string ToBytes(const Json& value, const Field& field, const std::string& place) {
  if (field.type() == Field::TYPE_STRING) return ToText(value, place, "a string");
  return IsHashField(field) ? FromHex(value, place) : ToAnyBytes(value, place);
}

template <typename Integer>
Integer ToInteger(const Json& value, const std::string& place) {
  std::string digits;
  if (value.is_string()) {
    digits = value.get<std::string>();
  } else if (value.is_number_unsigned()) {
    digits = std::to_string(value.get<uint64_t>());
  } else if (value.is_number_integer()) {
    digits = std::to_string(value.get<int64_t>());
  }
  Integer number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [rest, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || rest != end) {
    Expected(place, fmt::format("a whole number from {} to {}", std::numeric_limits<Integer>::min(),
                                std::numeric_limits<Integer>::max()));
  }
  return number;
}

int ToEnum(const Json& value, const Field& field, const std::string& place) {
  if (value.is_number()) return ToInteger<int32_t>(value, place);
  const std::string given = value.is_string() ? Lower(value.get<std::string>()) : "";
  const auto& type = *field.enum_type();
  // Spelling out each name costs more than all the rest of a record.
  thread_local std::map<std::pair<const void*, std::string>, int> seen;
  if (const auto found = seen.find({&type, given}); found != seen.end()) return found->second;
  std::vector<std::string> names;
  for (int at = 0; at < type.value_count(); ++at) {
    const int number = type.value(at)->number();
    const std::string name = EnumName(type, number);
    if (given == name || given == Lower(type.value(at)->name())) {
      return seen[{&type, given}] = number;
    }
    if (number != 0) names.push_back(name);
  }
  Expected(place, "one of " + Join(names, ", "));
}

// Protobuf's parsers reach further than nanoseconds do, but are lax, so they count only for the
// spelling that RecordJson gives.
template <typename Time>
bool ParseExactly(const std::string& text, Time& time) {
  return text.size() <= 32 && TimeUtil::FromString(text, &time) &&
         time.seconds() <= TimeUtil::kDurationMaxSeconds && TimeUtil::ToString(time) == text;
}

void ReadFields(const Json& object, Message& message, const std::string& place);

void ReadMessage(const Json& value, Message& message, const std::string& place) {
  if (value.is_object()) return ReadFields(value, message, place);
  if (auto* time = dynamic_cast<Timestamp*>(&message)) {
    constexpr std::string_view kWhat = R"(a time such as "2026-01-31T08:00:00Z")";
    const std::string& text = ToText(value, place, kWhat);
    if (ParseExactly(text, *time)) return;
    const auto ns = ParseTime(text);
    if (!ns) Expected(place, kWhat);
    *time = ToTimestamp(*ns);
  } else if (auto* duration = dynamic_cast<Duration*>(&message)) {
    constexpr std::string_view kWhat = R"(a length of time such as "1.5s")";
    const std::string& text = ToText(value, place, kWhat);
    if (!text.starts_with('-') && ParseExactly(text, *duration)) return;
    const auto ns = ParseDuration(text);
    if (!ns) Expected(place, kWhat);
    *duration = ToDuration(*ns);
  } else {
    Expected(place, "an object");
  }
}

// Sets the field, or adds to it if it is repeated.
void ReadValue(const Json& value, Message& message, const Field& field, const std::string& place) {
  const auto& reflection = *message.GetReflection();
#define EVPACK_PUT(Type, given)                                        \
  (field.is_repeated() ? reflection.Add##Type(&message, &field, given) \
                       : reflection.Set##Type(&message, &field, given))
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      if (!value.is_boolean()) Expected(place, "true or false");
      return EVPACK_PUT(Bool, value.get<bool>());
    case Field::CPPTYPE_INT32:
      return EVPACK_PUT(Int32, ToInteger<int32_t>(value, place));
    case Field::CPPTYPE_UINT32:
      return EVPACK_PUT(UInt32, ToInteger<uint32_t>(value, place));
    case Field::CPPTYPE_INT64:
      return EVPACK_PUT(Int64, ToInteger<int64_t>(value, place));
    case Field::CPPTYPE_UINT64:
      return EVPACK_PUT(UInt64, ToInteger<uint64_t>(value, place));
    case Field::CPPTYPE_ENUM:
      return EVPACK_PUT(EnumValue, ToEnum(value, field, place));
    case Field::CPPTYPE_STRING:
      return EVPACK_PUT(String, ToBytes(value, field, place));
    case Field::CPPTYPE_MESSAGE:
      return ReadMessage(value,
                         field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                             : *reflection.MutableMessage(&message, &field),
                         place);
    default:
      Fail("{} has a type with no JSON form", std::string(field.full_name()));
  }
#undef EVPACK_PUT
}

void ReadUnknownFields(const Json& value, Message& message, const std::string& place) {
  const std::unique_ptr<Message> alone(message.New());
  const bool parsed = alone->ParseFromString(FromHex(value, place));
  std::vector<const Field*> known;
  alone->GetReflection()->ListFields(*alone, &known);
  if (!parsed || !known.empty()) Expected(place, "the wire bytes of fields that have no name");
  message.MergeFrom(*alone);
}

void ReadField(const Json& value, Message& message, const Field& field, const std::string& place) {
  if (const auto* choice = field.real_containing_oneof()) {
    if (const Field* other = message.GetReflection()->GetOneofFieldDescriptor(message, choice)) {
      Fail("`{}` cannot go with `{}`; keep one", place, std::string(other->name()));
    }
  }
  if (!field.is_repeated()) return ReadValue(value, message, field, place);
  if (!value.is_array()) Expected(place, "an array");
  for (size_t at = 0; at < value.size(); ++at) {
    ReadValue(value[at], message, field, fmt::format("{}[{}]", place, at));
  }
}

void ReadFields(const Json& object, Message& message, const std::string& place) {
  const auto& type = *message.GetDescriptor();
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    std::string inner = place;
    inner.append(place.empty() ? "" : ".").append(key);
    if (key == "unknown_fields") {
      ReadUnknownFields(value, message, inner);
    } else if (const Field* field = type.FindFieldByName(key)) {
      ReadField(value, message, *field, inner);
    } else {
      std::vector<std::string> names(type.field_count());
      for (int at = 0; at < type.field_count(); ++at) names[at] = type.field(at)->name();
      throw BadKey(inner, names.empty() ? "is unknown; remove it"
                                        : "is unknown; use one of " + Join(names, ", "));
    }
  }
}

Json ParseObject(std::string_view line) {
  if (line.size() > kLongestJsonLine) Fail("longer than 16 MiB; split the record");
  // The parser would take it for the end.
  if (const size_t at = line.find('\0'); at != line.npos) {
    Fail("not JSON at byte {}; write a zero byte as \\u0000", at + 1);
  }
  Json object;
  Builder builder(object);
  Json::sax_parse(line, &builder);
  if (!object.is_object()) Fail(R"(not an object; write a record as in {{"heartbeat": {{}}}})");
  return object;
}

v1::Record ToRecord(Json object) {
  object.erase("stream");
  object.erase("index");
  v1::Record record;
  ReadFields(object, record, "");
  if (record.body_case() == v1::Record::BODY_NOT_SET && !object.contains("unknown_fields")) {
    Fail(R"(the record has no body; give it one, as in {{"heartbeat": {{}}}})");
  }
  return record;
}

InputLine ToInputLine(Json object) {
  if (const auto flush = object.find("flush"); flush != object.end()) {
    if (object.size() != 1 || *flush != true) Fail(R"(write a flush as {{"flush": true}})");
    return {.flush = true};
  }
  if (const auto checkpoint = object.find("checkpoint"); checkpoint != object.end()) {
    if (object.size() != 1 || *checkpoint != true) Fail(R"(write it as {{"checkpoint": true}})");
    return {.checkpoint = true};
  }
  const auto pin = object.find("pin");
  if (pin != object.end() && (pin->contains("file") || pin->contains("note"))) {
    if (object.size() != 1 || pin->size() != 1) {
      Fail(R"(write a pin as {{"pin": {{"file": "PATH"}}}} or {{"pin": {{"note": "NOTE"}}}})");
    }
    if (pin->contains("file")) return {.pin_file = ToAnyBytes(pin->at("file"), "pin.file")};
    return {.pin_note = ToAnyBytes(pin->at("note"), "pin.note")};
  }
  const auto attach = object.find("attach");
  if (attach == object.end()) return {.record = ToRecord(std::move(object))};
  if (object.size() != 1 || attach->size() != 2 || !attach->contains("name") ||
      !attach->contains("content")) {
    Fail(R"(write an attachment as in {{"attach": {{"name": "prompt", "content": "text"}}}})");
  }
  return {.attach = InputLine::Attachment{ToAnyBytes(attach->at("name"), "attach.name"),
                                          ToAnyBytes(attach->at("content"), "attach.content")}};
}

}  // namespace

v1::Record ParseRecordJson(std::string_view line) { return ToRecord(ParseObject(line)); }

InputLine ParseInputLine(std::string_view line) {
  try {
    return ToInputLine(ParseObject(line));
  } catch (const BadKey& error) {
    Fail("a key {}", error.fault());
  }
}

}  // namespace evpack
