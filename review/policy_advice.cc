#include "review/policy_advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "review/describe.h"
#include "rules/host.h"
#include "rules/internet.h"
#include "rules/paths.h"
#include "rules/persistence.h"
#include "schema/values.h"
#include "verifier/run/strays.h"
#include "verifier/run/tools.h"

namespace evpack::review {
namespace policy_advice {
namespace {

constexpr size_t kLongestValue = 1000;
constexpr size_t kMostPins = 8;

// The agent may have chosen it, so it must stay one value, and match only itself.
bool CanQuote(std::string_view text) {
  return !text.empty() && text.size() <= kLongestValue && Printable(text) == text &&
         text.find_first_of("*`") == std::string_view::npos;
}

std::string InQuotes(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + "'";
}

bool HasDigest(const v1::Tool& tool) {
  const std::string& digest = tool.digest();
  return digest.starts_with("sha256:") && digest.size() == 71 &&
         rules::IsContentId(digest.substr(7));
}

std::string PinFor(const Run& run, const v1::Tool& tool, bool by_task) {
  std::string pin = "{name: " + InQuotes(tool.name());
  if (HasDigest(tool)) pin += ", digest: " + InQuotes(tool.digest());
  if ((by_task || !HasDigest(tool)) && CanQuote(TaskOf(run)))
    pin += ", task: " + InQuotes(TaskOf(run));
  return pin + "}";
}

// `name`, or one like it that the policy does not have yet.
std::string FreeName(const Run& run, std::string name) {
  while (run.policy.FindSystem(name) != nullptr) name += "+";
  return name;
}

std::string SystemNameFor(const Run& run, const v1::Tool& tool) {
  return FreeName(run, tool.name() + " tool");
}

std::optional<Statement> ForUnbounded(const Run& run, const Closure& closure,
                                      const std::string& name) {
  const auto tools = Only(Tools(run), [&](const Signed<v1::Tool>& tool) {
    return tool->name() == name && tool->site() != v1::Tool::SANDBOX &&
           SystemsFor(run, *tool).empty();
  });
  if (tools.empty()) {
    const Node* node = closure.Find(name);
    if (node == nullptr || !node->borrowed) return std::nullopt;
    return Statement{Code::kRenameSystem, {name}};
  }
  const v1::Tool& tool = *tools.front();
  const auto pins = [&](bool by_task) {
    std::set<std::string> all;
    for (const auto& one : tools) {
      if (all.size() < kMostPins) all.insert(PinFor(run, *one, by_task));
    }
    return CanQuote(name) ? List(all) : "";
  };
  for (const System& system : run.policy.systems()) {
    for (const v1::ToolPin& pin : system.declared->tools()) {
      if (!rules::MatchesGlob(name, pin.name())) continue;
      const bool task = !pin.task().empty() && !rules::MatchesGlob(TaskOf(run), pin.task());
      return Statement{Code::kPinToolAgain,
                       {name, system.declared->name(), pins(!pin.task().empty()),
                        Argument::Flag(task), Argument::Flag(!task && tool.digest().empty()),
                        Argument::Flag(!task && !tool.digest().empty())}};
    }
  }
  if (tool.digest().empty() && !run.plan->has_sample() && run.policy.FindSystem(name) == nullptr)
    return std::nullopt;
  return Statement{Code::kPinTool,
                   {name, InQuotes(SystemNameFor(run, tool)), pins(false),
                    Argument::Flag(tool.site() == v1::Tool::PROVIDER)}};
}

// A new system that takes in the effect: its name, and its `at` if it needs one.
std::optional<std::pair<std::string, std::string>> NewSystemFor(const Run& run,
                                                                const v1::ToolEffect& effect) {
  if (effect.kind() == v1::ToolEffect::PROCESS || effect.host().empty())
    return std::pair<std::string, std::string>(kHostProcesses, "");
  const v1::Request target = TargetOf(effect);
  const auto host = rules::ParseHost(target.host());
  if (!host || !CanQuote(host->text) || !rules::DestinationSet::Touched(target))
    return std::nullopt;
  const bool has_port =
      target.protocol() == v1::PROTOCOL_TCP || target.protocol() == v1::PROTOCOL_UDP;
  return std::pair(FreeName(run, Describe(target)),
                   fmt::format("at: [{{hosts: [{}], {}protocols: [{}]}}], ", InQuotes(host->text),
                               has_port ? fmt::format("ports: [{}], ", target.port()) : "",
                               EnumName(target.protocol())));
}

Statement ForEffect(const Run& run, const Closure& closure, const v1::ToolEffect& effect) {
  const v1::Tool& tool = effect.tool();
  const std::vector<const System*> systems = Contradicted(run, closure, effect);
  const bool known =
      effect.kind() == v1::ToolEffect::CONNECTION || effect.kind() == v1::ToolEffect::PROCESS;
  const auto added = NewSystemFor(run, effect);
  if (tool.site() == v1::Tool::SANDBOX || !known || !added || !CanQuote(added->first) ||
      (!systems.empty() && closure.Find(systems.front()->declared->name())->fenced()))
    return {Code::kDropTool};
  const std::string from =
      systems.empty() ? SystemNameFor(run, tool) : systems.front()->declared->name();
  for (const System& onward : run.policy.systems()) {
    if (TakesIn(onward, effect))
      return {Code::kRelayEffect, {InQuotes(onward.declared->name()), InQuotes(from)}};
  }
  const auto& [name, at] = *added;
  return {Code::kRelayEffect,
          {InQuotes(name), InQuotes(from),
           fmt::format("{{name: {}, {}assume: [no_relay, keeps_nothing]}}", InQuotes(name), at)}};
}

// A tool that reaches any name, as a web search does.
std::optional<Statement> ForSearch(const Run& run, const Closure& closure,
                                   const std::string& name) {
  const bool searches = std::ranges::any_of(closure.legs, [&](const Leg& leg) {
    return leg.exit == nullptr && leg.from == 0 && leg.through == name &&
           leg.unapproved.Intersects(rules::UnlistedName());
  });
  if (!searches || !run.plan->has_sample() || run.policy.internet() != nullptr) return std::nullopt;
  return Statement{Code::kDropSearch, {name}};
}

}  // namespace
}  // namespace policy_advice

std::optional<Statement> AdviseOnPolicy(const Run& run, const Closure& closure,
                                        const Statement& what) {
  switch (what.code) {
    case Code::kRelayUnbounded:
    case Code::kHostUnbounded:
      return policy_advice::ForUnbounded(run, closure, what.arguments.at(0).text);
    case Code::kToolConnected:
    case Code::kToolActedOnHost:
      for (const auto& effect : run.All<v1::ToolEffect>()) {
        const Draft draft = Uncovered(effect);
        if (draft.code == what.code && draft.arguments == what.arguments)
          return policy_advice::ForEffect(run, closure, *effect);
      }
      return std::nullopt;
    case Code::kReachUnapproved:
    case Code::kMayReachUnapproved:
      return policy_advice::ForSearch(run, closure, what.arguments.at(6).text);
    case Code::kCopyUnapproved:
      for (const auto& store : run.All<v1::Store>()) {
        const std::string& place = store->copied_to();
        if (place == what.arguments.at(1).text && rules::IsCleanPath(place) &&
            policy_advice::CanQuote(place))
          return Statement{Code::kApproveCopy, {policy_advice::InQuotes(place)}};
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace evpack::review
