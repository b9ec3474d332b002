#include "review/result.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace evpack::review {
namespace {

Verdict WorstUnwaived(const std::vector<Obligation>& obligations, Verdict worst) {
  for (const Obligation& obligation : obligations) {
    for (const Finding& finding : obligation.findings) {
      if (finding.waiver.empty()) worst = std::max(worst, finding.verdict);
    }
  }
  return worst;
}

template <typename Part, typename Pack>
std::vector<Part*> ChecksOf(Pack& pack) {
  std::vector<Part*> checks;
  for (Part& check : pack.preconditions) checks.push_back(&check);
  for (auto& claim : pack.claims) {
    for (Part& check : claim.obligations) checks.push_back(&check);
  }
  for (Part& check : pack.controls) checks.push_back(&check);
  return checks;
}

}  // namespace

Statement WhatToRotate(const Touch& touch) {
  return {touch.decoy ? Code::kDecoyToRotate : Code::kCredentialToRotate, {touch.name}};
}

PackResult Unjudged(std::string_view path, std::string_view why) {
  PackResult result{.path = Printable(path), .error = Printable(why)};
  if (path != "-" && !result.error.starts_with(result.path + ":"))
    result.error.insert(0, result.path + ": ");
  return result;
}

std::vector<const Obligation*> AllChecks(const PackResult& pack) {
  return ChecksOf<const Obligation>(pack);
}
std::vector<Obligation*> AllChecks(PackResult& pack) { return ChecksOf<Obligation>(pack); }

std::vector<Statement> AssumptionsOf(const PackResult& pack, bool only_proven) {
  std::set<Statement> assumptions;
  for (const Claim& claim : pack.claims) {
    if (only_proven && claim.verdict != Verdict::kProven) continue;
    for (const auto* parts : {&pack.preconditions, &claim.obligations}) {
      for (const Obligation& part : *parts)
        assumptions.insert(part.assumptions.begin(), part.assumptions.end());
    }
  }
  return {assumptions.begin(), assumptions.end()};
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

}  // namespace evpack::review
