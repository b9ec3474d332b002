#include "rules/url_path.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "rules/product.h"

namespace evpack::rules {
namespace {

// Whether each escape is well formed, and stands for a character that shapes no path.
bool HasOnlyHarmlessEscapes(std::string_view path) {
  for (size_t at = path.find('%'); at != std::string_view::npos; at = path.find('%', at + 1)) {
    const std::string_view digits = path.substr(at + 1, 2);
    uint8_t byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (end - digits.data() != 2 || byte < ' ' || byte >= 0x7f) return false;
    if (std::string_view("/\\.;%?#").find(static_cast<char>(byte)) != std::string_view::npos) {
      return false;
    }
  }
  return true;
}

enum Trait : uint8_t { kSlash = 1, kSlashOrDot = 2, kEscape = 4, kOdd = 8 };

constexpr std::array<uint8_t, 256> kTraits = [] {
  std::array<uint8_t, 256> traits{};
  for (size_t c = 0; c < traits.size(); ++c) {
    if (c <= ' ' || c >= 0x7f || c == '\\' || c == ';' || c == '?' || c == '#') traits[c] = kOdd;
  }
  traits['/'] = kSlash | kSlashOrDot;
  traits['.'] = kSlashOrDot;
  traits['%'] = kEscape;
  return traits;
}();

}  // namespace

bool IsPlainUrlPath(std::string_view path) {
  // One pass settles nearly every path.
  unsigned seen = 0;
  unsigned after_slash = 0;
  unsigned previous = 0;
  for (const unsigned char c : path) {
    const unsigned traits = kTraits[c];
    seen |= traits;
    after_slash |= traits & previous << 1U;
    previous = traits;
  }
  if (!path.starts_with('/') || (seen & kOdd) != 0) return false;
  if ((seen & kEscape) == 0 && (after_slash & kSlashOrDot) == 0) return true;
  // Some servers trim the spaces after `..`.
  for (const std::string_view part : {"//", "/./", "/../", "/.%20", "/..%20"}) {
    if (path.find(part) != std::string_view::npos) return false;
  }
  return !path.ends_with("/.") && !path.ends_with("/..") && HasOnlyHarmlessEscapes(path);
}

std::string_view CertainPart(std::string_view path) {
  return path.substr(0, std::min(path.find('%'), kMaxPathPrefixSize));
}

}  // namespace evpack::rules
