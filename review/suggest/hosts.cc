#include "review/suggest/hosts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "config/sandbox_constraints.h"
#include "review/describe.h"
#include "rules/host.h"
#include "rules/internet.h"
#include "schema/values.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"
#include "verifier/run/tools.h"

namespace evpack::review {
namespace {

using rules::DestinationSet;

// Cloud metadata gives out the host's credentials, and an engine's port gives the host.
bool LeadsToControl(const v1::Destinations& product) {
  static const DestinationSet kMetadata = [] {
    v1::Destinations metadata;
    for (const char* host : {"169.254.0.0/16", "fe80::/10", "fd00:ec2::254", "100.100.100.200",
                             "metadata", "metadata.google.internal", "metadata.goog"}) {
      metadata.add_hosts(host);
    }
    return DestinationSet::Of(metadata);
  }();
  return DestinationSet::Of(product).Intersects(kMetadata) ||
         std::ranges::any_of(product.ports(), [](const std::string& port) {
           return port == "2375" || port == "2376";
         });
}

// Any name, or the most part of all addresses.
bool IsCatchAll(const rules::HostPattern& pattern) {
  constexpr unsigned kWidestNetwork = 7;
  if (pattern.kind == rules::HostPattern::Kind::kRange) return pattern.bits < kWidestNetwork;
  return pattern.kind == rules::HostPattern::Kind::kAnyLabels && pattern.host.text.empty();
}

// The rule by which the proxy of `evpack run --learn` lets all through.
bool IsLearning(const v1::Rule& rule) {
  return rule.match_size() == 1 && List(rule.match(0).hosts()) == "**, 0.0.0.0/0, 2000::/3";
}

bool IsMethodWord(const std::string& method) {
  return method.size() <= 20 &&
         std::ranges::all_of(method, [](char c) { return (c >= 'A' && c <= 'Z') || c == '-'; });
}

// The agent chose the request, so only a host in its one plain spelling may enter the policy.
std::optional<v1::Destinations> EntryFor(const v1::Request& request) {
  const auto host = rules::ParseHost(request.host());
  const auto touched = DestinationSet::Touched(request);
  if (!host || !touched || touched->Empty() || !IsMethodWord(request.method())) return std::nullopt;
  v1::Destinations product;
  product.add_hosts(host->text);
  product.add_protocols(request.protocol());
  if (request.protocol() == v1::PROTOCOL_TCP || request.protocol() == v1::PROTOCOL_UDP)
    product.add_ports(std::to_string(request.port()));
  if (request.protocol() == v1::PROTOCOL_TCP && !request.method().empty())
    product.add_methods(request.method());
  try {
    DestinationSet::Of(product);
  } catch (const Error&) {
    return std::nullopt;
  }
  return product;
}

std::string OpenNetworkNote(const Policy& policy) {
  const std::string assume = "assume: [no_relay, keeps_nothing]";
  return "an open network, which also leads to the host, private networks and cloud metadata: give "
         "the sandbox `network_mode: none`, or set `sandbox.proxy` in plan.yaml. Only if it is "
         "open by design, and these assumptions are true, add to the policy's `systems`: " +
         (policy.internet() != nullptr
              ? ""
              : "{name: internet, public_internet: true, " + assume + "}, ") +
         R"({name: private-networks, at: [{hosts: [0.0.0.0/0, "::/0"]}], )" + assume + "}";
}

std::string Briefly(const v1::Request& request) { return Describe(request).substr(0, 200); }

}  // namespace

HostNeeds::HostNeeds(const Case& judged, Proposal& proposal)
    : judged_(judged), proposal_(proposal) {
  fenced_ = std::ranges::all_of(judged.closure.nodes, [](const Node& node) {
    return node.fenced() || !(node.in_sandbox || node.enforces);
  });
  std::set<std::string> fences;
  for (const auto& reading : judged.run.Vouched<v1::FenceReading>())
    fences.insert(reading->subject());
  for (const auto& store : judged.run.Vouched<v1::Store>()) {
    const std::string& name = store->system();
    const Node* node = judged.closure.Find(name);
    // An engine's store is named as in "container NAME".
    if (fences.contains(name) && IsWritableText(name) && name.find(' ') == std::string::npos &&
        (node == nullptr || !(node->in_sandbox || node->enforces)) &&
        judged.run.policy.FindSystem(name) == nullptr) {
      services_.insert(name);
    }
  }
}

void HostNeeds::Gather() {
  for (const Leg& leg : judged_.closure.legs) {
    if (leg.firm && !leg.unapproved.Empty()) AddLeg(leg);
  }
  for (const Stream& stream : judged_.evidence.streams) {
    for (const Observer& observer : stream.observers) {
      for (const Traffic& traffic : observer.firm.traffic) AddTraffic(traffic, true);
      for (const Traffic& traffic : observer.reported.traffic) AddTraffic(traffic, false);
    }
  }
  for (const std::string& name : services_) {
    proposal_.Say(Proposal::kLeftOut,
                  fmt::format("assumptions about hosts, since one may be the service {0}: rename "
                              "the system at its host to {0}, or add {{name: {0}}} if none is, and "
                              "ask again",
                              YamlString(name)));
  }
}

void HostNeeds::AddLeg(const Leg& leg) {
  if (leg.exit == nullptr) {
    // A relay that reaches anything is a way out, and only a tool's reach is by design.
    for (const Signed<v1::Tool>& tool : Tools(judged_.run)) {
      if (!tool.firm || tool->name() != leg.through) continue;
      for (const v1::Destinations& product : tool->reaches()) AddProduct(leg, product);
    }
    return;
  }
  if (leg.of_open_network)
    return proposal_.Say(Proposal::kLeftOut, OpenNetworkNote(judged_.run.policy));
  for (const v1::Rule& rule : leg.exit->rules()) {
    if (rule.action() != v1::ACTION_ALLOW || IsLearning(rule)) continue;
    for (const v1::Destinations& product : rule.match()) AddProduct(leg, product);
  }
  if (leg.exit->otherwise() == v1::ACTION_ALLOW) AddProduct(leg, {});
}

void HostNeeds::AddProduct(const Leg& leg, const v1::Destinations& product) {
  const bool proxied = leg.exit != nullptr && leg.exit->channel() == v1::Exit::PROXY;
  v1::Destinations one = product;
  one.DiscardUnknownFields();
  if (proxied && one.protocols().empty()) one.add_protocols(v1::PROTOCOL_TCP);
  if (!std::ranges::all_of(one.paths(), IsWritableText) ||
      !std::ranges::all_of(one.methods(), IsWritableText) ||
      !std::ranges::all_of(one.protocols(), [](int p) { return p > 0 && v1::Protocol_IsValid(p); }))
    return;
  std::vector<std::string> hosts(product.hosts().begin(), product.hosts().end());
  if (hosts.empty()) hosts.emplace_back("**");
  for (const std::string& host : hosts) {
    try {
      const rules::HostPattern pattern = rules::ParseHostPattern(host);
      one.clear_hosts();
      one.add_hosts(ToString(pattern));
      const DestinationSet passed = DestinationSet::Of(one) & leg.unapproved;
      if (passed.Empty()) continue;
      if (!IsCatchAll(pattern)) {
        AddHost(one, !ReadOnly().Contains(passed), /*firm=*/true);
      } else if (proxied || leg.exit == nullptr) {
        AddInternet(passed);
      }
    } catch (const Error&) {
      // A malformed rule could match anything, which no policy should approve.
    }
  }
}

void HostNeeds::AddInternet(const DestinationSet& passed) {
  if (proposal_.given.internet() != nullptr || !passed.Intersects(rules::PublicInternet())) return;
  ProposedSystem* system =
      proposal_.Named(proposal_.FreeName("the public internet"), ProposedSystem::Kind::kInternet);
  if (system == nullptr) return;
  system->firm = system->bounded = true;
  system->keeps_nothing = system->keeps_nothing || !ReadOnly().Contains(passed);
}

void HostNeeds::AddTraffic(const Traffic& traffic, bool firm) {
  const v1::Request& request = traffic.first.body;
  const bool learnt = request.label().starts_with(config::kLearntLabel);
  const auto leave_out = [&](const std::string& why) {
    proposal_.Say(Proposal::kLeftOut, Briefly(request) + ", " + why);
  };
  if (request.outcome() == v1::OUTCOME_BLOCKED) return leave_out("blocked");
  // What another run needs may approve this one's breach, which must still be told.
  if (!traffic.unapproved && !learnt && judged_.closure.strays.empty()) return;
  const std::optional<v1::Destinations> entry = EntryFor(request);
  if (!entry) return leave_out("ambiguous");
  if (request.outcome() != v1::OUTCOME_ALLOWED) return leave_out(EnumName(request.outcome()));
  const DestinationSet touched = DestinationSet::Of(*entry);
  if (fenced_ && !judged_.closure.may.Intersects(touched))
    return leave_out("which got past the fence: that is a breach, and no approval mends it");
  if (learnt) proposal_.Learn(*entry);
  // Otherwise the rule that let it through is what to approve, or to change.
  if (traffic.unapproved && (learnt || !fenced_))
    AddHost(*entry, !ReadOnly().Contains(touched), firm);
}

std::optional<std::string> HostNeeds::AddHost(const v1::Destinations& product, bool writable,
                                              bool firm) {
  if (LeadsToControl(product)) {
    proposal_.Say(Proposal::kLeftOut,
                  YamlEntry(product) + ", which may lead to cloud metadata or a container engine");
    return std::nullopt;
  }
  const std::string& host = product.hosts(0);
  const std::string label = host.substr(0, host.find('.'));
  const bool is_service = services_.contains(label);
  // A single label could be taken for a container or a tool of that name.
  const std::string name =
      is_service ? label : proposal_.FreeName(label == host ? "host " + host : host);
  ProposedSystem* system = proposal_.Approve(name, product);
  if (system == nullptr) return std::nullopt;
  system->firm = system->firm || firm;
  if (services_.empty()) {
    system->bounded = true;
    system->keeps_nothing = system->keeps_nothing || writable;
  }
  return name;
}

std::optional<std::string> HostNeeds::Target(const v1::Request& connection) {
  const std::optional<v1::Destinations> entry = EntryFor(connection);
  if (!entry) {
    proposal_.Say(Proposal::kLeftOut, Briefly(connection) + " by a tool, ambiguous");
    return std::nullopt;
  }
  const DestinationSet touched = DestinationSet::Of(*entry);
  for (const System& system : proposal_.given.systems()) {
    if (&system != proposal_.given.internet() &&
        (system.at.Contains(touched) || system.lookups.Contains(touched)))
      return system.declared->name();
  }
  return AddHost(*entry, /*writable=*/true, /*firm=*/true);
}

}  // namespace evpack::review
