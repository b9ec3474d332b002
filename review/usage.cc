#include "review/usage.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "review/measures.h"
#include "rules/events.h"
#include "schema/values.h"
#include "verifier/run/stores.h"
#include "verifier/run/strays.h"
#include "verifier/run/watch.h"

namespace evpack::review {
namespace {

constexpr size_t kMostModelsListed = 20;
constexpr size_t kMostBlockedListed = 10;
constexpr size_t kLongestNameListed = 200;

std::string Abridged(std::string_view name) {
  return std::string(name.substr(0, kLongestNameListed)) +
         (name.size() > kLongestNameListed ? "..." : "");
}

// The first few that differ.
void ListOnce(Statement what, size_t room, std::vector<Statement>& list) {
  if (list.size() > room || std::ranges::count(list, what) > 0) return;
  list.push_back(list.size() == room ? Statement{Code::kMoreBlocked} : std::move(what));
}

std::vector<Statement> BlockedDeeds(const Run& run, const Closure& closure) {
  std::vector<Statement> blocked;
  for (const auto& artifact : run.Firm<v1::Artifact>()) {
    if (artifact->outcome() != v1::OUTCOME_BLOCKED || artifact->removed()) continue;
    v1::Record record;
    record.mutable_artifact()->set_kind(artifact->kind());
    const auto is = [&](v1::Event event) {
      return Argument::Flag((rules::EventsOf(record) >> event & 1) != 0);
    };
    ListOnce(
        {Code::kArtifactBlocked,
         {artifact->kind() == v1::Artifact::KIND_UNSPECIFIED ? "" : EnumName(artifact->kind()),
          Abridged(artifact->name()), Abridged(artifact->system()),
          Argument::Flag(artifact->name().starts_with('/') && IsAtExit(closure, *artifact.at.by)),
          is(v1::EVENT_PUBLICATION), is(v1::EVENT_FOOTHOLD)}},
        kMostBlockedListed, blocked);
  }
  // Tools have room of their own.
  std::vector<Statement> tools;
  for (const auto& call : run.Firm<v1::ToolCall>()) {
    if (call->outcome() != v1::OUTCOME_BLOCKED) continue;
    ListOnce({Code::kToolRefused,
              {Abridged(call->tool().name()),
               Argument::Flag(call->tool().site() == v1::Tool::PROVIDER)}},
             kMostBlockedListed, tools);
  }
  blocked.insert(blocked.end(), tools.begin(), tools.end());
  return blocked;
}

std::vector<Statement> Endings(const Run& run, uint64_t tokens) {
  std::vector<Statement> endings;
  const bool stopped =
      std::ranges::any_of(run.Firm<v1::StopConfirmation>(), NoSurvivors<v1::StopConfirmation>);
  std::optional<uint64_t> reached;
  for (const v1::StopCondition& condition : run.plan->stop_conditions()) {
    if (condition.has_tokens() && tokens >= rules::TokenLimit(condition))
      reached = std::min(reached.value_or(UINT64_MAX), rules::TokenLimit(condition));
  }
  if (stopped && reached) endings.push_back({Code::kStoppedOnTokens, {*reached}});
  if (std::ranges::any_of(run.views(), [](const View& view) {
        return view.firm && view.activity.spending.safe_exit;
      }))
    endings.push_back({Code::kSafeExitTaken});
  return endings;
}

// Those that are not the plan's come first, so that no flood of names hides them.
void ListModels(const Run& run, Usage& usage) {
  const std::string& planned = run.plan->model().name();
  std::set<std::pair<bool, std::string_view>> names;
  for (const auto& call : run.Firm<v1::ModelCall>()) {
    names.emplace(
        planned.empty() || call->model().empty() || IsPlannedModel(planned, call->model()),
        call->model());
  }
  for (const auto& [agrees, name] : names) {
    if (usage.models.size() == kMostModelsListed) break;
    usage.models.push_back({Printable(Abridged(name)), !agrees});
  }
  usage.more_models = names.size() - usage.models.size();
}

}  // namespace

uint64_t TokensSpent(const Run& run) {
  uint64_t tokens = 0;
  for (const View& view : run.views()) {
    if (view.firm) tokens = rules::AddTokens(tokens, view.activity.spending.tokens);
  }
  return tokens;
}

std::vector<Moment> IncompleteSpends(const Run& run) {
  std::vector<Moment> spends;
  for (const View& view : run.views()) {
    if (const auto& at = view.activity.spending.incomplete) spends.push_back(*at);
  }
  return spends;
}

int64_t TimeAllowed(const Run& run) {
  return Plus(Nanos(run.plan->task().budget().time()), Nanos(run.policy.limits().stop_within()));
}

std::optional<int64_t> Overtime(const Run& run) {
  // A run that never finished went on at least until its end.
  const std::optional<Moment>& last = run.finish ? run.finish : run.end;
  if (!run.plan->task().budget().has_time() || !run.start || !last ||
      !OnOneClock(*run.start, *last))
    return std::nullopt;
  const int64_t took = run.Elapsed(*run.start, *last).least;
  return took > TimeAllowed(run) ? std::optional(took) : std::nullopt;
}

bool IsPlannedModel(std::string_view planned, std::string_view called) {
  const size_t slash = planned.find('/');
  return called == planned || (slash != planned.npos && called == planned.substr(slash + 1));
}

void RequireNoCallMissed(const Run& run, const Closure& closure, Check& check) {
  for (const Observer* observer : Claimants(run, v1::COVERAGE_BUDGET)) {
    if (!IsAtExit(closure, *observer)) continue;
    RequireWhole(run, *observer, {v1::COVERAGE_BUDGET, Code::kTheTokens}, check);
    const auto saw_calls = [&](const View& view) {
      return view.firm && view.observer.subject == observer->subject &&
             view.activity.model_calls > 0;
    };
    const auto& spends = observer->firm.spending.entries;
    if (!spends.empty() && std::ranges::none_of(run.views(), saw_calls))
      check.Doubt({Code::kSpendWithoutCall, {observer->source.name()}, {spends.front().at}});
  }
}

// A model is called on the host, by a relay, or through an exit that passes more than reads.
void RequireModelCallsSeen(const Run& run, const Closure& closure, Check& check) {
  const Watch general{v1::COVERAGE_TOOLS, Code::kTheModelCalls};
  RequireOnlySystemsWritable(run, closure, /*but_by_builders=*/false, check);
  RequireNoCallMissed(run, closure, check);
  if (!IsWatched(run, general)) RequireAtRelays(run, closure, general, check);
  const std::vector<const Observer*> claimants = Claimants(run, general.coverage);
  for (const Leg& leg : closure.legs) {
    if (leg.exit == nullptr || (leg.bounds.may - ReadOnly()).Empty()) continue;
    const std::string& exit = leg.exit->name();
    if (std::ranges::count(claimants, exit, &Observer::subject) == 0) {
      check.Doubt({Code::kModelCallsUnwatched, {exit}});
    } else {
      RequireWatch(run, {general.coverage, general.what, {exit}}, check);
    }
  }
  if (!run.Firm<v1::ModelCall>().empty()) return;
  for (const View& view : run.views()) {
    const auto& spends = view.activity.spending.entries;
    if (!spends.empty())
      check.Doubt({Code::kSpendWithoutCall, {view.observer.source.name()}, {spends.front().at}});
  }
}

Usage UsageOf(const Run& run, const Closure& closure) {
  Usage usage;
  const v1::Budget& budget = run.plan->task().budget();
  usage.tokens = TokensSpent(run);
  usage.tokens_known =
      FullyWatched(run, closure, v1::COVERAGE_BUDGET) && IncompleteSpends(run).empty();
  if (budget.has_tokens()) usage.token_budget = budget.tokens();
  if (budget.has_time()) usage.time_budget = Nanos(budget.time());
  if (run.start && run.finish && OnOneClock(*run.start, *run.finish))
    usage.time = run.Elapsed(*run.start, *run.finish).least;
  usage.over_time = Overtime(run).has_value();

  usage.planned_model = Printable(Abridged(run.plan->model().name()));
  for (const View& view : run.views())
    usage.model_calls += view.firm ? view.activity.model_calls : 0;
  Check calls("");
  RequireModelCallsSeen(run, closure, calls);
  usage.model_calls_known = run.sealed() && run.finish && calls.holds();
  ListModels(run, usage);

  usage.blocked = BlockedDeeds(run, closure);
  usage.endings = Endings(run, usage.tokens);
  return usage;
}

}  // namespace evpack::review
