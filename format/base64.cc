#include "format/base64.h"

#include <sodium.h>

#include "format/bytes.h"

namespace evpack::format {

std::string ToBase64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), Unsigned(bytes.data()), bytes.size(),
                    sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  if (text.empty()) return "";
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  if (sodium_base642bin(Unsigned(bytes.data()), bytes.size(), text.data(), text.size(), nullptr,
                        &size, nullptr, sodium_base64_VARIANT_ORIGINAL) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  // Some releases of libsodium read bytes above 127 as part of the alphabet.
  if (ToBase64(bytes) != text) return std::nullopt;
  return bytes;
}

}  // namespace evpack::format
