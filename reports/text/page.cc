#include "reports/text/page.h"

#include <fmt/core.h>

#include <array>
#include <cctype>

#include "base/log_line.h"
#include "base/text.h"
#include "reports/wording.h"

namespace evpack::reports {

Hue HueOf(verifier::Verdict verdict) {
  if (verdict == verifier::Verdict::kProven) return Hue::kGood;
  return verdict == verifier::Verdict::kUnproven ? Hue::kDoubtful : Hue::kBad;
}

Hue HueOf(verifier::Integrity integrity) {
  if (integrity == verifier::Integrity::kSealed) return Hue::kGood;
  return integrity == verifier::Integrity::kUnsealed ? Hue::kDoubtful : Hue::kBad;
}

std::string CitationsText(const std::vector<verifier::Citation>& records) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < records.size(); ++i) {
    const bool same = i > 0 && records[i - 1].stream == records[i].stream;
    parts.push_back(fmt::format("{}#{}", same ? "" : records[i].stream, records[i].index));
  }
  return Join(parts, ", ");
}

void TextPage::Line(size_t indent, std::string_view line) {
  text_.append(indent, ' ').append(LogLine(Trim(line))).append("\n");
}

void TextPage::Particulars(size_t indent, const verifier::Finding& finding,
                           const std::string& also) {
  if (!finding.path.empty()) Line(indent, Join(finding.path, " -> "));
  if (!finding.processes.empty()) Line(indent, "by: " + Join(finding.processes, " > "));
  if (!finding.records.empty()) Line(indent, "evidence: " + CitationsText(finding.records));
  if (!also.empty()) Line(indent, "also fails: " + also);
  Line(indent, "fix: " + FixOf(finding));
}

std::string TextPage::Paint(std::string_view word, Hue hue, size_t width) const {
  constexpr std::array<std::string_view, 3> kColours = {"32", "1;33", "1;31"};
  const std::string padding(width > word.size() ? width - word.size() : 0, ' ');
  if (!colour_) return std::string(word) + padding;
  return fmt::format("\x1b[{}m{}\x1b[0m{}", kColours.at(static_cast<size_t>(hue)), word, padding);
}

std::string TextPage::Word(std::string_view word, Hue hue, size_t width) const {
  std::string text(word);
  for (char& c : text) c = hue == Hue::kGood ? c : static_cast<char>(std::toupper(c));
  return Paint(text, hue, width);
}

}  // namespace evpack::reports
