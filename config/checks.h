#pragma once

#include <fmt/core.h>
#include <google/protobuf/message.h>

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "config/message_reader.h"

// What the constraints of several messages share. Each refuses with the place of the mistake.
namespace evpack::config {

// `what` names the message, as in "this mount has no `source`".
void Require(const Place& place, std::string_view what, std::initializer_list<const char*> keys);
// Refuses a path that is not absolute and clean. It drops a trailing slash.
void CleanPath(std::string& path, std::string_view what, const Place& place);

// Refuses a value that was seen before.
class Unique {
 public:
  explicit Unique(std::string_view what) : what_(what) {}

  void Add(const std::string& value, const Place& place) {
    const auto [first, is_new] = lines_.emplace(value, place.node().line);
    if (is_new) return;
    place.Refuse(
        fmt::format("this {} is already listed on line {}; list it once", what_, first->second));
  }

 private:
  std::string_view what_;
  std::map<std::string, size_t> lines_;
};

// Calls `apply` with the message as its own type, if that is one of `Types`.
template <typename... Types, typename Apply>
void ApplyToAnyOf(google::protobuf::Message& message, Apply apply) {
  ((message.GetDescriptor() == Types::descriptor() ? apply(static_cast<Types&>(message)) : void()),
   ...);
}

}  // namespace evpack::config
