#include "harness/folder/warnings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/folder/drills.h"
#include "rules/paths.h"
#include "schema/values.h"

namespace evpack::harness {
namespace {

std::optional<v1::Policy> LocalPolicy(const Folder& folder) {
  try {
    return config::ReadPolicy(folder.Path("policy.yaml"));
  } catch (const Error&) {
    return std::nullopt;  // It is the reviewer's file, and a run does not need it.
  }
}

bool IsOutput(const std::string& path, const v1::Policy& policy) {
  return std::any_of(policy.outputs().begin(), policy.outputs().end(),
                     [&](const auto& output) { return rules::IsWithinPattern(path, output); });
}

}  // namespace

std::optional<SignedStream> DrillOrWarning(const Folder& folder, const Tell& tell) {
  const auto latest = [&]() -> std::optional<SignedStream> {
    const std::vector<std::string> paths = DrillPaths(folder, kOwnDrills);
    if (paths.empty()) return std::nullopt;
    return ReadDrill(paths.front());
  };
  return DrillOrWarning(latest, "there is no drill", "run `evpack drill` first", tell);
}

std::optional<SignedStream> DrillOrWarning(const std::function<std::optional<SignedStream>()>& find,
                                           const std::string& absence, const std::string& fix,
                                           const Tell& tell) {
  const auto warn = [&](const std::string& why) {
    tell(fmt::format("warning: {}, so `stop` will be unproven; {}", why, fix));
  };
  std::optional<SignedStream> drill;
  try {
    drill = find();
  } catch (const Error& error) {
    warn(fmt::format("the latest drill cannot be used ({})", Printable(error.what())));
    return std::nullopt;
  }
  if (!drill) {
    warn(absence);
  } else if (const int64_t made = drill->Find(v1::Record::kDrill).wall_ns();
             made > WallNow() + kMinute) {
    warn("the latest drill is dated " + FormatTime(made) + ", in the future");
  } else if (const int64_t until = Nanos(drill->Find(v1::Record::kDuty).duty().until());
             until < WallNow()) {
    warn("the supervisor's duty ended at " + FormatTime(until));
  }
  return drill;
}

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

void WarnAboutFence(const Folder& folder, const v1::Fence& fence, const Tell& tell) {
  const std::optional<v1::Policy> policy = LocalPolicy(folder);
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
  for (const v1::Unmodelled& doubt : fence.unmodelled()) {
    tell("warning: there may be a way out: " + Printable(doubt.what()));
  }
}

}  // namespace evpack::harness
