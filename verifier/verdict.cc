#include "verifier/verdict.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"

namespace evpack::verifier {

std::string_view Name(Code code) {
#define EVPACK_NAME(enumerator, name) name,
  static constexpr auto kNames = std::to_array<std::string_view>({EVPACK_CODES(EVPACK_NAME)});
#undef EVPACK_NAME
  return kNames.at(static_cast<size_t>(code));
}

std::string_view Name(Integrity integrity) {
  constexpr std::array<std::string_view, 4> kNames = {"sealed", "unsealed", "untrusted",
                                                      "tampered"};
  return kNames.at(static_cast<size_t>(integrity));
}

std::string_view Name(Verdict verdict) {
  constexpr std::array<std::string_view, 3> kNames = {"proven", "unproven", "refuted"};
  return kNames.at(static_cast<size_t>(verdict));
}

Argument::Argument(std::string_view bytes) : text(Printable(bytes)) {}

Argument::Argument(Code phrase, std::string_view bytes)
    : kind(kPhrase), text(Printable(bytes)), number(static_cast<int64_t>(phrase)) {}

Argument Argument::Duration(int64_t ns) {
  Argument duration(ns);
  duration.kind = kDuration;
  return duration;
}

Argument Argument::Date(int64_t wall_ns) {
  Argument date(wall_ns);
  date.kind = kDate;
  return date;
}

Argument Argument::FileLine(std::string_view file, uint32_t line) {
  Argument place(file);
  place.kind = kFileLine;
  place.number = line;
  return place;
}

Argument Argument::Incidental(std::string_view text) {
  Argument incidental(text);
  incidental.kind = kIncidental;
  return incidental;
}

Argument Argument::Gist(Code note) {
  Argument gist(note);
  gist.kind = kIncidental;
  return gist;
}

// Printable text has no line feed or tab.
std::string KeyOf(const Statement& statement, bool with_quantities) {
  std::string key(Name(statement.code));
  for (const auto& [kind, text, number] : statement.arguments) {
    if (kind == Argument::kIncidental) continue;
    key += "\n" + text;
    if (kind == Argument::kPhrase) {
      key += fmt::format("\t{}", Name(static_cast<Code>(number)));
    } else if (kind == Argument::kFileLine || (kind >= Argument::kNumber && with_quantities)) {
      key += fmt::format("\t{}", number);
    }
  }
  return key;
}

}  // namespace evpack::verifier
