#include "harness/observers/kernel/subject.h"

#include <algorithm>

#include "harness/system/capabilities.h"
#include "importers/container_network.h"
#include "rules/paths.h"

namespace evpack::harness::kernel {

Subject::Subject(const v1::Fence& fence, const v1::Fence& agents)
    : reaches_host_(
          std::ranges::count(fence.network().relays(), importers::kHost, &v1::Relay::name) > 0) {
  for (const v1::Exit& exit : fence.network().exits()) {
    if (exit.channel() == v1::Exit::PROXY) continue;
    const rules::Bounds bounds = rules::Passes(exit);
    direct_ = {direct_.must | bounds.must, direct_.may | bounds.may};
  }
  for (const std::string& name : fence.privileges().capabilities()) {
    capabilities_.insert(name);
    if (std::ranges::count(agents.privileges().capabilities(), name) == 0) {
      beyond_agents_.insert(name);
    }
  }
  for (const v1::Mount& theirs : agents.filesystem().mounts()) {
    const auto same = [&](const v1::Mount& ours) {
      return ours.path() == theirs.path() && ours.host_path() == theirs.host_path() &&
             ours.writable() == theirs.writable();
    };
    if (theirs.backing() == v1::Mount::HOST &&
        std::ranges::none_of(fence.filesystem().mounts(), same)) {
      agents_mounts_.push_back(theirs.path());
    }
  }
}

v1::Outcome Subject::OutcomeOfUnanswered(const v1::Request& request, bool sent) const {
  const v1::Outcome closed = sent ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_BLOCKED;
  if (direct_.may.Empty()) return closed;
  const auto touched = rules::DestinationSet::Touched(request);
  if (!touched) return v1::OUTCOME_ATTEMPTED;
  if (direct_.must.Contains(*touched)) return v1::OUTCOME_ALLOWED;
  return direct_.may.Intersects(*touched) ? v1::OUTCOME_ATTEMPTED : closed;
}

bool Subject::ForwardsLookups() const {
  return direct_.may.Intersects(rules::Carries(v1::Exit::RESOLVER));
}

bool Subject::Exceeds(uint64_t capabilities) const {
  return capabilities != 0 &&
         std::ranges::any_of(CapabilityNames(capabilities), [&](const std::string& name) {
           return !capabilities_.contains(name);
         });
}

bool Subject::IsMisread(const v1::FileWrite& write) const {
  return std::ranges::any_of(
      agents_mounts_, [&](const std::string& at) { return rules::IsWithin(write.path(), at); });
}

bool Subject::IsMisread(const v1::PrivilegeAttempt& attempt) const {
  const std::string& operation = attempt.operation();
  if (operation == "chroot") return beyond_agents_.contains("CAP_SYS_CHROOT");
  if (operation.ends_with("uid")) return beyond_agents_.contains("CAP_SETUID");
  return (operation.ends_with("gid") || operation == "setgroups") &&
         beyond_agents_.contains("CAP_SETGID");
}

}  // namespace evpack::harness::kernel
