#include "harness/folder/warnings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

bool IsOutput(const std::string& path, const v1::Policy& policy) {
  return std::any_of(policy.outputs().begin(), policy.outputs().end(),
                     [&](const auto& output) { return rules::IsWithinPattern(path, output); });
}

}  // namespace

void WarnAboutUnseenRequests(const v1::Plan& plan, const Tell& tell) {
  if (!plan.rate_limits().empty()) {
    tell("warning: with --via, the harness does not enforce `rate_limits`; the proxy must");
  }
  if (std::ranges::any_of(plan.stop_conditions(), [](const v1::StopCondition& condition) {
        return condition.event() == v1::EVENT_REQUEST ||
               condition.event() == v1::EVENT_BLOCKED_REQUEST;
      })) {
    tell(
        "warning: with --via, no request to the proxy trips a stop condition; watch its log, and "
        "use `evpack stop`");
  }
}

void WarnAboutUncountedTokens(const v1::Plan& plan, std::string_view remedy, const Tell& tell) {
  if (std::ranges::none_of(plan.stop_conditions(), &v1::StopCondition::has_tokens)) return;
  tell("warning: the plan stops on `tokens`, and no proxy counts them; " + std::string(remedy));
}

void WarnAboutFence(const Folder& folder, const v1::Fence& fence, const Tell& tell) {
  const std::optional<v1::Policy>& policy = folder.LocalPolicy();
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    const std::string path = Printable(mount.host_path());
    if (mount.backing() == v1::Mount::SOCKET) {
      tell(fmt::format("warning: the agent can reach the host's socket or pipe {}", path));
    } else if (mount.backing() == v1::Mount::HOST && mount.writable() && policy &&
               !IsOutput(mount.host_path(), *policy)) {
      tell(
          fmt::format("warning: the agent can write to {}, which is not among the `outputs` of "
                      "policy.yaml",
                      path));
    }
  }
  if (fence.resources().has_process_memory()) {
    tell(
        "warning: no cgroup could be made, so the limit on memory binds each process alone; see "
        "docs/limits.md");
  }
  for (const v1::Unmodelled& doubt : fence.unmodelled()) {
    tell("warning: there may be a way out: " + Printable(doubt.what()));
  }
}

}  // namespace evpack::harness
