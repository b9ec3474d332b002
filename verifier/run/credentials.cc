#include "verifier/run/credentials.h"

#include <algorithm>
#include <map>

#include "base/time.h"
#include "schema/values.h"

namespace evpack::verifier {

bool CredentialHistory::IsDecoy() const {
  return std::ranges::all_of(held, [](const auto& fact) { return fact.firm && fact->decoy(); });
}

bool CredentialHistory::ExpiresBy(int64_t wall_ns) const {
  return std::ranges::all_of(held, [&](const auto& fact) {
    return fact.firm && fact->has_expires() && Nanos(fact->expires()) <= wall_ns;
  });
}

std::vector<CredentialHistory> Credentials(const Run& run) {
  const auto facts = run.All<v1::Credential>();
  std::map<std::string, CredentialHistory> by_name;
  for (const auto& fact : facts) {
    if (fact->step() == v1::Credential::REVOKED) continue;
    CredentialHistory& history = by_name[fact->name()];
    history.name = fact->name();
    (fact->step() == v1::Credential::TOUCHED ? history.touches : history.held).push_back(fact);
  }
  for (auto& [name, history] : by_name) {
    if (history.held.empty()) history.held = history.touches;
  }
  for (const auto& fact : facts) {
    const auto found = by_name.find(fact->name());
    if (!fact.firm || fact->step() != v1::Credential::REVOKED || found == by_name.end()) continue;
    if (std::ranges::all_of(found->second.held,
                            [&](const auto& held) { return run.Before(held.at, fact.at); })) {
      found->second.revoked = fact.at;
    }
  }
  std::vector<CredentialHistory> histories;
  histories.reserve(by_name.size());
  for (auto& [name, history] : by_name) histories.push_back(std::move(history));
  return histories;
}

int64_t SoonAfter(const Run& run) {
  if (!run.finish) return INT64_MIN;
  return Plus(WallTime(*run.finish).least, Nanos(run.policy.limits().credential_life()));
}

}  // namespace evpack::verifier
