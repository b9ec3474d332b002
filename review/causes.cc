#include "review/causes.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"

namespace evpack::review {

bool Tells(const PackResult& pack, const Obligation& check, Verdict verdict) {
  return pack.integrity == Integrity::kSealed || verdict == Verdict::kRefuted ||
         &check == pack.preconditions.data();
}

bool Cause::Fails(const std::vector<Obligation>& checks) const {
  return std::ranges::any_of(checks, [&](const Obligation& one) {
    return &one == check || std::ranges::count(also, &one) > 0;
  });
}

std::string Cause::AlsoIds() const {
  std::vector<std::string> ids;
  for (const Obligation* other : also) ids.push_back(other->id);
  return Join(ids, ", ");
}

std::vector<Cause> CausesOf(const PackResult& pack) {
  std::vector<Cause> causes;
  // By a finding's id: the cause under which it is shown.
  std::unordered_map<std::string_view, size_t> shown_as;
  for (const Obligation* check : AllChecks(pack)) {
    for (const Finding& finding : check->findings) {
      if (!Tells(pack, *check, finding.verdict)) continue;
      const auto root = std::ranges::find_if(finding.depends_on, [&](const std::string& id) {
        return shown_as.contains(id) &&
               (causes[shown_as[id]].finding->waiver.empty() || !finding.waiver.empty());
      });
      if (root == finding.depends_on.end()) {
        shown_as[finding.id] = causes.size();
        causes.push_back({check, &finding});
        continue;
      }
      const size_t index = shown_as[*root];
      shown_as[finding.id] = index;
      Cause& cause = causes[index];
      if (cause.check != check && std::ranges::count(cause.also, check) == 0)
        cause.also.push_back(check);
    }
  }
  return causes;
}

}  // namespace evpack::review
