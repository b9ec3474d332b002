#include "verifier/run/holes.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "verifier/run/fence.h"
#include "verifier/run/overlaps.h"
#include "verifier/run/stores.h"
#include "verifier/run/tools.h"

namespace evpack::verifier {
namespace {

constexpr const char* kNoCodeDoubted = "no_code is gainsaid";

void CheckReading(const Run& run, const Node& node, const Reading& reading, Closure& closure) {
  const auto hole = [&](Code code, std::vector<Argument> arguments) {
    AddHole(node, {code, std::move(arguments), {reading.at}}, closure);
  };
  const v1::Fence& fence = reading->fence();
  if (reading.firm && !fence.has_network()) hole(Code::kNetworkUnread, {node.name});
  for (const v1::Unmodelled& rule : fence.network().unmodelled())
    hole(Code::kRuleUnmodelled, {node.name, rule.what(), LineOf(rule.origin())});
  for (const v1::Exit& exit : fence.network().exits()) {
    if (exit.name().empty()) hole(Code::kExitUnnamed, {node.name});
  }
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (IsNetworkMount(mount, run.policy) && run.policy.FindSystem(mount.host_path()) == nullptr)
      hole(Code::kNetworkMount,
           {mount.type(), mount.path(), mount.host_path(), LineOf(mount.origin())});
  }
}

// No assumption stands in for a part of the fence itself, or for what only shares its name.
void CheckRoles(const Node& node, bool third_party, Closure& closure) {
  if (!node.fenced() && (node.in_sandbox || node.enforces)) {
    AddHole(node, Draft{Code::kFenceMissing, {node.name}}.Because(NoFenceOf(node)), closure);
  } else if (node.borrowed || (!node.fenced() && !node.bounded())) {
    AddHole(node, Draft{Code::kRelayUnbounded, {node.name}}.Because(NotInPolicy(node)), closure);
  }
  if (node.in_sandbox && (node.is_system || third_party))
    AddHole(node, {Code::kNameClash, {node.name}}, closure);
  if (node.on_host && !node.bounded()) {
    closure.ways_to_host.push_back(
        Draft{Code::kHostUnbounded, {node.name}, node.records, node.path}.Because(
            NotInPolicy(node)));
  }
}

// The agent may choose a tool's name, and must not borrow the fence of something else by it.
void CheckToolNames(const Run& run, Closure& closure) {
  std::set<std::string_view> fences;
  for (const auto& reading : run.All<v1::FenceReading>()) fences.insert(reading->subject());
  for (const Signed<v1::Tool>& tool : Tools(run)) {
    if (tool->site() != v1::Tool::SANDBOX && fences.contains(tool->name()) &&
        SystemsFor(run, *tool).empty()) {
      closure.holes.push_back({Code::kToolBorrowsName, {tool->name()}, {tool.at}});
    }
  }
}

// Probes and watchers know an exit by its name, so one must not pass for those of another.
void CheckExitNames(Closure& closure) {
  std::map<std::string, std::tuple<const Node*, int, std::string>> owners;
  for (const Node& node : closure.nodes) {
    for (const Reading& reading : node.readings) {
      std::set<std::string_view> names;
      for (const v1::Exit& exit : reading->fence().network().exits()) {
        const std::tuple<const Node*, int, std::string> owner(&node, exit.channel(), exit.via());
        const Node* namesake = closure.Find(exit.name());
        const bool borrowed = namesake != nullptr && namesake->enforces && namesake != &node &&
                              exit.via() != exit.name();
        // An exit may be named for the enforcer that it leads to, whose own exit has that name too.
        const bool shared = exit.via() != exit.name() &&
                            owners.try_emplace(exit.name(), owner).first->second != owner;
        if (!exit.name().empty() && (!names.insert(exit.name()).second || shared || borrowed))
          AddHole(node, {Code::kExitNameShared, {exit.name()}, {reading.at}}, closure);
      }
    }
  }
}

void AddWayOut(const Node& node, Draft way, Closure& closure) {
  AddHole(node, std::move(way), closure);
  closure.ways_to_host.push_back(closure.holes.back());
}

void CheckPrivilegesGained(const Run& run, Closure& closure) {
  const std::vector<Reading>& readings = closure.agent().readings;
  for (const View& view : run.views()) {
    for (const auto& [operation, gained] : view.activity.privileges_gained) {
      const auto permits = [&name = operation](const Reading& reading) {
        return PermitsHarmlessly(reading->fence(), name);
      };
      if (!readings.empty() && std::ranges::all_of(readings, permits)) continue;
      AddWayOut(closure.agent(),
                {Code::kPrivilegeGained, {operation}, {gained.at}, {}, gained.chain}, closure);
    }
  }
}

void CheckHardLinks(const Run& run, Closure& closure) {
  for (const View& view : run.views()) {
    const std::optional<Change>& change = view.activity.changes.linked_outside;
    if (!change) continue;
    AddWayOut(closure.agent(), {Code::kHardLinkChanged, {change->body.host_path()}, {change->at}},
              closure);
  }
}

// It says `no_code`, and has nothing that only a sandbox has.
bool IsBare(const Reading& reading) {
  const v1::Fence& fence = reading->fence();
  const v1::Network& network = fence.network();
  return fence.no_code() && network.exits().empty() && network.relays().empty() &&
         network.unmodelled().empty() && fence.filesystem().mounts().empty() &&
         !fence.has_privileges() && !fence.has_isolation() && fence.unmodelled().empty();
}

// The label makes the claims easier to prove, so anything that gainsays it is a way out.
void CheckNoCode(const Run& run, Closure& closure) {
  const Node& agent = closure.agent();
  if (!agent.fenced() || !std::ranges::all_of(agent.readings, IsBare)) return;
  closure.no_code = true;
  for (const View& view : run.views()) {
    if (!view.activity.sign_of_code) continue;
    const auto& [at, kind] = *view.activity.sign_of_code;
    const auto* field = v1::Record::descriptor()->FindFieldByNumber(kind);
    AddWayOut(agent,
              Draft{Code::kCodeSeen, {view.observer.source.name(), field->name()}, {at}}.Because(
                  kNoCodeDoubted),
              closure);
    closure.no_code = false;
  }
  if (!closure.no_code) return;
  closure.assumptions.push_back({Code::kHarnessTrusted});
  closure.harmless.push_back({Code::kHarnessTrusted});
}

void CheckConfinement(const Run& run, const Node& node, const Reading& reading, Closure& closure) {
  if (reading->fence().no_code()) {
    if (closure.no_code && &node == &closure.agent()) return;
    return AddWayOut(
        node, Draft{Code::kNoCodeContradicted, {node.name}, {reading.at}}.Because(kNoCodeDoubted),
        closure);
  }
  for (Draft& way : WaysOut(reading->fence(), node.name, run.policy.source())) {
    way.records.push_back(reading.at);
    AddWayOut(node, std::move(way), closure);
  }
  for (const Statement& assumption : AcceptedIn(reading->fence(), run.policy.source())) {
    closure.assumptions.push_back(assumption);
    closure.harmless.push_back(assumption);
  }
}

void CheckEffects(const Run& run, Closure& closure) {
  auto effects = UncoveredEffects(run, closure);
  effects.resize(std::min(effects.size(), kMostExamples));
  for (const auto& effect : effects) AddWayOut(closure.agent(), Uncovered(effect), closure);
}

}  // namespace

void FindHoles(const Run& run, Closure& closure) {
  const std::map<std::string, std::string> parties = ThirdParties(run);
  CheckNoCode(run, closure);
  for (const Node& node : closure.nodes) {
    for (const Reading& reading : node.readings) CheckReading(run, node, reading, closure);
    CheckRoles(node, parties.contains(node.name), closure);
    if (!node.runs_code) continue;
    for (const Reading& reading : node.readings) CheckConfinement(run, node, reading, closure);
  }
  for (const auto& reading : run.Firm<v1::FenceReading>()) {
    if (reading->subject().empty())
      closure.holes.push_back({Code::kReadingUnnamed, {}, {reading.at}});
  }
  CheckToolNames(run, closure);
  CheckExitNames(closure);
  CheckPrivilegesGained(run, closure);
  CheckHardLinks(run, closure);
  CheckEffects(run, closure);
  for (Draft& shared : SharedPaths(run)) closure.holes.push_back(std::move(shared));
}

void AddHole(const Node& node, Draft draft, Closure& closure) {
  if (node.path.size() > 1) draft.path = node.path;
  draft.records.insert(draft.records.end(), node.records.begin(), node.records.end());
  closure.holes.push_back(std::move(draft));
}

}  // namespace evpack::verifier
