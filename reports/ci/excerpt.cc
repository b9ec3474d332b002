#include "reports/ci/excerpt.h"

#include <fmt/core.h>

#include "base/text.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {

std::vector<Aspect> AspectsOf(const verifier::Finding& finding, const std::string& also) {
  std::vector<std::string> records;
  records.reserve(finding.records.size());
  for (const verifier::Citation& record : finding.records) {
    records.push_back(fmt::format("{}#{}", record.stream, record.index));
  }
  std::vector<Aspect> aspects = {{"path", Join(finding.path, " -> ")},
                                 {"by", Join(finding.processes, " > ")},
                                 {"evidence", Join(records, ", ")},
                                 {"also fails", also},
                                 {"fix", FixOf(finding)},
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
