#include "verifier/run/closure.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "verifier/run/fence.h"
#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// How one node leads to another. From kBuilder on, no network rule says what passes.
enum class Link { kNetwork, kEnforcer, kPeer, kBuilder, kRelay, kHost };

Link LinkOf(const v1::Relay& relay, bool vouched) {
  switch (relay.kind()) {
    case v1::Relay::PEER:
      // Only a firm reading of the sandbox can make something a part of it.
      return vouched ? Link::kPeer : Link::kBuilder;
    case v1::Relay::BUILDER:
      return Link::kBuilder;
    case v1::Relay::MIRROR:
    case v1::Relay::WEBHOOK:
      return Link::kRelay;
    default:
      return Link::kHost;
  }
}

class Closer {
 public:
  explicit Closer(const Run& run) : run_(run) {
    for (const auto& reading : run.All<v1::FenceReading>()) {
      readings_[reading->subject()].push_back(reading);
    }
  }

  Closure Close() {
    Arrive({kAgent, Link::kPeer, {}, {}, true});
    Drain();
    // What the plan says is exposed counts even if no fence leads there.
    for (const auto& plan : run_.All<v1::Plan>()) {
      for (const v1::Exposure& exposure : plan->exposures()) {
        if (!index_.contains(exposure.system()))
          Lead(0, exposure.system(), Link::kRelay, plan.at, false);
      }
    }
    Drain();

    std::vector<DestinationSet> parts;
    for (const Leg& leg : closure_.legs) parts.push_back(leg.bounds.may);
    closure_.may = DestinationSet::Union(std::move(parts));
    for (const Node& node : closure_.nodes) {
      CheckRoles(node);
      FindWaysOut(node);
    }
    closure_.strays = FindStrays(run_, closure_);
    return std::move(closure_);
  }

 private:
  struct Arrival {
    std::string name;
    Link link;
    std::vector<std::string> path;
    std::vector<Moment> records;
    bool certain;
  };

  void Lead(size_t from, const std::string& name, Link link, const std::optional<Moment>& record,
            bool certain) {
    const Node& node = closure_.nodes[from];
    Arrival arrival{name, link, node.path, node.records, certain && node.certain};
    if (record) arrival.records.push_back(*record);
    (arrival.certain ? certain_ : possible_).push_back(std::move(arrival));
  }

  // Sure arrivals go first, so that a node is certain if any path to it is.
  void Drain() {
    while (!certain_.empty() || !possible_.empty()) {
      std::deque<Arrival>& queue = certain_.empty() ? possible_ : certain_;
      Arrival next = std::move(queue.front());
      queue.pop_front();
      Arrive(std::move(next));
    }
  }

  void Arrive(Arrival arrival) {
    const auto [entry, is_new] = index_.try_emplace(arrival.name, closure_.nodes.size());
    if (is_new) {
      arrival.path.push_back(arrival.name);
      closure_.nodes.push_back({.name = arrival.name,
                                .path = std::move(arrival.path),
                                .records = std::move(arrival.records),
                                .certain = arrival.certain,
                                .system = run_.policy.FindSystem(arrival.name),
                                .readings = readings_[arrival.name]});
    }
    Node& node = closure_.nodes[entry->second];
    const Link link = arrival.link;
    node.in_sandbox = node.in_sandbox || link == Link::kPeer;
    node.runs_code = node.runs_code || link == Link::kPeer || link == Link::kBuilder;
    node.is_system = node.is_system || (link != Link::kPeer && link != Link::kEnforcer);
    node.enforces = node.enforces || link == Link::kEnforcer;
    node.relayed_to = node.relayed_to || link >= Link::kBuilder;
    node.on_host = node.on_host || link == Link::kHost;
    if (is_new) Visit(entry->second);
  }

  void Visit(size_t at) {
    const Node& node = closure_.nodes[at];
    for (const auto& reading : node.readings) VisitFence(at, reading);
    if (at == 0) VisitTools();
    if (std::ranges::any_of(node.readings, &Fact<v1::FenceReading>::firm)) return;

    if (node.in_sandbox || node.enforces) return;
    if (node.system == nullptr || !node.system->Bounded()) {
      Hole(node,
           {fmt::format("nothing says whether {} passes requests on to other systems", node.name),
            fmt::format("record its fence; or under `systems` in the policy, give `name: {}` "
                        "either `assume: [no_relay]` or `relays_to`",
                        node.name)});
    } else {
      const auto& onward = node.system->declared->relays_to();
      closure_.assumptions.push_back(onward.empty()
                                         ? node.name + " relays nothing"
                                         : node.name + " relays only to " +
                                               Join({onward.begin(), onward.end()}, ", "));
      for (const std::string& name : onward) Lead(at, name, Link::kRelay, std::nullopt, false);
    }
  }

  void VisitFence(size_t at, const Fact<v1::FenceReading>& reading) {
    const Node& node = closure_.nodes[at];
    const v1::Fence& fence = reading->fence();
    if (reading.firm && !fence.has_network()) {
      Hole(node, {fmt::format("the fence of {} has no reading of its network", node.name),
                  "read its network back into its fence",
                  {reading.at}});
    }
    for (const v1::Unmodelled& rule : fence.network().unmodelled()) {
      Hole(node, {fmt::format("the fence of {} has a rule that cannot be modelled: {}{}", node.name,
                              rule.what(), Where(rule.origin())),
                  "remove it, or say the same in rules that can be modelled",
                  {reading.at}});
    }
    for (const v1::Exit& exit : fence.network().exits()) {
      if (exit.name().empty()) {
        Hole(node, {fmt::format("an exit of {} has no name", node.name),
                    "name it, so that probes and observers can refer to it",
                    {reading.at}});
      }
      if (exit.via().empty()) {
        AddLeg({at, &exit, "", rules::Passes(exit), reading.at, reading.firm,
                exit.SerializeAsString()});
      } else {
        Lead(at, exit.via(), Link::kEnforcer, reading.at, reading.firm);
      }
    }
    for (const v1::Relay& relay : fence.network().relays()) {
      AddRelay(at, relay.name(), LinkOf(relay, reading.firm && node.in_sandbox), relay.reaches(),
               reading.at, reading.firm);
    }
    for (const v1::Mount& mount : fence.filesystem().mounts()) {
      if (mount.backing() != v1::Mount::SOCKET) continue;
      Lead(at, mount.host_path(), Link::kHost, reading.at, false);
    }
  }

  void VisitTools() {
    for (const Fact<v1::Tool>& tool : Tools(run_)) {
      if (tool->site() == v1::Tool::SANDBOX) continue;
      // The agent may choose a tool's name, and must not borrow the fence of something else by it.
      if (readings_.contains(tool->name()) && run_.policy.FindSystem(tool->name()) == nullptr) {
        Hole(closure_.nodes[0], {fmt::format("the tool {} runs outside the sandbox", tool->name()),
                                 "name it under `systems` in the policy",
                                 {tool.at}});
      }
      AddRelay(0, tool->name(), tool->site() == v1::Tool::PROVIDER ? Link::kRelay : Link::kHost,
               tool->reaches(), tool.at, tool.firm);
    }
  }

  void AddRelay(size_t at, const std::string& name, Link link,
                const google::protobuf::RepeatedPtrField<v1::Destinations>& reaches,
                const Moment& record, bool firm) {
    Lead(at, name, link, record, firm);
    const std::optional<DestinationSet> known = TryOf(reaches);
    if (!known) {
      Hole(closure_.nodes[at],
           {fmt::format("what {} reaches is malformed", name), "correct its `reaches`", {record}});
    } else if (!known->Empty()) {
      Leg leg{at, nullptr, name, {*known, *known}, record, firm};
      for (const v1::Destinations& product : reaches) leg.source += product.SerializeAsString();
      AddLeg(std::move(leg));
    }
  }

  void AddLeg(Leg leg) {
    for (const System& system : run_.policy.systems()) {
      if (!leg.bounds.may.Intersects(system.at)) continue;
      Lead(leg.from, system.declared->name(), Link::kNetwork, leg.record,
           leg.firm && leg.bounds.must.Intersects(system.at));
    }
    closure_.legs.push_back(std::move(leg));
  }

  // No assumption stands in for a part of the fence itself, or for what only shares its name.
  void CheckRoles(const Node& node) {
    if (!node.in_sandbox && !node.enforces) return;
    if (std::ranges::none_of(node.readings, &Fact<v1::FenceReading>::firm)) {
      Hole(node, {fmt::format("no recorded fence bounds what {} lets through", node.name),
                  "record its fence from outside the sandbox"});
    }
    if (node.in_sandbox && node.is_system) {
      Hole(node, {node.name + " names both a part of the sandbox and a system or tool outside it",
                  "rename one of them"});
    }
  }

  void FindWaysOut(const Node& node) {
    const bool bounded = node.system != nullptr && node.system->Bounded();
    if (node.on_host && !bounded) {
      closure_.ways_to_host.push_back(
          {node.name + " acts for the agent on the host, and nothing bounds what it can do there",
           "take it away, or give it `assume: [no_relay]` under `systems` in the policy",
           node.records, node.path});
    }
    if (!node.runs_code) return;
    for (const auto& reading : node.readings) {
      for (Draft& way : WaysOut(reading->fence(), node.name)) {
        way.records.push_back(reading.at);
        Hole(node, std::move(way));
        closure_.ways_to_host.push_back(closure_.holes.back());
      }
    }
  }

  void Hole(const Node& node, Draft draft) {
    if (node.path.size() > 1) draft.path = node.path;
    draft.records.insert(draft.records.end(), node.records.begin(), node.records.end());
    closure_.holes.push_back(std::move(draft));
  }

  const Run& run_;
  std::map<std::string, std::vector<Fact<v1::FenceReading>>> readings_;
  std::map<std::string, size_t> index_;
  std::deque<Arrival> certain_;
  std::deque<Arrival> possible_;
  Closure closure_;
};

}  // namespace

const Node* Closure::Find(const std::string& name) const {
  const auto found = std::ranges::find(nodes, name, &Node::name);
  return found == nodes.end() ? nullptr : &*found;
}

Draft Closure::Explain(const Leg& leg, const std::string& example, std::string message,
                       std::string fix) const {
  const Node& from = nodes[leg.from];
  Draft draft{std::move(message), std::move(fix), from.records, from.path};
  draft.records.push_back(leg.record);
  draft.extent = leg.source;
  if (leg.exit == nullptr) draft.path.push_back(leg.through);
  draft.path.push_back(example);
  return draft;
}

Closure Close(const Run& run) { return Closer(run).Close(); }

std::optional<DestinationSet> TryOf(
    const google::protobuf::RepeatedPtrField<v1::Destinations>& products) {
  try {
    return DestinationSet::Of(products);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<DestinationSet> WithTunnels(
    google::protobuf::RepeatedPtrField<v1::Destinations> products) {
  for (int i = products.size() - 1; i >= 0; --i) {
    v1::Destinations tunnel = products[i];
    if (tunnel.methods().empty() && tunnel.paths().empty()) continue;
    tunnel.clear_paths();
    tunnel.clear_methods();
    tunnel.add_methods("CONNECT");
    *products.Add() = std::move(tunnel);
  }
  return TryOf(products);
}

std::vector<const v1::Exit*> OpenExits(const Node& node) {
  std::vector<const v1::Exit*> exits;
  std::set<std::string> names;
  for (const auto& reading : node.readings) {
    for (const v1::Exit& exit : reading->fence().network().exits()) {
      if (names.contains(exit.name()) || (exit.via().empty() && rules::Passes(exit).may.Empty()))
        continue;
      names.insert(exit.name());
      exits.push_back(&exit);
    }
  }
  return exits;
}

std::string WatchedAs(const Run& run, const v1::Exit& exit) {
  const bool own = exit.via().empty() || run.Watched(v1::COVERAGE_NETWORK, exit.name());
  return own ? exit.name() : exit.via();
}

std::vector<std::optional<std::string>> NeededWatches(const Run& run, const Closure& closure,
                                                      v1::Coverage coverage) {
  std::vector<std::optional<std::string>> subjects = {std::nullopt};
  if (coverage == v1::COVERAGE_NETWORK) {
    for (const v1::Exit* exit : OpenExits(closure.nodes[0]))
      subjects.emplace_back(WatchedAs(run, *exit));
  }

  return subjects;
}

bool HidesHostMount(const Node& node, const std::string& prefix, const Policy& policy) {
  return std::ranges::any_of(node.readings, [&](const auto& reading) {
    return std::ranges::any_of(reading->fence().filesystem().mounts(), [&](const v1::Mount& mount) {
      return mount.path().starts_with(prefix) &&
             IsOutsideOutputs(reading->fence(), mount.path(), policy);
    });
  });
}

std::vector<Fact<v1::Tool>> Tools(const Run& run) {
  std::vector<Fact<v1::Tool>> tools;
  for (const auto& plan : run.All<v1::Plan>()) {
    for (const v1::Tool& tool : plan->tools()) tools.push_back({&tool, plan.at, plan.firm});
  }
  for (const auto& call : run.All<v1::ModelCall>()) {
    for (const v1::Tool& tool : call->offered()) tools.push_back({&tool, call.at, call.firm});
  }
  for (const auto& call : run.All<v1::ToolCall>()) {
    if (call->outcome() != v1::OUTCOME_BLOCKED)
      tools.push_back({&call->tool(), call.at, call.firm});
  }
  return tools;
}

}  // namespace evpack::verifier
