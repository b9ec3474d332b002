#include "config/message_reader.h"

#include <fmt/core.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>

#include "base/text.h"
#include "base/time.h"
#include "config/source_text.h"
#include "schema/values.h"

namespace evpack::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Kind = Node::Kind;

bool IsDuration(const FieldDescriptor& field) {
  return field.message_type() == google::protobuf::Duration::descriptor();
}

bool IsTime(const FieldDescriptor& field) {
  return field.message_type() == google::protobuf::Timestamp::descriptor();
}

// Whether the field is written as a mapping.
bool IsSection(const FieldDescriptor& field) {
  return field.message_type() != nullptr && !IsDuration(field) && !IsTime(field);
}

std::vector<std::string> KeysOf(const google::protobuf::Descriptor& type) {
  std::vector<std::string> keys;
  keys.reserve(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) keys.emplace_back(type.field(i)->name());
  return keys;
}

// One value of one field: the field itself, or an item of it.
class Value {
 public:
  Value(const Place& place, Message& message, const FieldDescriptor& field)
      : place_(place), message_(message), field_(field) {}

  void Read(Finish finish) const {
    RefuseTag(place_);
    const Kind kind = place_.node().kind;
    if (kind == Kind::kNull && (field_.is_repeated() || !IsSection(field_))) {
      Refuse(field_.is_repeated() ? "has an empty item; fill it in or remove it"
                                  : "has no value; give one or remove the key");
    }
    if (IsSection(field_)) return ReadMessage(place_, NewMessage(), finish);
    if (kind == Kind::kList) Refuse("takes a single value here, not a list; remove the [ ] or -");
    if (kind == Kind::kMap) {
      Refuse("takes a single value here, not a mapping; put text with `: ` or `{` in quotes");
    }
    ReadScalar();
  }

 private:
  void ReadScalar() const {
    switch (field_.cpp_type()) {
      case FieldDescriptor::CPPTYPE_STRING:
        if (field_.is_repeated() && text().empty()) Refuse("has an empty item; remove it");
        if (text().find('\0') != std::string::npos) Refuse("holds a NUL character; remove it");
        if (field_.is_repeated()) return reflection().AddString(&message_, &field_, text());
        return reflection().SetString(&message_, &field_, text());
      case FieldDescriptor::CPPTYPE_BOOL:
        return Store(&Reflection::SetBool, &Reflection::AddBool, Boolean());
      case FieldDescriptor::CPPTYPE_ENUM:
        return Store(&Reflection::SetEnumValue, &Reflection::AddEnumValue, Enum());
      case FieldDescriptor::CPPTYPE_INT32:
        return Store(&Reflection::SetInt32, &Reflection::AddInt32, Integer<int32_t>());
      case FieldDescriptor::CPPTYPE_INT64:
        return Store(&Reflection::SetInt64, &Reflection::AddInt64, Integer<int64_t>());
      case FieldDescriptor::CPPTYPE_UINT32:
        return Store(&Reflection::SetUInt32, &Reflection::AddUInt32, Integer<uint32_t>());
      case FieldDescriptor::CPPTYPE_UINT64:
        return Store(&Reflection::SetUInt64, &Reflection::AddUInt64, Integer<uint64_t>());
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return IsDuration(field_) ? ReadDuration() : ReadTime();
      default:
        Refuse("is a floating-point field, which these files cannot set; remove it");
    }
  }

  bool Boolean() const {
    const std::string word = Lower(text());
    if (word != "true" && word != "false") RefuseText("write `true` or `false`");
    return word == "true";
  }

  int Enum() const {
    const auto& type = *field_.enum_type();
    std::vector<std::string> names;
    for (int i = 0; i < type.value_count(); ++i) {
      const int number = type.value(i)->number();
      if (number == 0) continue;
      names.push_back(EnumName(type, number));
      if (Folded(names.back()) == Folded(text())) return number;
    }
    RefuseText(Suggest(text(), names));
  }

  template <typename Number>
  Number Integer() const {
    Number number = 0;
    const char* end = text().data() + text().size();
    const auto result = std::from_chars(text().data(), end, number);
    if (result.ec != std::errc() || result.ptr != end) {
      RefuseText(fmt::format("write a whole number in plain digits, at most {}",
                             std::numeric_limits<Number>::max()));
    }
    if (std::to_string(number) != text()) {
      RefuseText("drop the leading zero, which means octal to some YAML readers");
    }
    return number;
  }

  void ReadDuration() const {
    const auto ns = ParseDuration(text());
    if (!ns) RefuseText("write a number and one of the units ms, s, m, h and d, as in `10s`");
    NewMessage().CopyFrom(ToDuration(*ns));
  }

  void ReadTime() const {
    const auto ns = ParseTime(text());
    if (!ns) RefuseText("write a date or a time with its offset: 2030-01-31, 2030-01-31T08:00:00Z");
    NewMessage().CopyFrom(ToTimestamp(*ns));
  }

  template <typename Setter, typename Scalar>
  void Store(Setter set, Setter add, Scalar value) const {
    (reflection().*(field_.is_repeated() ? add : set))(&message_, &field_, value);
  }

  Message& NewMessage() const {
    return field_.is_repeated() ? *reflection().AddMessage(&message_, &field_)
                                : *reflection().MutableMessage(&message_, &field_);
  }

  [[noreturn]] void Refuse(std::string_view what) const {
    place_.Refuse(fmt::format("`{}` {}", std::string(field_.name()), what));
  }
  [[noreturn]] void RefuseText(std::string_view fix) const {
    Refuse(fmt::format("cannot be {}; {}", Quote(text()), fix));
  }

  const Reflection& reflection() const { return *message_.GetReflection(); }
  const std::string& text() const { return place_.node().text; }

  Place place_;
  Message& message_;
  const FieldDescriptor& field_;
};

void ReadField(const Place& place, Message& message, const FieldDescriptor& field, Finish finish) {
  const Node& node = place.node();
  RefuseTag(place);
  if (field.is_repeated() && (node.kind == Kind::kList || node.kind == Kind::kNull)) {
    for (const Node& item : node.children) Value(place.Of(item), message, field).Read(finish);
  } else {
    Value(place, message, field).Read(finish);
  }
}

}  // namespace

void RefuseTag(const Place& place) {
  const std::string& tag = place.node().tag;
  if (tag.empty() || tag == "tag:yaml.org,2002:str") return;
  place.Refuse(fmt::format("{} is a YAML tag; remove it, or put the value in quotes", Quote(tag)));
}

void ReadMessage(const Place& place, Message& message, Finish finish,
                 const std::vector<std::string>& other_keys) {
  const auto& type = *message.GetDescriptor();
  std::vector<std::string> keys = KeysOf(type);
  keys.insert(keys.end(), other_keys.begin(), other_keys.end());
  const Node& node = place.node();
  RefuseTag(place);
  if (node.kind == Kind::kScalar || node.kind == Kind::kList) {
    place.Refuse(fmt::format("expected `key: value` lines, not {}; the keys here are: {}",
                             node.kind == Kind::kList ? "a list" : Quote(node.text),
                             Join(keys, ", ")));
  }
  std::map<int, size_t> lines;
  for (const Node& member : node.children) {
    const Place at = place.Of(member);
    const auto key = std::ranges::find(keys, Folded(member.key), Folded);
    if (key == keys.end()) {
      at.Refuse(fmt::format("unknown key {}; {}", Quote(member.key), Suggest(member.key, keys)));
    }
    const int index = static_cast<int>(key - keys.begin());
    if (const auto [first, is_new] = lines.emplace(index, member.line); !is_new) {
      at.Refuse(
          fmt::format("repeated key `{}`, first given on line {}; keep one", *key, first->second));
    }
    if (index < type.field_count()) ReadField(at, message, *type.field(index), finish);
  }
  finish(message, place);
}

}  // namespace evpack::config
