#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "format/base64.h"

namespace evpack::harness {

// What follows "Basic " in a header's value, decoded, or nothing.
inline std::string BasicCredentials(std::string_view value) {
  constexpr std::string_view kScheme = "basic ";
  value = Trim(value);
  if (Lower(value.substr(0, kScheme.size())) != kScheme) return "";
  return format::FromBase64(Trim(value.substr(kScheme.size()))).value_or("");
}

}  // namespace evpack::harness
