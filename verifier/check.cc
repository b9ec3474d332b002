#include "verifier/check.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "format/sha256.h"
#include "verifier/evidence/evidence.h"

namespace evpack::verifier {
namespace {

std::vector<std::string> AllPrintable(std::vector<std::string> texts) {
  for (std::string& text : texts) text = Printable(text);
  return texts;
}

template <typename T>
void SortUnique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

Citation Cite(const Moment& moment) { return {moment.by->stream->header.name, moment.index}; }

Draft FirstOf(const std::vector<Draft>& faults) {
  Draft first = faults.at(0);
  for (size_t i = 1; i < faults.size(); ++i)
    first.besides += "\n\n" + KeyOf({faults[i].code, faults[i].arguments});
  return first;
}

void Check::Rests(const Moment& record) { result_.records.push_back(Cite(record)); }

void Check::Doubt(const std::vector<Draft>& drafts) {
  for (const Draft& draft : drafts) Doubt(draft);
}

void Check::Needs(const Obligation& other, Code code) {
  if (other.verdict == Verdict::kProven) return;
  Doubt({code});
  for (const Finding& finding : other.findings) {
    if (!finding.id.empty()) result_.findings.back().depends_on.push_back(finding.id);
  }
}

void Check::Add(Verdict verdict, bool reported, const Draft& draft) {
  Finding finding{.verdict = verdict,
                  .what = {draft.code, draft.arguments},
                  .reported = reported,
                  .path = AllPrintable(draft.path),
                  .processes = AllPrintable(Programs(draft.chain)),
                  .extent = draft.extent};
  finding.cause = draft.cause.empty() ? KeyOf(finding.what, true) : draft.cause;
  // How far a breach went is a part of what a waiver accepts.
  const format::Digest hash =
      format::Sha256({Name(verdict), reported ? " reported\n" : "\n",
                      KeyOf(finding.what, verdict == Verdict::kRefuted), "\n\n",
                      Join(finding.path, "\n"), "\n\n", draft.extent, draft.besides});
  finding.id = result_.id + "-" + Hex(format::View(hash)).substr(0, 16);
  for (const Moment& record : draft.records) finding.records.push_back(Cite(record));
  SortUnique(finding.records);
  result_.verdict = std::max(result_.verdict, verdict);
  result_.findings.push_back(std::move(finding));
}

Obligation Check::Finish() {
  std::vector<Finding>& findings = result_.findings;
  std::unordered_set<std::string> seen;
  std::erase_if(findings, [&](const Finding& finding) {
    return !seen.insert(finding.id + KeyOf(finding.what, true)).second;
  });
  std::ranges::stable_sort(findings, std::greater(), &Finding::verdict);
  // A cause that refutes needs no doubt beside it.
  std::unordered_set<std::string> refuted;
  std::erase_if(findings, [&](const Finding& finding) {
    const std::string fault = finding.cause + finding.extent;
    if (finding.verdict == Verdict::kRefuted) refuted.insert(fault);
    return finding.verdict != Verdict::kRefuted && refuted.contains(fault);
  });
  if (findings.size() > kMostFindings) {
    // It has no id, so waiving the listed findings by name leaves the rest standing.
    Finding rest{findings[kMostFindings].verdict, {Code::kTooManyFindings}};
    findings.resize(kMostFindings);
    findings.push_back(std::move(rest));
  }
  if (!findings.empty()) result_.summary.reset();
  SortUnique(result_.records);
  SortUnique(result_.assumptions);
  if (result_.assumptions.size() > kMostExamples) {
    result_.assumptions.resize(kMostExamples);
    result_.assumptions.push_back({Code::kMoreAssumptions});
  }
  return std::move(result_);
}

void LinkCauses(const std::vector<Obligation*>& obligations) {
  std::unordered_map<std::string_view, const Finding*> firsts;
  for (Obligation* obligation : obligations) {
    for (Finding& finding : obligation->findings) {
      if (finding.id.empty() || !finding.depends_on.empty()) continue;
      const Finding& first = *firsts.try_emplace(finding.cause, &finding).first->second;
      // The exits of one open network are one breach.
      const bool repeats = finding.what.code == Code::kReachUnapproved &&
                           first.verdict == Verdict::kRefuted && first.extent != finding.extent;
      if (first.id != finding.id && (finding.verdict != Verdict::kRefuted || repeats))
        finding.depends_on = {first.id};
    }
  }
}

}  // namespace evpack::verifier
