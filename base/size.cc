#include "base/size.h"

#include <charconv>
#include <string>

#include "base/text.h"

namespace evpack {
namespace {

std::optional<uint64_t> BytesInUnit(std::string_view unit) {
  if (unit == "b") return 1;
  const size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
  if (power == unit.npos) return std::nullopt;
  const std::string_view rest = unit.substr(1);
  if (!rest.empty() && rest != "b" && rest != "ib") return std::nullopt;
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= rest == "b" ? 1000 : 1024;
  return bytes;
}

}  // namespace

std::optional<uint64_t> ParseSize(std::string_view text) {
  const std::string lower = Lower(Trim(text));
  uint64_t whole = 0;
  const auto [end, error] = std::from_chars(lower.data(), lower.data() + lower.size(), whole);
  if (error != std::errc()) return std::nullopt;
  std::string_view rest = std::string_view(lower).substr(static_cast<size_t>(end - lower.data()));
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = rest.substr(0, rest.find_first_not_of("0123456789"));
    if (fraction.empty()) return std::nullopt;
    rest.remove_prefix(fraction.size());
  }
  const std::optional<uint64_t> unit = BytesInUnit(Trim(rest));
  if (!unit || whole >= INT64_MAX / *unit) return std::nullopt;
  uint64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + static_cast<uint64_t>(*digit - '0') * *unit) / 10;
  }
  return whole * *unit + part;
}

}  // namespace evpack
