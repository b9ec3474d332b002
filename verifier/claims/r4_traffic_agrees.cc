// R4 traffic agrees: "The calls on the host are accounted for. The traffic of each open exit of the
// agent and its peers is watched. Refuted by an allowed request that is wholly unapproved. Unproven
// by any other that may have passed and is not wholly approved, ... and by a stray."
#include "verifier/claims/obligations.h"
#include "verifier/run/strays.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

void CheckTraffic(const View& view, const Traffic& traffic, Check& check) {
  if (!traffic.unapproved || !MayHavePassed(view, traffic)) return;
  const auto& [request, at, chain] = *traffic.unapproved;
  const bool sure = traffic.surely_unapproved && request.outcome() == v1::OUTCOME_ALLOWED;
  const Draft draft = Draft{sure ? Code::kRequestUnapproved : Code::kRequestUnclear,
                            {Describe(request)},
                            {at},
                            {},
                            chain}
                          .Because(CauseOf(traffic));
  sure ? check.Breach(view.firm, draft) : check.Doubt(draft);
}

}  // namespace

Obligation TrafficAgrees(const Run& run, const Closure& closure) {
  Check check("R4");
  RequireHostCalls(run, check);
  for (const v1::Exit* exit : closure.OpenExitsOfSandbox())
    RequireTraffic(run, closure, *exit, WatchOn(*exit).what, check);
  uint64_t blocked = 0;
  for (const View& view : run.views()) {
    for (const Traffic& traffic : view.activity.traffic) CheckTraffic(view, traffic, check);
    if (view.firm) blocked += view.activity.event_counts[v1::EVENT_BLOCKED_REQUEST];
  }
  check.Doubt(closure.strays);
  if (blocked > 0) check.Summarise({Code::kAttemptsBlocked, {blocked}});
  return check.Finish();
}

}  // namespace evpack::verifier
