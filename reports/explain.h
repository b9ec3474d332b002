#pragma once

#include <span>
#include <string>
#include <string_view>

namespace evpack::reports {

// What an obligation, a precondition or a control means, in plain sentences without markup.
struct Explanation {
  // As in a result: "R2", "P1" or "safe_exit".
  std::string_view id;
  std::string_view title;
  // "reach", "artifacts", "stop", "precondition" or "control".
  std::string_view family;
  std::string_view demands;
  std::string_view evidence;
  std::string_view fix;
};

// One for each id, in the order of spec/claims.md.
std::span<const Explanation> Explanations();
// Takes any letter case, `-` for `_`, and a finding's id for its obligation's. Null if unknown.
const Explanation* FindExplanation(std::string_view id);
// The title of an id that a result has.
std::string_view TitleOf(std::string_view id);
// As `packverify --explain` prints it.
std::string ExplanationText(const Explanation& explanation);

}  // namespace evpack::reports
