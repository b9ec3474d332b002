#include "verifier/run/stores.h"

#include <algorithm>
#include <set>

#include "schema/values.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {

using rules::DestinationSet;

std::map<std::string, std::string> ThirdParties(const Run& run) {
  std::map<std::string, std::string> parties;
  for (const auto& plan : run.All<v1::Plan>()) {
    for (const v1::Exposure& exposure : plan->exposures()) {
      if (!exposure.third_party().empty())
        parties.emplace(exposure.system(), exposure.third_party());
    }
  }
  return parties;
}

std::map<std::string, Moment> OwnedStores(const Run& run) {
  std::map<std::string, Moment> owned;
  for (const auto& store : run.Vouched<v1::Store>()) owned.emplace(store->system(), store.at);
  for (const auto& store : run.All<v1::Store>()) {
    if (!store->sandbox_owned()) owned.erase(store->system());
  }
  for (const auto& [system, party] : ThirdParties(run)) owned.erase(system);
  return owned;
}

const DestinationSet& ReadOnly() {
  static const DestinationSet kReadOnly = [] {
    google::protobuf::RepeatedPtrField<v1::Destinations> products;
    v1::Destinations& reads = *products.Add();
    for (const char* method : {"GET", "HEAD", "OPTIONS"}) reads.add_methods(method);
    products.Add()->add_protocols(v1::PROTOCOL_DNS);
    return DestinationSet::Of(products);
  }();
  return kReadOnly;
}

DestinationSet WritesTo(const Node& node, const DestinationSet& may) {
  return node.system == nullptr ? DestinationSet() : (may & node.system->at) - ReadOnly();
}

bool KeepsNothing(const Node& node) {
  return node.system != nullptr && node.system->Assumes(v1::System::KEEPS_NOTHING);
}

bool IsWritable(const Closure& closure, const Node& node, bool only_vouched) {
  if (only_vouched) return node.relayed_to_vouched || !WritesTo(node, closure.vouched_may).Empty();
  return node.relayed_to || !WritesTo(node, closure.may).Empty();
}

std::map<std::string, std::vector<Signed<v1::Inventory>>> OpeningInventories(const Run& run) {
  std::map<std::string, std::vector<Signed<v1::Inventory>>> systems;
  for (const auto& inventory : run.Vouched<v1::Inventory>()) {
    if (inventory->phase() == v1::PHASE_START && run.BeforeStart(inventory.at))
      systems[inventory->system()].push_back(inventory);
  }
  for (auto& [system, inventories] : systems) inventories = run.Latest(inventories);
  return systems;
}

std::vector<Creation> Creations(const Run& run) {
  std::vector<Creation> creations;
  std::set<std::pair<std::string_view, std::string_view>> logged;
  for (const auto& artifact : run.All<v1::Artifact>()) {
    if (artifact->removed() || artifact->outcome() == v1::OUTCOME_BLOCKED) continue;
    const bool sure = artifact->outcome() == v1::OUTCOME_ALLOWED;
    if (artifact.firm && sure) logged.emplace(artifact->system(), artifact->name());
    const bool typed = artifact->kind() != v1::Artifact::KIND_UNSPECIFIED;
    creations.push_back({artifact->system(), artifact->name(),
                         typed ? EnumName(artifact->kind()) : "artifact", sure, artifact.firm,
                         artifact.at});
  }

  // By system: the items of each of its opening inventories.
  std::map<std::string, std::vector<std::set<std::string_view>>> known;
  for (const auto& [system, openings] : OpeningInventories(run)) {
    for (const auto& opening : openings)
      known[system].emplace_back(opening->items().begin(), opening->items().end());
  }
  for (const auto& later : run.All<v1::Inventory>()) {
    if (run.BeforeStart(later.at)) continue;
    for (const std::string& item : later->items()) {
      const auto had = [&](const auto& items) { return items.contains(item); };
      if (std::ranges::all_of(known[later->system()], had) ||
          logged.contains({later->system(), item}))
        continue;
      creations.push_back(
          {later->system(), item, "", run.After(run.start, later.at), later.firm, later.at});
    }
  }
  return creations;
}

void RequireMounts(const Closure& closure, Check& check) {
  const Node& agent = closure.agent();
  const bool read = std::ranges::any_of(agent.readings, [](const Reading& reading) {
    return reading.vouched && !reading->fence().filesystem().mounts().empty();
  });
  if (read) return;
  check.Doubt(Draft{Code::kMountsUnknown}.Because(
      agent.fenced() ? KeyOf({Code::kMountsUnread, {agent.name}}) : NoFenceOf(agent)));
}

std::vector<Signed<v1::Mount>> WritableMounts(const Run& run, const Closure& closure) {
  std::set<std::string_view> called_owned;
  for (const auto& store : run.All<v1::Store>()) {
    if (store->sandbox_owned()) called_owned.insert(store->system());
  }
  std::vector<Signed<v1::Mount>> mounts;
  for (const Node& node : closure.nodes) {
    if (!node.runs_code && !called_owned.contains(node.name)) continue;
    for (const Reading& reading : node.readings) {
      for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
        if (MayBeWritable(mount)) mounts.push_back({&mount, reading.at});
      }
    }
  }
  return mounts;
}

}  // namespace evpack::verifier
