// A5: nothing of the run is left.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/credentials.h"

namespace evpack::verifier {
namespace {

void CheckStoresGone(const Run& run, Check& check) {
  const auto teardowns = run.Firm<v1::Teardown>();
  for (const auto& store : run.All<v1::Store>()) {
    if (!store->sandbox_owned()) continue;
    const auto seen = std::ranges::find_if(teardowns, [&](const auto& teardown) {
      return std::ranges::count(teardown->destroyed(), store->system()) > 0 && run.end &&
             run.Before(*run.end, teardown.at);
    });
    if (seen != teardowns.end()) {
      check.Rests(seen->at);
    } else {
      check.Doubt({"nobody saw " + store->system() + " destroyed",
                   "destroy it at teardown, and list it there once it is gone",
                   {store.at}});
    }
  }
}

void CheckCredential(const Run& run, const CredentialHistory& credential, Check& check) {
  if (credential.IsDecoy() || credential.ExpiresBy(SoonAfter(run))) return;
  if (credential.revoked) return check.Rests(*credential.revoked);
  if (std::ranges::count(run.policy.source().accepted_credentials(), credential.name) > 0) {
    return check.Assumes("the credential " + credential.name + " may outlive the run");
  }
  const Fact<v1::Credential>& held = credential.held.back();
  check.Doubt(
      {fmt::format("the credential {} was not revoked, and {}", credential.name,
                   held->has_expires() ? "is good until " + FormatTime(Nanos(held->expires()))
                                       : "has no known expiry"),
       "rotate it; then keep it out of the sandbox, revoke it at teardown, or list it under "
       "`accepted_credentials` in the policy",
       {held.at},
       {},
       credential.touches.empty() ? nullptr : credential.touches[0].chain});
}

}  // namespace

Obligation TeardownSeen(const Run& run) {
  Check check("A5", "teardown seen");
  for (const auto& teardown : run.All<v1::Teardown>()) {
    if (teardown->survivors() == 0) continue;
    check.Breach(teardown.firm, {Count(teardown->survivors(), "process") + " outlived teardown",
                                 "end them, and give the sandbox a pid namespace of its own",
                                 {teardown.at}});
  }
  if (run.teardown) {
    check.Rests(*run.teardown);
  } else if (check.holds()) {
    check.Doubt({"no outside source saw the sandbox torn down",
                 "write a `teardown` record that counts the processes left"});
  }
  CheckStoresGone(run, check);
  run.RequireWatch(check, v1::COVERAGE_CREDENTIALS, std::nullopt,
                   "the credentials that the agent held");
  for (const CredentialHistory& credential : Credentials(run))
    CheckCredential(run, credential, check);
  return check.Finish();
}

}  // namespace evpack::verifier
