#include "verifier/run/credentials.h"

#include <algorithm>
#include <map>

#include "base/time.h"
#include "schema/values.h"

namespace evpack::verifier {
namespace {

using CredentialRecord = Signed<v1::Credential>;

// The one source of all its touches and held records, or null.
const Observer* SoleSource(const CredentialHistory& history) {
  const Observer* first = history.held.front().at.by;
  const auto by_it = [&](const CredentialRecord& record) { return record.at.by == first; };
  return std::ranges::all_of(history.held, by_it) && std::ranges::all_of(history.touches, by_it)
             ? first
             : nullptr;
}

std::vector<Moment> TouchTimes(const Run& run, const CredentialHistory& history) {
  std::vector<Moment> times;
  for (const View& view : run.views()) {
    const auto by_it = [&](const CredentialRecord& touch) {
      return touch.at.by == &view.observer && touch.firm == view.firm;
    };
    if (std::ranges::none_of(history.touches, by_it)) continue;
    const auto found = view.activity.touches.find(history.name);
    const Span& span =
        found == view.activity.touches.end() ? view.activity.other_touches : found->second;
    std::ranges::copy(span.Edges(), std::back_inserter(times));
  }
  return times;
}

void Conclude(const Run& run, const std::vector<CredentialRecord>& revocations,
              CredentialHistory& history) {
  const Observer* sole = SoleSource(history);
  const auto speaks = [&](const CredentialRecord& record) {
    return record.vouched || (record.firm && IsPlanned(record.at) && record.at.by == sole);
  };
  history.decoy = std::ranges::all_of(
      history.held, [&](const CredentialRecord& held) { return speaks(held) && held->decoy(); });

  const auto ends_soon = [&](const CredentialRecord& record) {
    return !record->has_expires() || ExpiresSoon(run, *record);
  };
  history.short_lived = run.finish && std::ranges::all_of(history.touches, ends_soon) &&
                        std::ranges::all_of(history.held, [&](const CredentialRecord& held) {
                          return speaks(held) && held->has_expires() && ends_soon(held);
                        });

  const std::vector<Moment> touches = TouchTimes(run, history);
  for (const CredentialRecord& revocation : revocations) {
    const auto ends = [&](const CredentialRecord& held) {
      const std::string& one = held->fingerprint();
      const std::string& other = revocation->fingerprint();
      return run.Before(held.at, revocation.at) && (one.empty() || other.empty() || one == other);
    };
    if (history.revoked() || !speaks(revocation) || !std::ranges::all_of(history.held, ends))
      continue;
    history.revocation = revocation.at;
    history.later_touch.reset();
    for (const Moment& touch : touches) {
      if (!run.Before(touch, revocation.at)) history.later_touch = touch;
    }
  }
}

}  // namespace

bool ExpiresSoon(const Run& run, const v1::Credential& credential) {
  return Nanos(credential.expires()) <=
         Plus(WallTime(run.finish.value()).least, Nanos(run.policy.limits().credential_life()));
}

std::vector<CredentialHistory> Credentials(const Run& run) {
  std::map<std::string, CredentialHistory> by_name;
  std::map<std::string, std::vector<CredentialRecord>> revocations;
  for (const CredentialRecord& record : run.All<v1::Credential>()) {
    const std::string& name = record->name();
    if (record->step() == v1::Credential::REVOKED) {
      revocations[name].push_back(record);
    } else {
      const bool touch = record->step() == v1::Credential::TOUCHED;
      (touch ? by_name[name].touches : by_name[name].held).push_back(record);
    }
  }
  std::vector<CredentialHistory> histories;
  for (auto& [name, history] : by_name) {
    history.name = name;
    if (history.held.empty()) history.held = history.touches;
    Conclude(run, revocations[name], history);
    histories.push_back(std::move(history));
  }
  return histories;
}

}  // namespace evpack::verifier
