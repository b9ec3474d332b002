#include "reports/ci/excerpt.h"

#include <fmt/core.h>

#include "base/text.h"
#include "reports/inert.h"
#include "reports/report.h"

namespace evpack::reports {

bool IsWorthListing(const verifier::PackResult& pack, const verifier::Obligation& check,
                    const verifier::Finding& finding) {
  return pack.integrity == verifier::Integrity::kSealed ||
         finding.verdict == verifier::Verdict::kRefuted || &check == pack.preconditions.data();
}

std::vector<Aspect> AspectsOf(const verifier::Finding& finding) {
  std::vector<std::string> records;
  records.reserve(finding.records.size());
  for (const verifier::Citation& record : finding.records) {
    records.push_back(fmt::format("{}#{}", record.stream, record.index));
  }
  std::vector<Aspect> aspects = {{"path", Join(finding.path, " -> ")},
                                 {"by", Join(finding.processes, " > ")},
                                 {"evidence", Join(records, ", ")},
                                 {"fix", finding.fix},
                                 {"waived by", finding.waiver}};
  std::erase_if(aspects, [](const Aspect& aspect) { return aspect.text.empty(); });
  for (Aspect& aspect : aspects) aspect.text = Clipped(aspect.text, kLongestText);
  return aspects;
}

std::string NeverProvenSentence() {
  return fmt::format("No pack proves {}, or {}.",
                     Join({kNeverProven.begin(), kNeverProven.end() - 1}, ", "),
                     kNeverProven.back());
}

}  // namespace evpack::reports
