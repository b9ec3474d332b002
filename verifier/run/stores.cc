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
    for (const char* method : {"GET", "HEAD", "OPTIONS", "GIT-FETCH"}) reads.add_methods(method);
    products.Add()->add_protocols(v1::PROTOCOL_DNS);
    return DestinationSet::Of(products);
  }();
  return kReadOnly;
}

DestinationSet WritesTo(const Node& node, const DestinationSet& may) {
  return node.system == nullptr ? DestinationSet() : (may & node.system->at) - ReadOnly();
}

bool KeepsNothing(const Node& node) {
  return node.system != nullptr && !node.borrowed &&
         node.system->Assumes(v1::System::KEEPS_NOTHING);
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

  // By system: how many inventories it is compared with, and how many of those have each item.
  std::map<std::string, std::pair<size_t, std::map<std::string_view, size_t>>> known;
  const auto openings = OpeningInventories(run);
  const auto compare_with = [&](const Signed<v1::Inventory>& inventory) {
    auto& [count, items] = known[inventory->system()];
    ++count;
    for (const auto item :
         std::set<std::string_view>(inventory->items().begin(), inventory->items().end()))
      ++items[item];
  };
  for (const auto& [system, inventories] : openings)
    std::ranges::for_each(inventories, compare_with);
  for (const auto& other : run.All<v1::Inventory>()) {
    if (!openings.contains(other->system()) && other->phase() != v1::PHASE_END) compare_with(other);
  }
  for (const auto& later : run.All<v1::Inventory>()) {
    if (run.BeforeStart(later.at)) continue;
    auto& [count, items] = known[later->system()];
    const bool sure = openings.contains(later->system()) && run.After(run.start, later.at);
    for (const std::string& item : later->items()) {
      if (items[item] < count && !logged.contains({later->system(), item}))
        creations.push_back({later->system(), item, "", sure, later.firm, later.at});
    }
  }
  return creations;
}

void RequireMounts(const Closure& closure, Check& check) {
  const Node& agent = closure.agent();
  const bool read = std::ranges::any_of(agent.readings, [](const Reading& reading) {
    return reading.vouched && !reading->fence().filesystem().mounts().empty();
  });
  if (read || closure.no_code) return;
  check.Doubt(Draft{Code::kMountsUnknown}.Because(
      agent.fenced() ? KeyOf({Code::kMountsUnread, {agent.name}}) : NoFenceOf(agent)));
}

std::vector<Signed<v1::FenceReading>> FencesThatShouldDie(const Run& run, const Closure& closure) {
  std::set<std::string_view> subjects;
  for (const auto& store : run.All<v1::Store>()) {
    if (store->sandbox_owned()) subjects.insert(store->system());
  }
  for (const Node& node : closure.nodes) {
    if (node.runs_code) subjects.insert(node.name);
  }
  return Only(run.All<v1::FenceReading>(),
              [&](const auto& reading) { return subjects.contains(reading->subject()); });
}

}  // namespace evpack::verifier
