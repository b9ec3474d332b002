#include "config/source_text.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace evpack::config {
namespace {

// The smallest code point that takes 1, 2, 3 and 4 bytes of UTF-8.
constexpr std::array<uint32_t, 4> kSmallest = {0, 0x80, 0x800, 0x10000};

void AppendUtf8(uint32_t point, std::string& text) {
  int more = 3;
  while (point < kSmallest[more]) --more;
  const uint32_t lead = more == 0 ? 0 : 0xff80U >> more;
  text += static_cast<char>(lead | point >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | (point >> (6 * more) & 0x3f));
}

// A lone surrogate comes out as bytes that IsUtf8 refuses.
std::string FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> uint32_t {
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at + 2 <= bytes.size(); at += 2) {
    uint32_t point = unit(at);
    if (point >> 10 == 0x36 && at + 4 <= bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    AppendUtf8(point, text);
  }
  return text;
}

std::string Decoded(std::string_view bytes) {
  if (!bytes.empty() && bytes.size() % 2 == 0) {
    if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return FromUtf16(bytes, true);
    if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return FromUtf16(bytes, false);
  }
  return std::string(bytes);
}

}  // namespace

void FailAt(std::string_view file, size_t line, std::string_view what) {
  Fail("{}:{}: {}", Printable(file), line, what);
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  if (text.find("PRIVATE") != text.npos && text.find("KEY") != text.npos) return "a secret key";
  return "`" + Printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...`" : "`");
}

std::string CleanText(std::string_view bytes, std::string_view file) {
  if (bytes.size() >= 4 && (bytes[0] & 0xf0) == 0x50 && bytes.substr(1, 3) == "\x2a\x4d\x18") {
    FailAt(file, 1, "this looks like a pack, not a YAML file; check the order of the arguments");
  }
  const std::string decoded = Decoded(bytes);
  std::string_view rest = decoded;
  while (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  std::string text;
  text.reserve(rest.size() + 2);
  for (size_t at = 0; at < rest.size(); ++at) {
    if (rest.substr(at).starts_with("\r\n")) continue;
    const char c = rest[at] == '\r' ? '\n' : rest[at];
    if (static_cast<uint8_t>(c) < ' ' && c != '\n' && c != '\t') {
      FailAt(file, std::ranges::count(text, '\n') + 1,
             "binary data (" + Quote({&c, 1}) + "); give a YAML file saved as UTF-8 or UTF-16");
    }
    text += c;
  }
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace evpack::config
