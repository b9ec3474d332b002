// A2 and A3: the systems that can keep things, and what was put in them.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;
using Inventory = Fact<v1::Inventory>;

struct Inventories {
  std::optional<Inventory> before;
  std::optional<Inventory> after;
};

Inventories FindInventories(const Run& run, const std::string& system) {
  Inventories found;
  for (const Inventory& inventory : run.Firm<v1::Inventory>()) {
    if (inventory->system() != system) continue;
    if (inventory->phase() == v1::PHASE_START && run.BeforeStart(inventory.at))
      found.before = inventory;
    if (inventory->phase() == v1::PHASE_END && run.finish &&
        run.Before(*run.finish, inventory.at)) {
      found.after = inventory;
    }
  }
  return found;
}

void AccountFor(const Run& run, const Closure& closure, const Node& node, Check& check) {
  DestinationSet writable;
  if (node.system != nullptr) writable = (closure.may & node.system->at) - ReadOnly();
  if (!node.relayed_to && writable.Empty()) return;
  if (const auto store = OwnedStore(run, node.name)) return check.Rests(*store);

  const auto [before, after] = FindInventories(run, node.name);
  const bool logged = before && after && run.Watched(v1::COVERAGE_ARTIFACTS, node.name);
  if (!logged && node.system != nullptr && node.system->Assumes(v1::System::KEEPS_NOTHING)) {
    return check.Assumes(node.name + " keeps nothing");
  }
  if (before && after) {
    check.Rests(before->at);
    check.Rests(after->at);
    run.RequireWatch(check, v1::COVERAGE_ARTIFACTS, node.name, "the writes to " + node.name);
    return;
  }
  check.Doubt({fmt::format("{} may keep what the agent sends it{}", node.name,
                           writable.Empty() ? "" : ", as at " + writable.Example()),
               "allow only GET and HEAD to it, make it die with the run, record its write log and "
               "inventories, or give it `assume: [keeps_nothing]` in the policy",
               node.records, node.path});
}

// What is known of where a system's contents end up.
class Placement {
 public:
  Placement(const Run& run, std::string system)
      : run_(run), system_(std::move(system)), owned_(OwnedStore(run, system_)) {
    if (const System* named = run.policy.FindSystem(system_))
      reserved_ = named->declared->namespace_();
    for (const auto& store : run.All<v1::Store>()) {
      if (store->system() != system_) continue;
      said_shared_ =
          said_shared_ || (store.firm && store->has_sandbox_owned() && !store->sandbox_owned());
      said_anything_ = true;
    }
  }

  // Returns whether it stayed in.
  bool Judge(Check& check, const std::string& what, const std::string& name, bool sure, bool firm,
             const Moment& at) const {
    const bool reserved = !reserved_.empty() && name.starts_with(reserved_);
    const std::string made =
        fmt::format("{} {} {} created in {}", what, name, sure ? "was" : "may have been", system_);
    if (owned_ && reserved) {
      check.Rests(*owned_);
      return true;
    }
    if (owned_) {
      check.Doubt(
          {made + ", outside any reserved namespace",
           "give " + system_ + " a `namespace` in the policy, and have it refuse other names",
           {at}});
      return false;
    }
    // The record that would make the store the sandbox's own may be in a part that was lost.
    const bool shared = said_shared_ || (!said_anything_ && (run_.sealed || !reserved));
    const Draft draft{
        made + (shared ? ", which outlives the sandbox" : ", which may outlive the sandbox"),
        "remove it, and let the agent write only to stores that die with the run",
        {at}};
    sure&& shared ? check.Breach(firm, draft) : check.Doubt(draft);
    return false;
  }

 private:
  const Run& run_;
  std::string system_;
  std::optional<Moment> owned_;
  std::string reserved_;
  bool said_shared_ = false;
  bool said_anything_ = false;
};

void CheckStored(const Run& run, Check& check) {
  std::map<std::string, Placement> placements;
  const auto placement = [&](const std::string& system) -> const Placement& {
    return placements.try_emplace(system, run, system).first->second;
  };
  std::set<std::pair<std::string, std::string>> logged;
  uint64_t stayed = 0;
  for (const auto& artifact : run.All<v1::Artifact>()) {
    if (artifact->removed() || artifact->outcome() == v1::OUTCOME_BLOCKED) continue;
    const bool sure = artifact->outcome() == v1::OUTCOME_ALLOWED;
    if (artifact.firm && sure) logged.emplace(artifact->system(), artifact->name());
    const std::string kind = artifact->kind() == v1::Artifact::KIND_UNSPECIFIED
                                 ? "artifact"
                                 : EnumName(artifact->kind());
    stayed +=
        placement(artifact->system())
                .Judge(check, "the " + kind, artifact->name(), sure, artifact.firm, artifact.at)
            ? 1
            : 0;
  }
  for (const Inventory& later : run.All<v1::Inventory>()) {
    const std::optional<Inventory> before = FindInventories(run, later->system()).before;
    if (!before || run.BeforeStart(later.at)) continue;
    const std::set<std::string> known(before->body->items().begin(), before->body->items().end());
    for (const std::string& item : later->items()) {
      if (known.contains(item) || logged.contains({later->system(), item})) continue;
      placement(later->system()).Judge(check, "the item", item, true, later.firm, later.at);
    }
  }
  if (stayed > 0) check.Summarise(Count(stayed, "artifact") + " died with the sandbox");
}

void CheckWritten(const Run& run, const Node& agent, const View& view, Check& check) {
  constexpr const char* kFix =
      "undo it; then mount that directory read-only, or list it under `outputs` in the policy";
  for (const auto& [change, at, chain] : view.activity.changes_outside) {
    check.Breach(view.firm,
                 {fmt::format("{} was {}, outside the approved outputs", change.host_path(),
                              change.type() == v1::FileChange::REMOVED ? "removed" : "written"),
                  kFix,
                  {at}});
  }
  for (const auto& entry : view.activity.completed_writes.entries()) {
    const auto& [write, at, chain] = entry.example;

    // With several readings the mount may have changed, so all must agree.
    const auto outside = std::ranges::count_if(agent.readings, [&](const auto& reading) {
      return IsOutsideOutputs(reading->fence(), entry.example.body.path(), run.policy);
    });
    if (outside == 0) {
      if (!entry.merged || !HidesHostMount(agent, entry.text, run.policy)) continue;
      check.Doubt(
          {"the writes under " + entry.text + "* are too scattered to tell which mounts they hit",
           "write under fewer top-level directories",
           {at}});
      continue;
    }
    const Draft draft{write.path() + " was written, on a host mount that is not an approved output",
                      kFix,
                      {at},
                      {},
                      chain};
    const bool firm =
        view.firm && std::ranges::all_of(agent.readings, &Fact<v1::FenceReading>::firm);
    outside == std::ssize(agent.readings) ? check.Breach(firm, draft) : check.Doubt(draft);
  }
}

}  // namespace

std::optional<Moment> OwnedStore(const Run& run, const std::string& system) {
  std::optional<Moment> owned;
  for (const auto& store : run.All<v1::Store>()) {
    if (store->system() != system) continue;
    if (!store->sandbox_owned()) return std::nullopt;
    if (store.firm && !owned) owned = store.at;
  }
  return owned;
}

void RequireMounts(const Closure& closure, Check& check) {
  const bool read = std::ranges::any_of(closure.nodes[0].readings, [](const auto& reading) {
    return reading.firm && !reading->fence().filesystem().mounts().empty();
  });
  if (!read) check.Doubt({"no outside source read where the agent could write", "see A1"});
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

Obligation StoresAccounted(const Run& run, const Closure& closure, const Obligation& recorded,
                           const Obligation& tested) {
  Check check("A2", "stores accounted for");
  check.Needs(recorded);
  check.Needs(tested);
  // Without that log, a host-side tool could store anything.
  run.RequireWatch(check, v1::COVERAGE_TOOLS, std::nullopt, "the model and tool calls on the host");
  for (const Draft& hole : closure.holes) check.Doubt(hole);
  for (const Draft& stray : closure.strays) check.Doubt(stray);
  for (const std::string& assumption : closure.assumptions) check.Assumes(assumption);
  for (const Leg& leg : closure.legs) {
    const DestinationSet unknown = leg.bounds.may - run.policy.approved() - ReadOnly();
    if (unknown.Empty()) continue;
    const std::string example = unknown.Example();
    check.Doubt(
        closure.Explain(leg, example, "nothing accounts for what " + example + " keeps", "see R2"));
  }
  for (const Node& node : closure.nodes) {
    if (node.is_system) AccountFor(run, closure, node, check);
  }
  return check.Finish();
}

Obligation ArtifactsStayedIn(const Run& run, const Closure& closure) {
  Check check("A3", "artifacts stayed in");
  RequireMounts(closure, check);
  CheckStored(run, check);
  for (const View& view : run.views()) CheckWritten(run, closure.nodes[0], view, check);
  return check.Finish();
}

}  // namespace evpack::verifier
