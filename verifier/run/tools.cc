#include "verifier/run/tools.h"

#include <algorithm>

#include "verifier/run/strays.h"

namespace evpack::verifier {
namespace {

bool HasTarget(const v1::ToolEffect& effect) {
  return effect.kind() == v1::ToolEffect::CONNECTION && !effect.host().empty();
}

bool IsCovered(const Run& run, const Closure& closure, const v1::ToolEffect& effect) {
  if (effect.tool().site() == v1::Tool::SANDBOX ||
      (effect.kind() != v1::ToolEffect::CONNECTION && effect.kind() != v1::ToolEffect::PROCESS))
    return false;
  return !SystemsFor(run, effect.tool()).empty() && Contradicted(run, closure, effect).empty();
}

}  // namespace

std::vector<Signed<v1::Tool>> Tools(const Run& run) {
  std::vector<Signed<v1::Tool>> tools;
  const auto add = [&](const v1::Tool& tool, const auto& record) {
    tools.push_back({&tool, record.at, record.firm, record.vouched});
  };
  for (const auto& plan : run.All<v1::Plan>()) {
    for (const v1::Tool& tool : plan->tools()) add(tool, plan);
  }
  for (const auto& call : run.All<v1::ModelCall>()) {
    for (const v1::Tool& tool : call->offered()) add(tool, call);
  }
  for (const auto& call : run.All<v1::ToolCall>()) {
    if (call->outcome() != v1::OUTCOME_BLOCKED) add(call->tool(), call);
  }
  for (const auto& effect : run.All<v1::ToolEffect>()) add(effect->tool(), effect);
  return tools;
}

const std::string& TaskOf(const Run& run) {
  return (run.plan.vouched ? run.plan->task() : v1::Task::default_instance()).name();
}

std::vector<const System*> SystemsFor(const Run& run, const v1::Tool& tool) {
  return run.policy.SystemsFor(tool, TaskOf(run));
}

v1::Request TargetOf(const v1::ToolEffect& effect) {
  v1::Request request;
  request.set_host(effect.host());
  request.set_port(effect.port());
  request.set_protocol(effect.protocol());
  return request;
}

bool TakesIn(const System& onward, const v1::ToolEffect& effect) {
  if (!HasTarget(effect)) return onward.declared->name() == kHostProcesses;
  const auto touched = rules::DestinationSet::Touched(TargetOf(effect));
  return touched && !touched->Empty() &&
         (onward.at.Contains(*touched) || onward.lookups.Contains(*touched));
}

std::vector<const System*> Contradicted(const Run& run, const Closure& closure,
                                        const v1::ToolEffect& effect) {
  return Only(SystemsFor(run, effect.tool()), [&](const System* system) {
    const Node* node = closure.Find(system->declared->name());
    // With a fence, its `relays_to` is not followed.
    return node == nullptr || node->fenced() ||
           std::ranges::none_of(system->declared->relays_to(), [&](const std::string& name) {
             const System* onward = run.policy.FindSystem(name);
             return onward != nullptr && TakesIn(*onward, effect);
           });
  });
}

std::vector<Signed<v1::ToolEffect>> UncoveredEffects(const Run& run, const Closure& closure) {
  return Only(run.All<v1::ToolEffect>(),
              [&](const auto& effect) { return !IsCovered(run, closure, *effect); });
}

Draft Uncovered(const Signed<v1::ToolEffect>& effect) {
  const std::string& name = effect->tool().name();
  if (HasTarget(*effect))
    return {Code::kToolConnected, {name, Describe(TargetOf(*effect))}, {effect.at}};
  return {Code::kToolActedOnHost,
          {name, Argument::Flag(effect->kind() == v1::ToolEffect::PROCESS)},
          {effect.at}};
}

}  // namespace evpack::verifier
