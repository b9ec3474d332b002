#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

namespace evpack::harness::dialects {

using Json = nlohmann::json;

struct JsonLimits {
  size_t depth = 0;
  size_t values = 0;
};

// Throws Error, with none of `text`, unless that is one object in strict JSON and UTF-8 that keeps
// to the limits and has no key twice.
Json ReadObject(std::string_view text, JsonLimits limits);

// These take a value of any type, and give null or nothing where it is not as they expect.
const Json& At(const Json& object, std::string_view key);
std::string_view TextAt(const Json& object, std::string_view key);
std::span<const Json> ListAt(const Json& object, std::string_view key);
inline bool Has(const Json& object, std::string_view key) { return !At(object, key).is_null(); }

// These take the text of an object that ReadObject accepts, and a key that needs no escapes.
// The text of the member's value, or nothing.
std::string_view MemberText(std::string_view object, std::string_view key);
// `object` with that member set to the text `value`, and every other byte as it was.
std::string WithMember(std::string_view object, std::string_view key, std::string_view value);

// Follows JSON text a byte at a time, without checking it.
class Nesting {
 public:
  void Take(char c);
  // Whether it is in no string, list or object.
  bool outside() const { return depth_ == 0 && !quoted_; }

 private:
  size_t depth_ = 0;
  bool quoted_ = false;
  bool escaped_ = false;
};

inline constexpr std::string_view kJsonSpace = " \t\r\n";

}  // namespace evpack::harness::dialects
