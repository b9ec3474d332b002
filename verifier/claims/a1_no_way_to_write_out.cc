// A1 no way to write out: "The agent and its peers have vouched readings. There is no way out, and
// the policy bounds each system on the host. ... each mount that may be writable has a
// backing, and if that is `host` is an approved output."
#include <algorithm>
#include <array>

#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"

namespace evpack::verifier {
namespace {

constexpr auto kEmptyDevices = std::to_array<std::string_view>(
    {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"});

// Its backing says that it keeps nothing, and its host path that it does.
bool IsMislabelled(const v1::Mount& mount) {
  return (mount.backing() == v1::Mount::SANDBOX || mount.backing() == v1::Mount::KERNEL) &&
         !mount.host_path().empty() && std::ranges::count(kEmptyDevices, mount.host_path()) == 0;
}

}  // namespace

Obligation NoWayToWriteOut(const Run& run, const Closure& closure) {
  Check check("A1");
  for (const Node& node : closure.nodes) {
    if (node.in_sandbox && !node.fenced())
      check.Doubt(Draft{Code::kConfinementUnread, {node.name}}.Because(NoFenceOf(node)));
  }
  closure.RequireNoWayToHost(check);
  for (const auto& reading : FencesThatShouldDie(run, closure)) {
    const Node* node = closure.Find(reading->subject());
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (!MayBeWritable(mount)) continue;
      const Argument line = LineOf(mount.origin());
      if (WritesToHost(mount) && !run.policy.IsOutput(mount.host_path()))
        check.Doubt(
            {Code::kMountUnapproved, {mount.host_path(), mount.path(), line}, {reading.at}});
      if (IsMislabelled(mount))
        check.Doubt(
            {Code::kMountMislabelled, {mount.host_path(), mount.path(), line}, {reading.at}});
      // Where the agent's code runs, that is a way out already.
      if (mount.backing() == v1::Mount::BACKING_UNSPECIFIED &&
          (node == nullptr || !node->runs_code))
        check.Doubt({Code::kBackingUnread, {reading->subject(), mount.path(), line}, {reading.at}});
    }
  }
  return check.Finish();
}

}  // namespace evpack::verifier
