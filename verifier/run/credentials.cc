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
  const auto kept_out = [&](const CredentialRecord& held) {
    return speaks(held) && held->step() == v1::Credential::WITHHELD;
  };
  const auto of_held_secret = [&](const CredentialRecord& touch) {
    return touch->fingerprint().empty() ||
           std::ranges::any_of(history.held, [&](const CredentialRecord& held) {
             return held->fingerprint() == touch->fingerprint();
           });
  };
  history.withheld = std::ranges::all_of(history.held, kept_out) &&
                     std::ranges::all_of(history.touches, of_held_secret);

  const auto ends_soon = [&](const CredentialRecord& record) {
    return !record->has_expires() || ExpiresSoon(run, *record);
  };
  history.short_lived = run.finish && std::ranges::all_of(history.touches, ends_soon) &&
                        std::ranges::all_of(history.held, [&](const CredentialRecord& held) {
                          return speaks(held) && held->has_expires() && ends_soon(held);
                        });

  const std::vector<Moment> touches = TouchTimes(run, history);
  for (const CredentialRecord& revocation : revocations) {
    const auto same = [&](const CredentialRecord& record) {
      const std::string& one = record->fingerprint();
      return one.empty() || revocation->fingerprint().empty() || one == revocation->fingerprint();
    };
    const auto reissues = [&](const CredentialRecord& held) {
      return held->step() == v1::Credential::ISSUED && speaks(held) &&
             run.Before(revocation.at, held.at);
    };
    const auto after = std::ranges::find_if(
        touches, [&](const Moment& touch) { return run.Before(revocation.at, touch); });
    if (after != touches.end() && std::ranges::any_of(history.touches, same) &&
        std::none_of(history.held.rbegin(), history.held.rend(), reissues)) {
      history.revocation = revocation.at;
      history.later_touch = *after;
      return;
    }
    const auto ends = [&](const CredentialRecord& held) {
      return run.Before(held.at, revocation.at) && same(held);
    };
    if (history.revoked() || !speaks(revocation) ||
        !std::all_of(history.held.rbegin(), history.held.rend(), ends) ||
        !std::ranges::all_of(history.touches, same)) {
      continue;
    }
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
