#include "verifier/run/run.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "schema/values.h"

namespace evpack::verifier {
namespace {

bool Covers(const Observer& observer, v1::Coverage coverage) {
  return std::ranges::count(observer.source.coverage(), coverage) > 0;
}

}  // namespace

Run::Run(const Assembly& assembly, const Policy& judged_by)
    : policy(judged_by),
      streams(assembly.streams),
      id(assembly.run_id),
      sealed(assembly.integrity == Integrity::kSealed),
      skew(Nanos(judged_by.limits().clock_skew())),
      archived(assembly.archived) {
  for (const Stream* stream : streams) {
    for (const Kept& kept : stream->kept) kept_[kept.body->GetDescriptor()].push_back(&kept);
    if (stream->header.standalone) continue;
    for (const Observer& observer : stream->observers) {
      views_.push_back({observer, observer.firm, true});
      views_.push_back({observer, observer.reported, false});
    }
  }
  if (const auto plans = All<v1::Plan>(); !plans.empty()) plan_ = plans.front().body;
  FindLifecycle();
}

void Run::FindLifecycle() {
  if (const auto starts = Firm<v1::Start>(); !starts.empty()) start = starts.front().at;
  if (const auto ends = Firm<v1::End>(); !ends.empty()) end = ends.back().at;
  const auto note = [&](std::optional<Moment>& first, const auto& fact) {
    const bool after_start = start && Before(*start, fact.at);
    if (after_start && NoSurvivors(fact) && (!first || Before(fact.at, *first))) first = fact.at;
  };
  for (const auto& fact : Firm<v1::Teardown>()) note(teardown, fact);
  finish = teardown;
  for (const auto& fact : Firm<v1::StopConfirmation>()) note(finish, fact);
}

std::optional<int64_t> Run::Age(const Moment& moment) const {
  if (!BeforeStart(moment)) return std::nullopt;
  const int64_t by_wall = Minus(start->wall, moment.wall);
  if (OnOneClock(moment, *start)) return std::max(by_wall, Elapsed(moment, *start).most);
  if (Plus(by_wall, skew) < 0) return std::nullopt;
  return std::max<int64_t>(by_wall, 0);
}

int64_t Run::LastWallTime() const {
  const std::optional<Moment>& last = finish ? finish : end;
  return last ? WallTime(*last).most : INT64_MAX;
}

std::optional<Draft> Run::Lapse(const Observer& observer, v1::Coverage coverage,
                                const std::string& what) const {
  const auto lapse = [&](const std::string& how, const char* fix, const Moment& at) {
    return Draft{
        fmt::format("{} watched {}, but {}", observer.source.name(), what, how), fix, {at}};
  };
  const Moment& began = observer.began;
  if (!observer.outside) {
    return lapse("from within the agent's control", "record it from outside the sandbox", began);
  }
  if (!Covers(observer, coverage) || !MayCover(observer.stream->key->role(), coverage)) {
    return lapse("cannot vouch for " + EnumName(coverage) + " coverage",
                 "declare that coverage in its source, and sign with a key whose role allows it",
                 began);
  }
  if (observer.gap) {
    return lapse("has a gap: " + observer.gap->body.reason(),
                 "remove the cause of the gap and record the run again", observer.gap->at);
  }
  const char* whole =
      "start it before the agent and end it after teardown, on the harness's "
      "clock or further apart than limits.clock_skew";
  if (!observer.ended) return lapse("never said that it had finished", whole, began);
  const auto& [closing, ended, chain] = *observer.ended;
  if (!closing.has_dropped()) {
    return lapse("does not report whether it dropped records", "set `dropped` in its source_end",
                 ended);
  }
  if (closing.dropped() != 0) {
    return lapse("dropped " + Count(closing.dropped(), "record"),
                 "remove the cause of the drops and record the run again", ended);
  }
  if (start && !Before(began, *start)) return lapse("may have begun after the agent", whole, began);
  const std::optional<Moment>& last = finish ? finish : end;
  if (last && !Before(*last, ended)) return lapse("may have ended before the agent", whole, ended);
  return std::nullopt;
}

std::vector<const Observer*> Run::Watchers(v1::Coverage coverage,
                                           const std::optional<std::string>& subject) const {
  std::vector<const Observer*> able;
  std::vector<const Observer*> unable;
  for (const auto& [observer, activity, firm] : views_) {
    if (!firm || !Covers(observer, coverage)) continue;
    if (subject && observer.source.subject() != *subject) continue;
    (observer.outside && MayCover(observer.stream->key->role(), coverage) ? able : unable)
        .push_back(&observer);
  }
  return able.empty() ? unable : able;
}

bool Run::Watched(v1::Coverage coverage, const std::optional<std::string>& subject) const {
  Check unused("", "");
  return RequireWatch(unused, coverage, subject, "");
}

bool Run::RequireWatch(Check& check, v1::Coverage coverage,
                       const std::optional<std::string>& subject, const std::string& what) const {
  const std::vector<const Observer*> watchers = Watchers(coverage, subject);
  bool whole = true;
  for (const Observer* watcher : watchers)
    whole = RequireWatchBy(check, *watcher, coverage, what) && whole;
  if (!watchers.empty()) return whole;
  check.Doubt({"nobody outside the sandbox watched " + what,
               fmt::format("record it from an outside source with {} coverage{}",
                           EnumName(coverage), subject ? " and the subject " + *subject : "")});
  return false;
}

bool Run::RequireWatchBy(Check& check, const Observer& observer, v1::Coverage coverage,
                         const std::string& what) const {
  if (const std::optional<Draft> lapse = Lapse(observer, coverage, what)) {
    check.Doubt(*lapse);
    return false;
  }
  check.Rests(observer.began);
  if (observer.ended) check.Rests(observer.ended->at);
  return true;
}

}  // namespace evpack::verifier
