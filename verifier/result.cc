#include "verifier/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/time.h"

namespace evpack::verifier {
namespace {

Verdict WorstUnwaived(const std::vector<Obligation>& obligations, Verdict worst) {
  for (const Obligation& obligation : obligations) {
    for (const Finding& finding : obligation.findings) {
      if (finding.waiver.empty()) worst = std::max(worst, finding.verdict);
    }
  }
  return worst;
}

}  // namespace

std::string_view Name(Integrity integrity) {
  constexpr std::array<std::string_view, 4> kNames = {"sealed", "unsealed", "untrusted",
                                                      "tampered"};
  return kNames.at(static_cast<size_t>(integrity));
}

std::string_view Name(Verdict verdict) {
  constexpr std::array<std::string_view, 3> kNames = {"proven", "unproven", "refuted"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string_view ControlName(Verdict verdict) {
  constexpr std::array<std::string_view, 3> kNames = {"passed", "unknown", "failed"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string WhatToRotate(const Touch& touch) {
  return (touch.decoy ? "the real credential behind the decoy " : "") + touch.name;
}

std::string PlaceText(const LedgerPlace& place) {
  return fmt::format(
      "entry {} of {}, {}", place.index, place.ledger,
      place.witnessed ? "witnessed at " + FormatTime(*place.witnessed) : "not witnessed");
}

PackResult Unjudged(std::string_view path, std::string_view why) {
  PackResult result{.path = Printable(path), .error = Printable(why)};
  if (path != "-" && !result.error.starts_with(result.path + ":"))
    result.error.insert(0, result.path + ": ");
  return result;
}

std::vector<const Obligation*> AllChecks(const PackResult& pack) {
  std::vector<const Obligation*> checks;
  for (const Obligation& check : pack.preconditions) checks.push_back(&check);
  for (const Claim& claim : pack.claims) {
    for (const Obligation& check : claim.obligations) checks.push_back(&check);
  }
  for (const Obligation& check : pack.controls) checks.push_back(&check);
  return checks;
}

int ExitCode(const PackResult& pack) {
  if (pack.integrity >= Integrity::kUntrusted) return 4;
  if (!pack.error.empty()) return pack.only_doubt ? 3 : 2;
  Verdict worst = WorstUnwaived(pack.preconditions, Verdict::kProven);
  worst = WorstUnwaived(pack.controls, worst);
  for (const Claim& claim : pack.claims) worst = WorstUnwaived(claim.obligations, worst);
  if (worst == Verdict::kRefuted) return 1;
  return worst == Verdict::kProven && pack.integrity == Integrity::kSealed ? 0 : 3;
}

int WorseExitCode(int one, int other) {
  for (const int code : {4, 1, 2, 3}) {
    if (one == code || other == code) return code;
  }
  return 0;
}

}  // namespace evpack::verifier
