#include "verifier/claims/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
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

Check::Check(std::string id, std::string title) : result_{std::move(id), std::move(title)} {}

void Check::Rests(const Moment& record) { result_.records.push_back(Cite(record)); }

void Check::Assumes(const std::string& assumption) {
  result_.assumptions.push_back(Printable(assumption));
}

void Check::Summarise(const std::string& summary) { result_.summary = Printable(summary); }

void Check::Breach(bool firm, Draft draft) {
  if (!firm) {
    draft.message = "an unconfirmed report says that " + draft.message;
    draft.fix = "check the report against an outside observer; if it is true, " + draft.fix;
  }
  Add(firm ? Verdict::kRefuted : Verdict::kUnproven, draft);
}

void Check::Needs(const Obligation& other) {
  if (other.verdict == Verdict::kProven) return;
  Doubt({fmt::format("this relies on {} ({}), which does not hold", other.id, other.title),
         fmt::format("see {}", other.id)});
}

void Check::Add(Verdict verdict, const Draft& draft) {
  Finding finding{.verdict = verdict,
                  .message = Printable(draft.message),
                  .fix = Printable(draft.fix),
                  .path = AllPrintable(draft.path),
                  .processes = AllPrintable(Programs(draft.chain))};
  const std::string identity =
      fmt::format("{}\n{}\n{}", Name(verdict), finding.message, Join(finding.path, "\n"));
  finding.id = result_.id + "-" +
               Hex(format::View(format::Sha256({identity, "\n", draft.extent}))).substr(0, 16);
  for (const Moment& record : draft.records) finding.records.push_back(Cite(record));
  SortUnique(finding.records);
  result_.verdict = std::max(result_.verdict, verdict);
  result_.findings.push_back(std::move(finding));
}

Obligation Check::Finish() {
  std::vector<Finding>& findings = result_.findings;
  std::unordered_set<std::string> seen;
  std::erase_if(findings, [&](const Finding& finding) { return !seen.insert(finding.id).second; });
  std::ranges::stable_sort(findings, std::greater(), &Finding::verdict);
  if (findings.size() > kMostFindings) {
    // It has no id, so waiving the listed findings by name leaves the rest standing.
    Finding rest{.verdict = findings[kMostFindings].verdict,
                 .message = "there are more findings than a report lists",
                 .fix = "mend those above, then verify again"};
    findings.resize(kMostFindings);
    findings.push_back(std::move(rest));
  }
  if (!findings.empty()) result_.summary.clear();
  SortUnique(result_.records);
  SortUnique(result_.assumptions);
  return std::move(result_);
}

}  // namespace evpack::verifier
