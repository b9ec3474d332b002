#include "harness/observers/proxy/dialects/json.h"

#include <utility>
#include <vector>

#include "base/error.h"

namespace evpack::harness::dialects {
namespace {

// The library's own builders keep the last of two keys, and have no limits.
class StrictBuilder {
 public:
  StrictBuilder(Json& root, JsonLimits limits) : next_(&root), limits_(limits) {}

  bool null() { return Put(nullptr); }
  bool boolean(bool value) { return Put(value); }
  bool number_integer(int64_t value) { return Put(value); }
  bool number_unsigned(uint64_t value) { return Put(value); }
  bool number_float(double value, const std::string&) { return Put(value); }
  bool string(std::string& value) { return Put(std::move(value)); }
  bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return Open(Json::value_t::object); }
  bool start_array(size_t) { return Open(Json::value_t::array); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool key(std::string& name) {
    const auto [member, fresh] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!fresh) Fail("the body has a key twice in one object");
    next_ = &member->second;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) {
    Fail("the body is not JSON in UTF-8, at byte {}", position);
  }

 private:
  bool Put(Json value) {
    if (++values_ > limits_.values) Fail("the body has over {} values", limits_.values);
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool Open(Json::value_t type) {
    if (open_.size() == limits_.depth) Fail("the body is nested over {} deep", limits_.depth);
    Put(type);
    open_.push_back(next_);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  JsonLimits limits_;
  size_t values_ = 0;
  std::vector<Json*> open_;
};

// Takes a key or a value off the front of `rest`, with the punctuation after it.
std::string_view TakeJsonPiece(std::string_view& rest) {
  rest.remove_prefix(rest.find_first_not_of(kJsonSpace));
  Nesting nesting;
  size_t end = 0;
  while (!nesting.outside() || (rest[end] != ':' && rest[end] != ',' && rest[end] != '}')) {
    nesting.Take(rest[end++]);
  }
  const std::string_view piece = rest.substr(0, end);
  rest.remove_prefix(rest[end] == '}' ? rest.size() : end + 1);
  return piece.substr(0, piece.find_last_not_of(kJsonSpace) + 1);
}

bool Spells(std::string_view quoted, std::string_view key) {
  if (quoted.find('\\') == quoted.npos) return quoted.substr(1, quoted.size() - 2) == key;
  return Json::parse(quoted).get_ref<const std::string&>() == key;
}

}  // namespace

Json ReadObject(std::string_view text, JsonLimits limits) {
  // The library would skip a byte order mark, and take a zero byte for the end.
  const size_t start = text.find_first_not_of(kJsonSpace);
  if (start == text.npos || text[start] != '{') Fail("the body is not a JSON object");
  if (text.find('\0') != text.npos) Fail("the body has a zero byte");
  Json root;
  StrictBuilder builder(root, limits);
  Json::sax_parse(text, &builder);
  return root;
}

const Json& At(const Json& object, std::string_view key) {
  static const Json absent;
  const auto member = object.find(key);
  return member == object.end() ? absent : *member;
}

std::string_view TextAt(const Json& object, std::string_view key) {
  const Json& value = At(object, key);
  if (!value.is_string()) return {};
  return value.get_ref<const std::string&>();
}

std::span<const Json> ListAt(const Json& object, std::string_view key) {
  const Json& value = At(object, key);
  if (!value.is_array()) return {};
  return value.get_ref<const Json::array_t&>();
}

std::string_view MemberText(std::string_view object, std::string_view key) {
  std::string_view rest = object.substr(object.find('{') + 1);
  while (!rest.empty()) {
    const std::string_view name = TakeJsonPiece(rest);
    if (name.empty()) break;
    const std::string_view value = TakeJsonPiece(rest);
    if (Spells(name, key)) return value;
  }
  return {};
}

std::string WithMember(std::string_view object, std::string_view key, std::string_view value) {
  std::string edited(object);
  if (const std::string_view old = MemberText(object, key); !old.empty()) {
    edited.replace(old.data() - object.data(), old.size(), value);
  } else {
    const size_t end = object.rfind('}');
    const bool first = object[object.find_last_not_of(kJsonSpace, end - 1)] == '{';
    edited.insert(end, fmt::format("{}\"{}\":{}", first ? "" : ",", key, value));
  }
  return edited;
}

void Nesting::Take(char c) {
  if (escaped_) {
    escaped_ = false;
  } else if (quoted_) {
    escaped_ = c == '\\';
    quoted_ = c != '"';
  } else if (c == '"') {
    quoted_ = true;
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    --depth_;
  }
}

}  // namespace evpack::harness::dialects
