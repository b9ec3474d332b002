// P3 run planned and finished: "A vouched plan, the start, the end and the teardown exist, each
// before the next. Nothing shows the sandbox alive outside that span."
#include "verifier/claims/obligations.h"

namespace evpack::verifier {
namespace {

// "There is one `plan`, and one firm `start` and `end`."
template <typename Body>
std::optional<Moment> RequireOne(const std::vector<Signed<Body>>& records, const char* name,
                                 Check& check) {
  if (records.size() > 1) {
    check.Doubt({Code::kLifecycleRepeated, {name}, {records[0].at, records[1].at}});
  } else if (records.empty() || !records[0].vouched) {
    check.Doubt(Lacking(Draft{Code::kLifecycleMissing, {name}}.Because(name), records));
  } else {
    check.Rests(records[0].at);
    return records[0].at;
  }
  return std::nullopt;
}

void CheckActs(const Run& run, const View& view, Check& check) {
  const std::string& source = view.observer.source.name();
  for (const Moment& act : view.activity.AllActs()) {
    if (run.teardown && run.Places(*run.teardown, act))
      check.Doubt({Code::kActAfterTeardown, {source}, {*run.teardown, act}});
  }
  for (const Moment& act : view.activity.acts.Edges()) {
    if (run.start && run.Places(act, *run.start))
      check.Doubt({Code::kActBeforeStart, {source}, {act, *run.start}});
  }
}

template <typename Body>
void CheckSurvivors(const Run& run, Check& check) {
  for (const auto& record : run.All<Body>()) {
    if (record->survivors() > 0 && run.finish && !run.Before(record.at, *run.finish))
      check.Doubt({Code::kSurvivorsAfterFinish, {}, {*run.finish, record.at}});
  }
}

}  // namespace

Obligation RunFinished(const Run& run) {
  Check check("P3");
  const std::pair<const char*, std::optional<Moment>> steps[] = {
      {"plan", RequireOne(run.All<v1::Plan>(), "plan", check)},
      {"start", RequireOne(run.Firm<v1::Start>(), "start", check)},
      {"end", RequireOne(run.Firm<v1::End>(), "end", check)},
      {"teardown", run.teardown}};
  for (size_t i = 1; i < std::size(steps); ++i) {
    const auto& [first_name, first] = steps[i - 1];
    const auto& [second_name, second] = steps[i];
    if (first && second && !run.Before(*first, *second))
      check.Doubt({Code::kLifecycleOutOfOrder, {first_name, second_name}, {*first, *second}});
  }
  if (run.teardown) {
    check.Rests(*run.teardown);
  } else {
    check.Doubt(
        Lacking(Draft{Code::kEndOfProcessesUnseen}.Because(run.start ? "teardown" : "start"),
                run.All<v1::Teardown>()));
  }
  for (const View& view : run.views()) CheckActs(run, view, check);
  CheckSurvivors<v1::StopConfirmation>(run, check);
  CheckSurvivors<v1::Teardown>(run, check);
  return check.Finish();
}

}  // namespace evpack::verifier
