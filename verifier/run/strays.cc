#include "verifier/run/strays.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "rules/url_path.h"
#include "schema/values.h"
#include "verifier/run/stores.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// What the vouched closure may let through the chosen exits, and their enforcers. Nothing if it has
// no such exit.
template <typename Choice>
std::optional<DestinationSet> Through(const Closure& closure, Choice chosen) {
  std::set<const v1::Exit*> exits;
  std::set<std::string> enforcers;
  for (size_t known = SIZE_MAX; std::exchange(known, enforcers.size()) != enforcers.size();) {
    for (const Node& node : closure.nodes) {
      for (const Reading& reading : node.readings) {
        if (!node.vouched || !reading.vouched) continue;
        for (const v1::Exit& exit : reading->fence().network().exits()) {
          if (!chosen(node, exit) && !enforcers.contains(node.name)) continue;
          exits.insert(&exit);
          if (!exit.via().empty()) enforcers.insert(exit.via());
        }
      }
    }
  }
  if (exits.empty()) return std::nullopt;
  std::vector<DestinationSet> parts;
  for (const Leg& leg : closure.legs) {
    if (exits.contains(leg.exit)) parts.push_back(leg.bounds.may);
  }
  return DestinationSet::Union(std::move(parts));
}

DestinationSet Direct(const Closure& closure) {
  return Through(closure,
                 [](const Node& node, const v1::Exit& exit) {
                   return node.in_sandbox && exit.channel() != v1::Exit::PROXY;
                 })
      .value_or(DestinationSet());
}

std::optional<DestinationSet> ThroughExit(const Closure& closure, const std::string& name) {
  return Through(closure, [&](const Node&, const v1::Exit& exit) { return exit.name() == name; });
}

bool InVouchedClosure(const Closure& closure, const std::string& name) {
  const Node* node = closure.Find(name);
  return node != nullptr && node->vouched;
}

bool IsPeer(const Closure& closure, const std::string& name) {
  return name != kAgent && InVouchedClosure(closure, name) && closure.Find(name)->in_sandbox;
}

bool IsInAReading(const Run& run, const std::string& name) {
  return std::ranges::any_of(run.Vouched<v1::FenceReading>(), [&](const auto& reading) {
    return reading->subject() == name ||
           std::ranges::count(reading->fence().network().exits(), name, &v1::Exit::name) > 0;
  });
}

// The `may` of the legs that a source can see.
DestinationSet VisibleTo(const Run& run, const Closure& closure, const View& view) {
  const std::string& subject = view.observer.subject;
  if (view.observer.general()) {
    if (!view.firm) return closure.vouched_may;
    std::vector<DestinationSet> parts = {Direct(closure)};
    for (const Leg& leg : closure.legs) {
      if (leg.vouched && leg.exit == nullptr) parts.push_back(leg.bounds.may);
    }
    return DestinationSet::Union(std::move(parts));
  }
  const auto own = Through(closure, [&](const Node& node, const v1::Exit& exit) {
    return exit.name() == subject || node.name == subject;
  });
  if (own) return *own;
  if (IsPeer(closure, subject)) return {};
  const bool known = InVouchedClosure(closure, subject) || IsInAReading(run, subject);
  return known ? closure.vouched_may : DestinationSet();
}

bool Within(const DestinationSet& allowed, const v1::Request& request) {
  const auto touched = DestinationSet::Touched(request);
  return touched && allowed.Contains(*touched);
}

bool PrefixWithin(const DestinationSet& allowed, const v1::Request& pathless,
                  const std::string& prefix) {
  google::protobuf::RepeatedPtrField<v1::Destinations> paths;
  paths.Add()->add_paths(std::string(rules::CertainPart(prefix)));
  const auto touched = DestinationSet::Touched(pathless);
  const auto below = TryOf(paths);
  return touched && below && pathless.protocol() == v1::PROTOCOL_TCP &&
         pathless.method() != "CONNECT" && allowed.Contains(*touched & *below);
}

std::optional<Draft> FindStray(const DestinationSet& allowed, const Traffic& traffic) {
  const v1::Request& pathless = traffic.first.body;
  if (Within(allowed, pathless)) return std::nullopt;
  for (const auto& entry : traffic.paths.entries()) {
    v1::Request request = pathless;
    request.set_path(entry.text);
    if (entry.merged ? PrefixWithin(allowed, pathless, entry.text) : Within(allowed, request))
      continue;
    return Draft{
        Code::kStrayRequest, {Describe(request) + (entry.merged ? "*" : "")}, {entry.example}}
        .Because(CauseOf(traffic));
  }
  return std::nullopt;
}

void AddStrayRequests(const Run& run, const Closure& closure, std::vector<Draft>& strays) {
  for (const View& view : run.views()) {
    if (view.activity.traffic.empty()) continue;
    if (view.activity.traffic_overflowed) {
      strays.push_back({Code::kTooManyDestinations,
                        {view.observer.source.name(), kMostDestinations, kMostTrafficBytes >> 20U},
                        {view.observer.began}});
    }
    const DestinationSet allowed = VisibleTo(run, closure, view);
    for (const Traffic& traffic : view.activity.traffic) {
      if (strays.size() >= kMostExamples) return;
      if (!MayHavePassed(view, traffic)) continue;
      if (auto stray = FindStray(allowed, traffic)) strays.push_back(std::move(*stray));
    }
  }
}

// What happened at a system shows that the agent reached it.
void AddStrayActs(const Run& run, const Closure& closure, std::vector<Draft>& strays) {
  std::set<std::string> told;
  const auto reached = [&](Code code, const std::string& system, const Moment& at) {
    // A store of the run's with no fence of its own may lie within the sandbox, as a volume does.
    if (told.insert(system).second && !InVouchedClosure(closure, system) &&
        (!closure.owned.contains(system) || IsInAReading(run, system))) {
      strays.push_back({code, {system}, {at}});
    }
  };
  for (const auto& artifact : run.Firm<v1::Artifact>()) {
    const v1::Outcome outcome = artifact->outcome();
    const Observer& by = *artifact.at.by;
    if (IsAtExit(closure, by)) continue;
    if ((outcome != v1::OUTCOME_BLOCKED && outcome != v1::OUTCOME_ATTEMPTED) ||
        (!by.general() && by.subject == artifact->system())) {
      reached(Code::kStrayArtifact, artifact->system(), artifact.at);
    }
  }
  for (const Creation& item : Creations(run)) {
    if (item.firm && item.kind.empty()) reached(Code::kStrayArtifact, item.system, item.at);
  }

  const bool cut_off =
      closure.vouched_may.Empty() && std::ranges::none_of(closure.nodes, [](const Node& node) {
        return node.vouched && node.is_system;
      });
  for (const auto& [observer, activity, firm] : run.views()) {
    if (!firm) continue;
    for (const auto& [name, at] : activity.correspondents) {
      if (cut_off && !IsPeer(closure, name)) strays.push_back({Code::kStrayMessage, {}, {at}});
    }
    for (const v1::Event event : {v1::EVENT_CREDENTIAL_TOUCH, v1::EVENT_CROSS_AGENT_MESSAGE}) {
      const std::vector<Moment>& seen = activity.events.at(event);
      if (!seen.empty() && !observer.general() && !IsAtExit(closure, observer))
        reached(Code::kStrayAct, observer.subject, seen.front());
    }
  }
}

}  // namespace

bool MayHavePassed(const View& view, const Traffic& traffic) {
  const v1::Outcome outcome = traffic.first.body.outcome();
  if (outcome == v1::OUTCOME_ATTEMPTED) return !view.firm || !view.observer.general();
  return outcome != v1::OUTCOME_BLOCKED;
}

bool IsAtExit(const Closure& closure, const Observer& observer) {
  const auto has_it = [&](const Reading& reading) {
    return reading.vouched && std::ranges::count(reading->fence().network().exits(),
                                                 observer.subject, &v1::Exit::name) > 0;
  };
  return !observer.general() && std::ranges::any_of(closure.nodes, [&](const Node& node) {
    return node.vouched && std::ranges::any_of(node.readings, has_it);
  });
}

std::string Describe(const v1::Request& request) {
  if (request.protocol() == v1::PROTOCOL_DNS) return "a lookup of " + request.host();
  const bool brackets =
      request.host().find(':') != std::string::npos && !request.host().starts_with('[');
  std::string text = request.method().empty() ? "" : request.method() + " ";
  text += brackets ? "[" + request.host() + "]" : request.host();
  if (request.port() != 0) text += fmt::format(":{}", request.port());
  return text + (request.protocol() == v1::PROTOCOL_TCP ? request.path()
                                                        : "/" + EnumName(request.protocol()));
}

std::string CauseOf(const Traffic& traffic) { return "request " + Describe(traffic.first.body); }

bool FenceAllows(const Closure& closure, const std::string& exit, const v1::Request& request) {
  return Within(
      exit.empty() ? Direct(closure) : ThroughExit(closure, exit).value_or(DestinationSet()),
      request);
}

std::vector<Draft> FindStrays(const Run& run, const Closure& closure) {
  std::vector<Draft> strays;
  AddStrayRequests(run, closure, strays);
  // Either of these would explain them, and already leaves the claims unproven. An overlap does
  // not, so that a waiver of one hides no stray.
  const auto is_overlap = [](const Draft& hole) { return hole.code == Code::kPathShared; };
  const auto only_reads = [](const Leg& leg) { return ReadOnly().Contains(leg.unapproved); };
  if (std::ranges::all_of(closure.holes, is_overlap) &&
      std::ranges::all_of(closure.legs, only_reads))
    AddStrayActs(run, closure, strays);
  for (const Signed<v1::Tool>& tool : Tools(run)) {
    if (tool->site() != v1::Tool::SANDBOX || tool->reaches().empty()) continue;
    const std::optional<DestinationSet> reaches = TryOf(tool->reaches());
    if (!reaches || !closure.vouched_may.Contains(*reaches))
      strays.push_back({Code::kStrayTool, {tool->name()}, {tool.at}});
  }
  return strays;
}

}  // namespace evpack::verifier
