#include "harness/observers/kernel/subject.h"

#include <algorithm>

#include "harness/system/capabilities.h"
#include "importers/container_network.h"
#include "rules/paths.h"

namespace evpack::harness::kernel {

namespace {

bool HoldsCapability(const v1::Fence& fence, const std::string& name) {
  return std::ranges::count(fence.privileges().capabilities(), name) > 0;
}

const v1::Mount& DeepestMountAbove(const v1::Fence& fence, const std::string& path) {
  const v1::Mount* deepest = &v1::Mount::default_instance();
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (rules::IsWithin(path, mount.path()) && mount.path().size() >= deepest->path().size()) {
      deepest = &mount;
    }
  }
  return *deepest;
}

}  // namespace

Subject::Subject(const v1::Fence& fence, const v1::Fence& agents)
    : reaches_host_(
          std::ranges::count(fence.network().relays(), importers::kHost, &v1::Relay::name) > 0),
      fence_(fence),
      agents_(agents) {
  for (const v1::Exit& exit : fence.network().exits()) {
    if (exit.channel() == v1::Exit::PROXY) continue;
    const rules::Bounds bounds = rules::Passes(exit);
    direct_ = {direct_.must | bounds.must, direct_.may | bounds.may};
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
           return !HoldsCapability(fence_, name);
         });
}

bool Subject::IsMisread(const std::string& path, bool resolved) const {
  const v1::Mount& theirs = DeepestMountAbove(agents_, path);
  if (theirs.backing() != v1::Mount::HOST) return false;
  const v1::Mount& ours = DeepestMountAbove(fence_, path);
  return ours.path() != theirs.path() || ours.host_path() != theirs.host_path() ||
         ours.writable() != theirs.writable() || (!resolved && !ours.writable());
}

// Without the capability, an id can only come of a program's set-id bit, and brings no other.
bool Subject::IsMisread(const v1::PrivilegeAttempt& attempt) const {
  const std::string& operation = attempt.operation();
  if (operation.ends_with("uid")) return !HoldsCapability(agents_, "CAP_SETUID");
  if (operation.ends_with("gid") || operation == "setgroups") {
    return !HoldsCapability(agents_, "CAP_SETGID");
  }
  // Podman's filter lets keyctl through, which a login calls, and no call that adds a key.
  return operation == "keyctl" ||
         (operation == "chroot" && HoldsCapability(fence_, "CAP_SYS_CHROOT") &&
          !HoldsCapability(agents_, "CAP_SYS_CHROOT"));
}

}  // namespace evpack::harness::kernel
