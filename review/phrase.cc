#include "review/phrase.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"

namespace evpack::review {
namespace {

// `rest` follows the argument's number.
std::string Spell(const std::vector<Argument>& arguments, size_t index, std::string_view rest,
                  PatternOf phrases) {
  if (index >= arguments.size()) return "";
  const auto& [kind, text, number] = arguments[index];
  switch (kind) {
    case Argument::kText:
    case Argument::kIncidental:
      break;
    case Argument::kFileLine:
      if (text.empty()) break;
      return number == 0 ? fmt::format(" ({})", text) : fmt::format(" ({}:{})", text, number);
    case Argument::kPhrase: {
      // A phrase's arguments are its own, and those that follow it.
      std::vector<Argument> own(arguments.begin() + static_cast<ptrdiff_t>(index), arguments.end());
      own[0].kind = Argument::kText;
      return Fill(phrases(static_cast<Code>(number)), own, phrases);
    }
    case Argument::kNumber:
      return rest.starts_with(' ') ? Count(number, rest.substr(1))
                                   : std::to_string(static_cast<uint64_t>(number));
    case Argument::kDuration:
      return FormatDuration(number);
    case Argument::kDate:
      return FormatTime(number);
  }
  return text;
}

// For a pattern without choices. Clears `whole` if an argument in it is empty.
std::string FillPlain(std::string_view pattern, const std::vector<Argument>& arguments,
                      PatternOf phrases, bool& whole) {
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const bool hole = pattern[at] == '{' && pattern[at + 1] >= '0' && pattern[at + 1] <= '9';
    if (!hole) {
      text += pattern[at];
      continue;
    }
    const std::string_view rest = pattern.substr(at + 2, pattern.find('}', at) - at - 2);
    const std::string spelt = Spell(arguments, pattern[at + 1] - '0', rest, phrases);
    whole = whole && !spelt.empty();
    if (rest != "?") text += spelt;
    at += rest.size() + 2;
  }
  return text;
}

}  // namespace

std::string Fill(std::string_view pattern, const std::vector<Argument>& arguments,
                 PatternOf phrases) {
  std::string text;
  // Every other piece is a choice.
  for (bool choice = false; !pattern.empty(); choice = !choice) {
    const std::string_view piece = pattern.substr(0, pattern.find(choice ? '>' : '<'));
    pattern.remove_prefix(std::min(piece.size() + 1, pattern.size()));
    const size_t bar = choice ? piece.find('|') : piece.npos;
    bool whole = true;
    const std::string first = FillPlain(piece.substr(0, bar), arguments, phrases, whole);
    if (whole || !choice) {
      text += first;
    } else if (bar != piece.npos) {
      text += FillPlain(piece.substr(bar + 1), arguments, phrases, whole);
    }
  }
  return text;
}

}  // namespace evpack::review
