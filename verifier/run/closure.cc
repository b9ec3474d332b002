#include "verifier/run/closure.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/sha256.h"
#include "verifier/run/fence.h"
#include "verifier/run/holes.h"
#include "verifier/run/open_network.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"
#include "verifier/run/tools.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// How one node leads to another. From kBuilder on, no network rule says what passes.
enum class Link { kNetwork, kEnforcer, kPeer, kBuilder, kRelay, kHost, kProvider, kOnward };

Link LinkOf(const v1::Relay& relay, bool from_sandbox) {
  switch (relay.kind()) {
    case v1::Relay::PEER:
      return from_sandbox ? Link::kPeer : Link::kBuilder;
    case v1::Relay::BUILDER:
      return Link::kBuilder;
    case v1::Relay::MIRROR:
    case v1::Relay::WEBHOOK:
      return Link::kRelay;
    default:
      return Link::kHost;
  }
}

std::map<std::string, std::vector<Reading>> ReadingsBySubject(const Run& run) {
  std::map<std::string, std::vector<Reading>> subjects;
  for (const auto& reading : run.All<v1::FenceReading>())
    subjects[reading->subject()].push_back({reading});
  for (auto& [subject, readings] : subjects) {
    const auto early = Only(readings, [&](const Reading& reading) {
      return reading.vouched && run.BeforeStart(reading.at);
    });
    for (Reading& reading : readings) {
      const bool late =
          run.over && (run.Places(*run.over, reading.at) ||
                       (reading->phase() != v1::PHASE_START && !run.Before(reading.at, *run.over)));
      const bool replaced = std::any_of(early.rbegin(), early.rend(), [&](const Reading& other) {
        return other.at.by == reading.at.by && run.Before(reading.at, other.at);
      });
      reading.held = reading.firm && !late && !replaced;
    }
  }
  return subjects;
}

// What the policy assumes of a system that it bounds.
Statement BoundOn(const Node& node) {
  const auto& onward = node.system->declared->relays_to();
  if (onward.empty()) return {Code::kRelaysNothing, {node.name}};
  return {Code::kRelaysOnlyTo, {node.name, Join({onward.begin(), onward.end()}, ", ")}};
}

class Closer {
 public:
  explicit Closer(const Run& run) : run_(run), readings_(ReadingsBySubject(run)) {}

  Closure Close() {
    Arrive({kAgent, Link::kPeer, {}, {}, true});
    Drain();
    // What the plan says is exposed counts even if no fence leads there.
    for (const auto& plan : run_.All<v1::Plan>()) {
      for (const v1::Exposure& exposure : plan->exposures()) {
        if (!index_.contains(exposure.system()))
          Lead({0, plan.at}, exposure.system(), Link::kRelay);
      }
    }
    Drain();
    MarkVouched();
    for (Node& node : closure_.nodes) {
      node.borrowed = node.system != nullptr && node.system->Pins() &&
                      (named_.contains(node.name) || !node.readings.empty());
    }
    return std::move(closure_);
  }

 private:
  // The record by which one node leads on.
  struct Step {
    size_t from = 0;
    std::optional<Moment> record;
    bool firm = false;
    bool held = false;
    bool vouched = false;
  };
  struct Arrival {
    std::string name;
    Link link;
    std::vector<std::string> path;
    std::vector<Moment> records;
    bool certain;
  };

  void Lead(const Step& step, const std::string& name, Link link, bool surely = true) {
    const Node& node = closure_.nodes[step.from];
    Arrival arrival{name, link, node.path, node.records, surely && step.held && node.certain};
    if (step.record) arrival.records.push_back(*step.record);
    (arrival.certain ? certain_ : possible_).push_back(std::move(arrival));
    if (step.vouched) vouched_links_[step.from].emplace(name, link);
  }

  // For a name that the pack gives, where the policy gives the others.
  void LeadByName(const Step& step, const std::string& name, Link link, bool surely = true) {
    named_.insert(name);
    Lead(step, name, link, surely);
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
    node.called_unseen = node.called_unseen || (link >= Link::kBuilder && link <= Link::kHost);
    node.on_host = node.on_host || link == Link::kHost;
    if (is_new) Visit(entry->second);
  }

  void Visit(size_t at) {
    const Node& node = closure_.nodes[at];
    for (const Reading& reading : node.readings)
      VisitFence({at, reading.at, reading.firm, reading.held, reading.vouched}, reading->fence());
    if (at == 0) VisitTools();
    if (node.system != nullptr && node.system == run_.policy.internet())
      closure_.assumptions.push_back({Code::kInternetApproved, {node.name}});
    // A recorded fence overrides what the policy assumes.
    if (node.fenced() || node.in_sandbox || node.enforces) return;
    if (node.system == nullptr || !node.system->Bounded()) return;
    closure_.assumptions.push_back(BoundOn(node));
    for (const std::string& name : node.system->declared->relays_to())
      Lead({.from = at, .vouched = true}, name,
           name == kHostProcesses ? Link::kHost : Link::kOnward);
  }

  void VisitFence(const Step& step, const v1::Fence& fence) {
    for (const v1::Exit& exit : fence.network().exits()) {
      if (exit.via().empty()) {
        AddLeg(step,
               {.exit = &exit, .bounds = rules::Passes(exit), .source = exit.SerializeAsString()});
      } else {
        LeadByName(step, exit.via(), Link::kEnforcer);
      }
    }
    const bool from_sandbox = step.vouched && closure_.nodes[step.from].in_sandbox;
    for (const v1::Relay& relay : fence.network().relays()) {
      LeadByName(step, relay.name(), LinkOf(relay, from_sandbox));
      AddReaches(step, relay.name(), relay.reaches());
    }
    for (const v1::Mount& mount : fence.filesystem().mounts()) {
      if (IsSocket(mount)) LeadByName(step, mount.host_path(), Link::kHost, false);
      if (IsNetworkMount(mount, run_.policy) &&
          run_.policy.FindSystem(mount.host_path()) != nullptr)
        LeadByName(step, mount.host_path(), Link::kNetwork, false);
    }
  }

  void VisitTools() {
    for (const Signed<v1::Tool>& tool : Tools(run_)) {
      if (tool->site() == v1::Tool::SANDBOX) continue;
      const Step step{0, tool.at, tool.firm, tool.firm, tool.vouched};
      const Link link = tool->site() == v1::Tool::PROVIDER ? Link::kProvider : Link::kHost;
      const std::vector<const System*> systems = SystemsFor(run_, *tool);
      for (const System* system : systems) Lead(step, system->declared->name(), link);
      if (systems.empty()) LeadByName(step, tool->name(), link);
      AddReaches(step, tool->name(), tool->reaches());
    }
  }

  void AddReaches(const Step& step, const std::string& name,
                  const google::protobuf::RepeatedPtrField<v1::Destinations>& reaches) {
    const std::optional<DestinationSet> known = TryOf(reaches);
    if (!known) {
      AddHole(closure_.nodes[step.from], {Code::kReachesMalformed, {name}, {*step.record}},
              closure_);
    } else if (!known->Empty()) {
      Leg leg{.through = name, .bounds = {*known, *known}};
      for (const v1::Destinations& product : reaches) leg.source += product.SerializeAsString();
      AddLeg(step, std::move(leg));
    }
  }

  void AddLeg(const Step& step, Leg leg) {
    leg.from = step.from;
    leg.record = *step.record;
    leg.firm = step.firm;
    leg.sure = closure_.nodes[step.from].certain && (step.held || !step.firm);
    leg.vouched = step.vouched;
    leg.unapproved = Unapproved(leg, run_.policy);
    for (const System& system : run_.policy.systems()) {
      if (leg.bounds.may.Intersects(system.at))
        Lead(step, system.declared->name(), Link::kNetwork, leg.bounds.must.Intersects(system.at));
    }
    closure_.legs.push_back(std::move(leg));
  }

  void MarkVouched() {
    closure_.nodes[0].vouched = true;
    for (std::vector<size_t> fresh = {0}; !fresh.empty();) {
      const size_t from = fresh.back();
      fresh.pop_back();
      for (const auto& [name, link] : vouched_links_[from]) {
        Node& node = closure_.nodes[index_.at(name)];
        node.relayed_to_vouched = node.relayed_to_vouched || link >= Link::kBuilder;
        if (!std::exchange(node.vouched, true)) fresh.push_back(index_.at(name));
      }
    }
    for (Leg& leg : closure_.legs) leg.vouched = leg.vouched && closure_.nodes[leg.from].vouched;
  }

  const Run& run_;
  std::map<std::string, std::vector<Reading>> readings_;
  std::map<std::string, size_t> index_;
  std::set<std::string> named_;
  std::deque<Arrival> certain_;
  std::deque<Arrival> possible_;
  std::map<size_t, std::set<std::pair<std::string, Link>>> vouched_links_;
  Closure closure_;
};

DestinationSet MayOf(const std::vector<Leg>& legs, bool only_vouched) {
  std::vector<DestinationSet> parts;
  for (const Leg& leg : legs) {
    if (leg.vouched || !only_vouched) parts.push_back(leg.bounds.may);
  }
  return DestinationSet::Union(std::move(parts));
}

}  // namespace

Closure Close(const Run& run) {
  Closure closure = Closer(run).Close();
  closure.may = MayOf(closure.legs, false);
  closure.vouched_may =
      std::ranges::all_of(closure.legs, &Leg::vouched) ? closure.may : MayOf(closure.legs, true);
  closure.owned = OwnedStores(run);
  MarkOpenNetworks(closure);
  FindHoles(run, closure);
  closure.strays = FindStrays(run, closure);
  return closure;
}

bool IsOpen(const v1::Exit& exit) {
  return !exit.via().empty() || !rules::Passes(exit).may.Empty();
}

bool Node::fenced() const { return std::ranges::any_of(readings, &Reading::vouched); }

std::vector<const v1::Exit*> Node::OpenExits() const {
  std::vector<const v1::Exit*> exits;
  std::set<std::string> names;
  for (const Reading& reading : readings) {
    for (const v1::Exit& exit : reading->fence().network().exits()) {
      if (names.contains(exit.name()) || !IsOpen(exit)) continue;
      names.insert(exit.name());
      exits.push_back(&exit);
    }
  }
  return exits;
}

const Node* Closure::Find(const std::string& name) const {
  const auto found = std::ranges::find(nodes, name, &Node::name);
  return found == nodes.end() ? nullptr : &*found;
}

std::vector<const v1::Exit*> Closure::OpenExitsOfSandbox() const {
  std::vector<const v1::Exit*> exits;
  for (const Node& node : nodes) {
    if (node.in_sandbox) std::ranges::copy(node.OpenExits(), std::back_inserter(exits));
  }
  return exits;
}

void Closure::RequireKnown(Check& check) const {
  check.Doubt(holes);
  check.Doubt(strays);
  for (const Statement& assumption : assumptions) check.Assumes(assumption);
}

void Closure::RequireNoWayToHost(Check& check) const {
  check.Doubt(ways_to_host);
  for (const Statement& assumption : harmless) check.Assumes(assumption);
  for (const Node& node : nodes) {
    if (node.on_host && node.bounded()) check.Assumes(BoundOn(node));
  }
}

std::string Closure::CauseOf(const Leg& leg) const {
  if (leg.of_open_network) return "open network of " + nodes[leg.from].name;
  return "leg of " + nodes[leg.from].name + " " + Hex(format::View(format::Sha256({leg.source})));
}

Draft Closure::Explain(const Leg& leg, const std::string& example, Code code,
                       std::vector<Argument> more) const {
  const Node& from = nodes[leg.from];
  more.insert(more.begin(), example);
  Draft draft{code, std::move(more), from.records, from.path};
  draft.records.push_back(leg.record);
  draft.extent = leg.source;
  if (leg.exit == nullptr) draft.path.push_back(leg.through);
  draft.path.push_back(example);
  return draft;
}

std::string NoFenceOf(const Node& node) { return "no fence of " + node.name; }
std::string NotInPolicy(const Node& node) { return "the policy's entry for " + node.name; }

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

}  // namespace evpack::verifier
