#include "review/waivers.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"
#include "review/released_ids.h"
#include "schema/values.h"
#include "verifier/policy.h"

namespace evpack::review {
namespace {

bool Names(const v1::Waiver& waiver, const Finding& finding) {
  if (waiver.finding().empty()) return finding.verdict != Verdict::kRefuted;
  const std::string named = Lower(waiver.finding());
  return named == Lower(finding.id) || named == Lower(ReleasedId(waiver.obligation(), finding));
}

// Returns whether it covers a finding, or would but for its expiry.
bool ApplyWaiver(const v1::Waiver& waiver, int64_t at, PackResult& pack) {
  const std::string& scope = waiver.scope();
  if (scope != "*" && Lower(scope) != pack.run_id && Printable(scope) != pack.task) return false;
  bool fits = false;
  const int64_t expires = Nanos(waiver.expires());
  for (Claim& claim : pack.claims) {
    for (Obligation& obligation : claim.obligations) {
      for (Finding& finding : obligation.findings) {
        if (waiver.obligation() != obligation.id || !Names(waiver, finding)) continue;
        fits = true;
        if (at >= expires) continue;
        finding.waiver = Printable(
            fmt::format("{} until {}: {}", waiver.owner(), FormatTime(expires), waiver.reason()));
      }
    }
  }
  return fits;
}

}  // namespace

void ApplyWaivers(const Policy& policy, int64_t at, PackResult& pack) {
  if (pack.integrity != Integrity::kSealed) return;
  for (int i = 0; i < policy.source().waivers_size(); ++i) {
    if (ApplyWaiver(policy.source().waivers(i), at, pack)) pack.waivers.push_back(i);
  }
}

}  // namespace evpack::review
