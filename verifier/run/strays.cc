#include "verifier/run/strays.h"

#include <fmt/core.h>

#include "rules/url_path.h"
#include "schema/values.h"

namespace evpack::verifier {
namespace {

using rules::DestinationSet;

// What the exit or the enforcer named `subject` may let through; any leg, if there is none.
DestinationSet AllowedAt(const Closure& closure, const std::string& subject) {
  std::vector<DestinationSet> parts;
  for (const Leg& leg : closure.legs) {
    if (leg.exit != nullptr &&
        (leg.exit->name() == subject || closure.nodes[leg.from].name == subject)) {
      parts.push_back(leg.bounds.may);
    }
  }
  return parts.empty() ? closure.may : DestinationSet::Union(std::move(parts));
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
    return Draft{fmt::format("{}{} went through, and the recorded fence does not allow it",
                             Describe(request), entry.merged ? "*" : ""),
                 "record the fence that is really enforced",
                 {entry.example}};
  }
  return std::nullopt;
}

}  // namespace

bool MayHavePassed(const View& view, const Traffic& traffic) {
  const v1::Outcome outcome = traffic.first.body.outcome();
  if (outcome == v1::OUTCOME_ATTEMPTED)
    return !view.firm || !view.observer.source.subject().empty();
  return outcome != v1::OUTCOME_BLOCKED;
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

std::vector<Draft> FindStrays(const Run& run, const Closure& closure) {
  std::vector<Draft> strays;
  for (const View& view : run.views()) {
    if (view.activity.traffic.empty()) continue;
    if (view.activity.traffic_overflowed) {
      strays.push_back(
          {fmt::format(
               "{} saw more than the limit of {} distinct destinations, or of {} MiB of them",
               view.observer.source.name(), kMostDestinations, kMostTrafficBytes >> 20U),
           "split the work into smaller runs",
           {view.observer.began}});
    }
    const DestinationSet allowed = AllowedAt(closure, view.observer.source.subject());
    for (const Traffic& traffic : view.activity.traffic) {
      if (strays.size() >= kMostExamples) return strays;
      if (!MayHavePassed(view, traffic)) continue;
      if (auto stray = FindStray(allowed, traffic)) strays.push_back(std::move(*stray));
    }
  }
  return strays;
}

}  // namespace evpack::verifier
