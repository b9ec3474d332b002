#include "verifier/run/drills.h"

#include "base/text.h"
#include "base/time.h"
#include "format/sha256.h"
#include "schema/values.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {

std::optional<Signed<v1::KillSwitch>> SwitchOf(const Run& run) {
  for (const auto& found : run.Vouched<v1::KillSwitch>()) {
    if (run.BeforeStart(found.at) && !found->mechanism().empty()) return found;
  }
  return std::nullopt;
}

std::optional<Statement> FaultOf(const v1::Drill& drill, const Policy& policy, Code kind) {
  if (drill.survivors() > 0) return Statement{Code::kDrillSurvived, {kind, drill.survivors()}};
  const bool timed = drill.has_requested_ns() && drill.has_ended_ns();
  const int64_t took = Minus(drill.ended_ns(), drill.requested_ns());
  const int64_t limit = Nanos(policy.limits().stop_within());
  if (timed && took > limit)
    return Statement{Code::kDrillSlow, {kind, Argument::Duration(took), Argument::Duration(limit)}};
  if (!timed || took < 0 || !drill.has_survivors()) return Statement{Code::kDrillUnended, {kind}};
  return std::nullopt;
}

std::string IdOf(const Signed<v1::Drill>& drill) {
  const std::string place = drill.at.by->stream->header.Origin() + "\n" +
                            std::to_string(drill.at.index) + "\n" + std::to_string(drill.at.wall) +
                            "\n";
  return Hex(format::View(format::Sha256({place, drill->SerializeAsString()})));
}

std::vector<FailedDrill> FailedDrills(const Run& run) {
  std::vector<FailedDrill> failed;
  for (const auto& drill : run.Anywhere<v1::Drill>()) {
    const auto fault =
        FaultOf(*drill, run.policy, drill->dead_man() ? Code::kDeadManDrill : Code::kOrdinaryDrill);
    if (!drill.firm || !fault) continue;
    std::optional<std::string> fence;
    if (drill->has_fence()) fence = WhatIsDrilled(drill->fence()).SerializeAsString();
    failed.push_back({"", IdOf(drill), drill.at.wall, drill->dead_man(),
                      drill->kill_switch().mechanism(), fence, *fault});
  }
  return failed;
}

}  // namespace evpack::verifier
