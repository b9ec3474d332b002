#pragma once

#include <optional>
#include <string>
#include <string_view>

// The standard alphabet of RFC 4648, with padding.
namespace evpack::format {

std::string ToBase64(std::string_view bytes);
// Accepts only what ToBase64 gives, so that no bytes have two spellings.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace evpack::format
