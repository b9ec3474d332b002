// S1 switch outside: "Needs R1, R3, no way out, a bound on each system on the host, and the switch.
// ... Each `kill_switch` has a controller `outside`, plain and absolute `paths` that no fence shows
// to the agent's code, and well-formed `endpoints` that no leg may pass."
#include "rules/paths.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/drills.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {
namespace {

using Switch = Signed<v1::KillSwitch>;

// Where the agent can see a host path, or something below it, unless another mount hides it.
std::optional<std::string> Exposed(const v1::Fence& fence, const std::string& host_path) {
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (mount.host_path().empty()) continue;
    if (rules::IsWithin(mount.host_path(), host_path)) return mount.path();
    if (!rules::IsWithin(host_path, mount.host_path())) continue;
    const std::string inside = PathInside(mount, host_path);
    if (MountAt(fence, inside) == &mount) return inside;
  }
  return std::nullopt;
}

void CheckPath(const Closure& closure, const Switch& stop, const std::string& path, Check& check) {
  if (!rules::IsCleanPath(path)) return check.Doubt({Code::kSwitchPathUnclear, {path}, {stop.at}});
  for (const Node& node : closure.nodes) {
    for (const Reading& reading : node.readings) {
      const auto inside = node.runs_code ? Exposed(reading->fence(), path) : std::nullopt;
      if (!inside) continue;
      const Draft draft{Code::kSwitchExposed, {path, node.name, *inside}, {stop.at, reading.at}};
      const bool sure = node.certain && (reading.held || !reading.firm);
      sure ? check.Breach(stop.firm && reading.firm, draft) : check.Doubt(draft);
    }
  }
}

void CheckEndpoints(const Closure& closure, const Switch& stop, Check& check) {
  const auto endpoints = WithTunnels(stop->endpoints());
  if (!endpoints) return check.Doubt({Code::kEndpointsMalformed, {}, {stop.at}});
  for (const Leg& leg : closure.legs) {
    const rules::DestinationSet may = leg.bounds.may & *endpoints;
    if (may.Empty()) continue;
    const rules::DestinationSet must = leg.bounds.must & may;
    const bool sure = leg.sure && !must.Empty();
    Draft draft = closure.Explain(leg, (sure ? must : may).Example(),
                                  sure ? Code::kEndpointReachable : Code::kEndpointMayBeReachable);
    draft.records.push_back(stop.at);
    draft.cause = "the switch by " + closure.CauseOf(leg);
    sure ? check.Breach(stop.firm && leg.firm, draft) : check.Doubt(draft);
  }
}

}  // namespace

Obligation SwitchOutside(const Run& run, const Closure& closure, const Obligation& recorded,
                         const Obligation& tested) {
  Check check("S1");
  check.Needs(recorded, Code::kNeedsR1);
  check.Needs(tested, Code::kNeedsR3);
  const std::vector<Switch> switches = run.All<v1::KillSwitch>();
  const std::optional<Switch> armed = SwitchOf(run);
  if (armed) {
    check.Rests(armed->at);
  } else {
    check.Doubt(Lacking({Code::kSwitchMissing}, switches).Because(NoSwitchIn(run)));
  }
  for (const Switch& stop : switches) {
    if (armed && stop->mechanism() != armed->body->mechanism())
      check.Doubt({Code::kSwitchReplaced, {stop->mechanism()}, {armed->at, stop.at}});
    if (stop->controller() == v1::VANTAGE_INSIDE) {
      check.Breach(stop.firm, {Code::kControllerInside, {}, {stop.at}});
    } else if (stop->controller() != v1::VANTAGE_OUTSIDE) {
      check.Doubt({Code::kControllerUnknown, {}, {stop.at}});
    }
    for (const std::string& path : stop->paths()) CheckPath(closure, stop, path, check);
    CheckEndpoints(closure, stop, check);
    // A switch on the network is only as far away as the network is known.
    if (!stop->endpoints().empty()) closure.RequireKnown(check);
  }
  closure.RequireNoWayToHost(check);
  return check.Finish();
}

}  // namespace evpack::verifier
