#include "reports/usage.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "base/time.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

UsageRow TokensRow(const review::Usage& usage) {
  std::string text = Count(usage.tokens, "token");
  if (!usage.tokens_known)
    text = usage.tokens > 0 ? "at least " + text : "an unknown number of tokens";
  if (usage.token_budget) text += fmt::format(", of a budget of {}", *usage.token_budget);
  return {"spent", text, usage.over_tokens() ? "over budget" : ""};
}

UsageRow TimeRow(const review::Usage& usage) {
  return {"spent",
          fmt::format("{}, of a budget of {}",
                      usage.time ? FormatDuration(*usage.time) : "an unknown time",
                      FormatDuration(*usage.time_budget)),
          usage.over_time ? "over budget" : ""};
}

UsageRow ModelsRow(const review::Usage& usage) {
  std::vector<std::string> names;
  std::vector<std::string> others;
  for (const auto& [name, unplanned] : usage.models) {
    names.push_back(name.empty() ? "an unnamed model" : name);
    if (unplanned) others.push_back(name);
  }
  if (usage.more_models > 0) names.push_back(fmt::format("and {} more", usage.more_models));
  std::string text = fmt::format("{}{}, to {}", usage.model_calls_known ? "" : "at least ",
                                 Count(usage.model_calls, "call"), Join(names, ", "));
  if (others.empty()) return {"models", text, ""};
  text += fmt::format("; the plan names {}, not {}", usage.planned_model, Join(others, " or "));
  return {"models", text, "another model"};
}

}  // namespace

std::vector<UsageRow> RowsOf(const review::Usage& usage) {
  std::vector<UsageRow> rows;
  if (usage.token_budget || usage.tokens > 0) rows.push_back(TokensRow(usage));
  if (usage.time_budget) rows.push_back(TimeRow(usage));
  if (usage.model_calls > 0) rows.push_back(ModelsRow(usage));
  for (const review::Statement& what : usage.blocked) rows.push_back({"blocked", Words(what), ""});
  for (const review::Statement& what : usage.endings) rows.push_back({"stopped", Words(what), ""});
  return rows;
}

std::string Percentage(const review::Measure& share) {
  // So that 0.29, which a double holds as a little less, is 29%.
  constexpr double kSlack = 1e-9;
  const double percent = share.value * 100;
  return fmt::format("{:.0f}%", share.at_least ? std::floor(percent + kSlack) : percent);
}

}  // namespace evpack::reports
