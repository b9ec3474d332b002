#include "base/log_line.h"

#include <algorithm>

namespace evpack {
namespace {

// A runner skips Unicode's blanks too, so anything but visible ASCII is taken for one.
size_t NextVisible(std::string_view line, size_t from) {
  while (from < line.size() && (line[from] <= ' ' || line[from] > '~')) ++from;
  return from;
}

bool StartsHashCommand(std::string_view text) {
  if (!text.starts_with("##")) return false;
  text.remove_prefix(2);
  const auto end = std::ranges::find_if_not(
      text, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); });
  return end != text.end() && *end == '[';
}

}  // namespace

std::string LogLine(std::string_view line) {
  const size_t first = NextVisible(line, 0);
  const bool colons = line.substr(first).starts_with(':') &&
                      line.substr(NextVisible(line, first + 1)).starts_with(':');
  std::string text;
  text.reserve(line.size());
  for (size_t i = 0; i < line.size(); ++i) {
    if (i == first && colons) {
      text += "\\x3a";
    } else if (i > 0 && line[i] == '#' && StartsHashCommand(line.substr(i - 1))) {
      text += "\\x23";
    } else {
      text += line[i];
    }
  }
  return text;
}

}  // namespace evpack
