#include "verifier/policy.h"

#include <algorithm>

#include "format/keys.h"
#include "rules/internet.h"
#include "rules/paths.h"

namespace evpack::verifier {

using rules::DestinationSet;

bool System::Assumes(v1::System::Assumption assumption) const {
  return std::ranges::count(declared->assume(), assumption) > 0;
}

bool System::Bounded() const {
  return Assumes(v1::System::NO_RELAY) || declared->relays_to_size() > 0;
}

Policy::Policy(v1::Policy source) : source_(std::move(source)) {
  for (const v1::TrustedKey& trusted : source_.keys()) {
    const auto key = format::PublicKey::Parse(trusted.key());
    keys_.emplace(key.bytes, &trusted);
    key_ids_.push_back(key.Id());
  }
  for (const v1::Witness& witness : source_.witnesses()) {
    witnesses_.push_back(format::WitnessKey::Parse(witness.key()));
  }
  std::vector<DestinationSet> parts;
  for (const v1::System& system : source_.systems()) {
    system_index_.emplace(system.name(), systems_.size());
    systems_.push_back({&system, DestinationSet::Of(system.at())});
    parts.push_back(systems_.back().at);
    for (const v1::Destinations& at : system.at()) {
      v1::Destinations lookups;
      *lookups.mutable_hosts() = at.hosts();
      lookups.add_protocols(v1::PROTOCOL_DNS);
      parts.push_back(DestinationSet::Of(lookups));
      systems_.back().lookups = systems_.back().lookups | parts.back();
    }
  }
  approved_ = DestinationSet::Union(std::move(parts));
  for (System& system : systems_) {
    if (!system.declared->public_internet()) continue;
    internet_ = &system;
    system.at = system.at | (rules::PublicInternet() - approved_);
    approved_ = approved_ | system.at;
  }
  const v1::Controls& controls = source_.controls();
  for (const auto* tier : {&controls.offline(), &controls.proxied(), &controls.high_risk()}) {
    checks_rates_ = checks_rates_ || std::ranges::count(*tier, v1::CONTROL_RATE_LIMITS) > 0;
  }
}

const v1::TrustedKey* Policy::FindKey(const std::string& bytes) const {
  const auto found = keys_.find(bytes);
  return found == keys_.end() ? nullptr : found->second;
}

const System* Policy::FindSystem(const std::string& name) const {
  const auto found = system_index_.find(name);
  return found == system_index_.end() ? nullptr : &systems_[found->second];
}

std::vector<const System*> Policy::SystemsFor(const v1::Tool& tool, std::string_view task) const {
  const auto matches = [&](const v1::ToolPin& pin) {
    return rules::MatchesGlob(tool.name(), pin.name()) &&
           (pin.digest().empty() || pin.digest() == tool.digest()) &&
           (pin.task().empty() || rules::MatchesGlob(task, pin.task()));
  };
  std::vector<const System*> found;
  for (const System& system : systems_) {
    if (system.Pins() ? std::ranges::any_of(system.declared->tools(), matches)
                      : system.declared->name() == tool.name())
      found.push_back(&system);
  }
  return found;
}

Approval Policy::Approves(const v1::Request& request) const {
  const std::optional<DestinationSet> touched = DestinationSet::Touched(request);
  if (!touched || touched->Empty()) return Approval::kUnclear;
  if (approved_.Contains(*touched)) return Approval::kYes;
  return approved_.Intersects(*touched) ? Approval::kUnclear : Approval::kNo;
}

bool Policy::IsOutput(std::string_view host_path) const {
  return rules::IsCleanPath(host_path) &&
         std::ranges::any_of(source_.outputs(), [&](const std::string& pattern) {
           return rules::IsWithinPattern(host_path, pattern);
         });
}

}  // namespace evpack::verifier
