#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "review/result.h"

namespace evpack::reports {

enum class Hue { kGood, kDoubtful, kBad };

Hue HueOf(verifier::Verdict verdict);
Hue HueOf(verifier::Integrity integrity);

// "harness#14, #17, proxy#3".
std::string CitationsText(const std::vector<verifier::Citation>& records);

// Lines for a terminal or a CI job's log.
class TextPage {
 public:
  explicit TextPage(bool colour) : colour_(colour) {}

  // `line` is printable, but for what Word and Paint put in it.
  void Line(size_t indent, std::string_view line);
  // The finding's path, processes, evidence and fix, and the other checks that it fails.
  void Particulars(size_t indent, const verifier::Finding& finding, const std::string& also);
  std::string Take() { return std::move(text_); }

  // In its colour, if the page has colour, and padded to `width`.
  std::string Paint(std::string_view word, Hue hue, size_t width = 0) const;
  // As Paint, and in capitals unless all is well.
  std::string Word(std::string_view word, Hue hue, size_t width = 0) const;

 private:
  bool colour_;
  std::string text_;
};

}  // namespace evpack::reports
