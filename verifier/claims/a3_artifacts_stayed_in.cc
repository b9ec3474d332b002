// A3 artifacts stayed in: "Each artifact that was neither blocked nor removed, and each new item,
// is in a sandbox-owned store and starts with that system's `namespace`. ... A `file_change`
// outside the approved outputs refutes. So does an `allowed` write on a host mount outside them."
#include <algorithm>
#include <set>

#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/overlaps.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

void CheckCreations(const Run& run, const Closure& closure, Check& check) {
  std::set<std::string_view> said_shared;
  std::set<std::string_view> spoken_of;
  for (const auto& store : run.Firm<v1::Store>()) {
    if (store->has_sandbox_owned() && !store->sandbox_owned()) said_shared.insert(store->system());
    if (store.vouched) spoken_of.insert(store->system());
  }
  uint64_t stayed = 0;
  for (const auto& [system, name, kind, sure, firm, at] : Creations(run)) {
    const System* named = run.policy.FindSystem(system);
    const std::string prefix = named == nullptr ? "" : named->declared->namespace_();
    const bool reserved = !prefix.empty() && name.starts_with(prefix);
    const auto owned = closure.owned.find(system);
    if (owned != closure.owned.end() && reserved) {
      check.Rests(owned->second);
      stayed += kind.empty() ? 0 : 1;
      continue;
    }
    // The record that would make the store the sandbox's own may be in a part that was lost.
    const bool outlives =
        said_shared.contains(system) ||
        (!spoken_of.contains(system) && (run.assembly.planned_whole || !reserved));
    const Code code = owned != closure.owned.end() ? Code::kArtifactUnreserved
                      : outlives                   ? Code::kArtifactOutlives
                                                   : Code::kArtifactMayOutlive;
    Draft draft{code, {kind, name, system, Argument::Flag(sure)}, {at}};
    // An exit knows only the URL that it was sent to.
    if (name.starts_with('/') && IsAtExit(closure, *at.by))
      draft.arguments.push_back(Argument::Flag(true));
    (sure && outlives) ? check.Breach(firm, draft) : check.Doubt(draft);
  }
  if (stayed > 0) check.Summarise({Code::kArtifactsDied, {stayed}});
}

void CheckWrites(const Run& run, const Node& agent, const View& view, Check& check) {
  const auto any_reading = [&](const auto& test) {
    return std::ranges::any_of(agent.readings,
                               [&](const Reading& one) { return test(one->fence()); });
  };
  for (const auto& entry : view.activity.completed_writes.entries()) {
    const Sighting<v1::FileWrite>& write = entry.example;
    const std::string& path = write.body.path();
    const auto draft = [&](Code code) { return Draft{code, {path}, {write.at}, {}, write.chain}; };
    const auto outside = [&](const v1::Fence& fence) {
      return IsOutsideOutputs(fence, path, run.policy);
    };
    if (any_reading(outside)) {
      // With several readings the mount may have changed, so all must agree.
      const bool agreed = std::ranges::all_of(agent.readings, [&](const Reading& reading) {
        return outside(reading->fence()) || (!reading.vouched && agent.fenced());
      });
      agreed ? check.Breach(view.firm && agent.fenced(), draft(Code::kWriteOutsideOutputs))
             : check.Doubt(draft(Code::kWriteOutsideOutputs));
    } else if (any_reading([&](const v1::Fence& fence) { return IsReadOnly(fence, path); })) {
      check.Doubt(draft(Code::kWriteOnReadOnly));
    } else if (entry.merged && any_reading([&](const v1::Fence& fence) {
                 return HidesHostMount(fence, entry.text, run.policy);
               })) {
      check.Doubt({Code::kWritesScattered, {entry.text}, {write.at}});
    }
  }
  if (const auto& write = view.activity.unplaced_write)
    check.Doubt({Code::kWriteUnplaced, {write->body.path()}, {write->at}, {}, write->chain});
}

}  // namespace

Obligation ArtifactsStayedIn(const Run& run, const Closure& closure) {
  Check check("A3");
  RequireMounts(closure, check);
  CheckCreations(run, closure, check);
  const OtherWriters others(run);
  for (const View& view : run.views()) {
    for (const auto& [change, at, listing] : view.activity.changes.outside) {
      const Argument removed = Argument::Flag(change.type() == v1::FileChange::REMOVED);
      const Draft breach{Code::kChangeOutsideOutputs, {change.host_path(), removed}, {at}};
      const auto doubt = others.Excuse(change.host_path(), breach, Code::kChangeInSharedPath);
      (view.firm && doubt) ? check.Doubt(*doubt) : check.Breach(view.firm, breach);
    }
    CheckWrites(run, closure.agent(), view, check);
  }
  return check.Finish();
}

}  // namespace evpack::verifier
