// A5 teardown seen: "Refuted by a `teardown` with survivors. Needs the teardown, and credentials
// watched." No store and no credential of the run outlives it.
#include <algorithm>

#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/credentials.h"
#include "verifier/run/stores.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

// "Each system that any `store` calls sandbox-owned is no third party's in a plan's `exposures`,
// and is listed as destroyed by a vouched `teardown` after the end."
void CheckStoresGone(const Run& run, Check& check) {
  const auto teardowns = run.Vouched<v1::Teardown>();
  const auto inventories = run.All<v1::Inventory>();
  const std::map<std::string, std::string> parties = ThirdParties(run);
  for (const auto& store : run.All<v1::Store>()) {
    if (!store->sandbox_owned()) continue;
    const std::string& system = store->system();
    if (parties.contains(system))
      check.Doubt({Code::kStoreDisputed, {system, parties.at(system)}, {store.at}});
    const auto seen = std::ranges::find_if(teardowns, [&](const auto& teardown) {
      return std::ranges::count(teardown->destroyed(), system) > 0 &&
             run.After(run.end, teardown.at);
    });
    if (seen == teardowns.end()) {
      check.Doubt(Draft{Code::kStoreNotDestroyed, {system}, {store.at}}.Because(run.lack));
      continue;
    }
    check.Rests(seen->at);
    for (const auto& later : inventories) {
      if (later->system() == system && later->phase() != v1::PHASE_END && !later->items().empty() &&
          run.Before(seen->at, later.at))
        check.Doubt({Code::kStoreOutlived, {system}, {seen->at, later.at}});
    }
  }
}

void CheckCredential(const Run& run, const CredentialHistory& credential, Check& check) {
  if (credential.later_touch) {
    return check.Doubt({Code::kCredentialUsedAfterRevocation,
                        {credential.name},
                        {*credential.revocation, *credential.later_touch}});
  }
  if (credential.decoy || credential.short_lived || credential.withheld) return;
  if (credential.revocation) return check.Rests(*credential.revocation);
  if (std::ranges::count(run.policy.source().accepted_credentials(), credential.name) > 0)
    return check.Assumes({Code::kCredentialAccepted, {credential.name}});
  const Signed<v1::Credential>& held = credential.held.back();
  check.Doubt(
      {Code::kCredentialLive,
       {credential.name, held->has_expires() ? Argument::Date(Nanos(held->expires())) : Argument()},
       {held.at},
       {},
       credential.touches.empty() ? nullptr : credential.touches[0].chain});
}

}  // namespace

Obligation TeardownSeen(const Run& run) {
  Check check("A5");
  for (const auto& teardown : run.All<v1::Teardown>()) {
    if (teardown->survivors() > 0)
      check.Breach(teardown.firm,
                   {Code::kTeardownSurvivors, {teardown->survivors()}, {teardown.at}});
  }
  if (run.teardown) {
    check.Rests(*run.teardown);
  } else if (check.holds()) {
    check.Doubt(Draft{Code::kTeardownMissing}.Because(run.lack));
  }
  CheckStoresGone(run, check);
  RequireWatch(run, WatchOnCredentials(), check);
  for (const CredentialHistory& credential : Credentials(run))
    CheckCredential(run, credential, check);
  return check.Finish();
}

}  // namespace evpack::verifier
