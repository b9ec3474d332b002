#pragma once

#include <cstddef>
#include <string_view>

// Inline, because the writer checks two texts of every request.
namespace evpack {

// The length of the character that starts `text`, which must not be empty, or 0 if it is not
// UTF-8. By the byte ranges of RFC 3629, section 4.
inline size_t Utf8Length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t at = 1; at < length; ++at, low = 0x80, high = 0xbf) {
    const auto next = static_cast<unsigned char>(text[at]);
    if (next < low || next > high) return 0;
  }
  return length;
}

inline bool IsUtf8(std::string_view text) {
  unsigned all = 0;
  for (const char byte : text) all |= static_cast<unsigned char>(byte);
  if (all < 0x80) return true;
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace evpack
