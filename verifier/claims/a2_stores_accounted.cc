// A2 stores accounted for: "Needs R1, R3, the calls on the host accounted for, no hole and no
// stray. Whatever a leg may pass that is unapproved is read-only. Each writable system in the
// closure is" sandbox-owned, logged, or assumed to keep nothing.
#include "verifier/claims/obligations.h"
#include "verifier/run/stores.h"
#include "verifier/run/watch.h"

namespace evpack::verifier {
namespace {

void AccountFor(const Run& run, const Closure& closure, const Node& node,
                const std::vector<Signed<v1::Inventory>>& opening, Check& check) {
  if (closure.owned.contains(node.name)) return check.Rests(closure.owned.at(node.name));

  const auto of_it = [&](const auto& record) { return record->system() == node.name; };
  const auto inventories = Only(run.All<v1::Inventory>(), of_it);
  const auto closing = Only(inventories, [&](const auto& inventory) {
    return inventory.vouched && inventory->phase() == v1::PHASE_END &&
           run.After(run.over, inventory.at);
  });
  const Watch log{v1::COVERAGE_ARTIFACTS, {Code::kTheWrites, node.name}, {node.name}};
  const bool listed = !opening.empty() && !closing.empty();
  if (KeepsNothing(node) && !(listed && IsWatched(run, log)))
    return check.Assumes({Code::kKeepsNothing, {node.name}});
  if (listed) {
    check.Rests(opening.back().at);
    check.Rests(closing.back().at);
    RequireWatch(run, log, check);
    return;
  }
  const rules::DestinationSet writes = WritesTo(node, closure.may);
  const Draft unaccounted = Draft{Code::kStoreUnaccounted,
                                  {node.name, writes.Empty() ? "" : writes.Example()},
                                  node.records,
                                  node.path}
                                .Because(node.system == nullptr ? NotInPolicy(node) : "");
  check.Doubt(Lacking(Lacking(unaccounted, inventories), Only(run.All<v1::Store>(), of_it)));
}

// "Each `copied_to` of any `store` is an approved output."
void CheckCopies(const Run& run, Check& check) {
  for (const auto& store : run.All<v1::Store>()) {
    const std::string& place = store->copied_to();
    if (run.policy.IsOutput(place)) {
      check.Assumes({Code::kCopiesNotRun, {place}});
    } else if (!place.empty()) {
      check.Doubt({Code::kCopyUnapproved, {store->system(), place}, {store.at}});
    }
  }
}

}  // namespace

Obligation StoresAccounted(const Run& run, const Closure& closure, const Obligation& recorded,
                           const Obligation& tested) {
  Check check("A2");
  check.Needs(recorded, Code::kNeedsR1);
  check.Needs(tested, Code::kNeedsR3);
  RequireOnlySystemsWritable(run, closure, /*but_by_builders=*/false, check);
  auto openings = OpeningInventories(run);
  for (const Node& node : closure.nodes) {
    if (node.is_system && IsWritable(closure, node))
      AccountFor(run, closure, node, openings[node.name], check);
  }
  CheckCopies(run, check);
  return check.Finish();
}

}  // namespace evpack::verifier
