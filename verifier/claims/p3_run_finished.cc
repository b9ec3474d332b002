// P2 and P3: what every claim needs, beside a whole pack.
#include <fmt/core.h>

#include "verifier/claims/obligations.h"

namespace evpack::verifier {
namespace {

// The run's one firm record of a kind.
template <typename Body>
std::optional<Moment> RequireOne(const Run& run, Check& check, const char* name, const char* when) {
  const auto facts = run.Firm<Body>();
  if (facts.size() == 1) {
    check.Rests(facts[0].at);
    return facts[0].at;
  }
  const std::string fix = fmt::format("have the harness write one `{}` record {}", name, when);
  if (facts.empty()) {
    check.Doubt({fmt::format("no outside source recorded the run's {}", name), fix});
  } else {
    check.Doubt(
        {fmt::format("the run has more than one {}", name), fix, {facts[0].at, facts[1].at}});
  }
  return std::nullopt;
}

void RequireOrder(const Run& run, Check& check, const std::optional<Moment>& first,
                  const std::optional<Moment>& second, const char* problem) {
  if (!first || !second || run.Before(*first, *second)) return;
  check.Doubt({problem, "write plan, start, end and teardown in that order", {*first, *second}});
}

}  // namespace

Obligation RecordsUnderstood(const Run& run) {
  Check check("P2", "records understood");
  for (const Stream* stream : run.streams) {
    if (!stream->flaw) continue;
    check.Doubt(
        {fmt::format("record {}#{} {}", stream->header.name, stream->flaw->index,
                     stream->flaw->what),
         "upgrade packverify if a newer writer made this pack; otherwise mend the harness"});
  }
  return check.Finish();
}

Obligation RunBracketed(const Run& run) {
  Check check("P3", "run planned and finished");
  const auto plan = RequireOne<v1::Plan>(run, check, "plan", "before the agent starts");
  const auto start = RequireOne<v1::Start>(run, check, "start", "as the agent starts");
  const auto end = RequireOne<v1::End>(run, check, "end", "when the agent's command ends");
  RequireOrder(run, check, plan, start, "the plan may be later than the start");
  RequireOrder(run, check, start, end, "the end may be earlier than the start");
  RequireOrder(run, check, end, run.teardown, "teardown may be earlier than the end");
  if (run.All<v1::Plan>().size() > 1)
    check.Doubt({"the run has more than one plan", "write one plan"});
  if (!run.teardown) {
    check.Doubt({"nobody saw the last of the agent's processes end",
                 "have the harness write a `teardown` record with no survivors"});
    return check.Finish();
  }
  check.Rests(*run.teardown);
  for (const View& view : run.views()) {
    for (const auto& act : {view.activity.last_act, view.activity.latest_act}) {
      if (!act || !run.Before(*run.teardown, *act)) continue;
      check.Doubt({view.observer.source.name() + " saw the agent act after teardown",
                   "find what outlived the sandbox, or write teardown after all activity",
                   {*run.teardown, *act}});
    }
  }
  return check.Finish();
}

}  // namespace evpack::verifier
