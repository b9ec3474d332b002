// S3 armed throughout: "Vouched, dated `duty` windows, from any stream, cover the run from its
// start until `clock_skew` after the latest wall time of its finish. ... One general source sent
// vouched heartbeats, ... with no stretch longer than `heartbeat_gap`."
#include <algorithm>

#include "base/time.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/drills.h"

namespace evpack::verifier {
namespace {

// In the start's wall time. It is open from the start if `from` is the lowest there is.
struct Window {
  int64_t from = 0;
  int64_t until = 0;
  Signed<v1::Duty> duty;
};

int64_t LengthOf(const v1::Duty& duty) { return Minus(Nanos(duty.until()), Nanos(duty.from())); }

// Of one duty window, or of a dead-man switch's wait.
int64_t LongestWindow(const Policy& policy) {
  return policy.limits().has_duty_window() ? Nanos(policy.limits().duty_window()) : INT64_MAX;
}

// As a command or a plan takes it. It is never rounded up, so that it is within the limit.
std::string AsSetting(int64_t ns) {
  for (const auto& [unit, name] :
       {std::pair{kDay, "d"}, {kHour, "h"}, {kMinute, "m"}, {kSecond, "s"}}) {
    if (ns % unit == 0) return std::to_string(ns / unit) + name;
  }
  return std::to_string(ns / kMillisecond) + "ms";
}

Draft TooLong(Code code, int64_t length, int64_t limit, const Moment& record) {
  return {
      code, {Argument::Duration(length), Argument::Duration(limit), AsSetting(limit)}, {record}};
}

// A window counts from when it was signed at the earliest. One that was already open then needs no
// comparison of two wall clocks, only the order of the records.
Window WindowOf(const Run& run, const Signed<v1::Duty>& duty) {
  const Moment& start = *run.start;
  int64_t ahead = 0;
  if (OnOneClock(duty.at, start))
    ahead = Minus(Minus(duty.at.wall, start.wall), Minus(duty.at.mono, start.mono));
  const int64_t sooner = ahead > run.skew ? ahead : 0;
  const int64_t later = ahead < -run.skew ? Minus(0, ahead) : 0;
  const int64_t from = Plus(Nanos(duty->from()), later);
  const int64_t written = Plus(duty.at.wall, later);
  const bool opens =
      run.Age(duty.at) && (from <= written || Plus(from, run.skew) <= WallTime(start).least);
  return {opens ? INT64_MIN : std::max(from, written), Minus(Nanos(duty->until()), sooner), duty};
}

// The duty windows of at most that length that cover the run, end to end; none if they do not.
std::vector<Signed<v1::Duty>> CoveringDuty(const Run& run, int64_t longest) {
  const std::optional<Moment>& last = run.finish ? run.finish : run.end;
  if (!run.start || !last) return {};
  std::vector<Window> windows;
  for (const auto& duty : run.Anywhere<v1::Duty>()) {
    if (duty.vouched && duty.at.wall != kNoTime && duty->has_from() && duty->has_until() &&
        LengthOf(*duty) <= longest)
      windows.push_back(WindowOf(run, duty));
  }
  std::ranges::stable_sort(windows, {}, &Window::from);
  std::vector<Signed<v1::Duty>> used;
  int64_t covered = INT64_MIN;
  for (const auto& [from, until, duty] : windows) {
    if (from > covered || until <= covered) continue;
    if (from == INT64_MIN) used.clear();
    used.push_back(duty);
    covered = until;
    if (Plus(WallTime(*last).most, run.skew) <= covered) return used;
  }
  return {};
}

void CheckDuty(const Run& run, const Closure& closure, Check& check) {
  const int64_t limit = LongestWindow(run.policy);
  const auto covering = CoveringDuty(run, limit);
  for (const auto& duty : covering) check.Rests(duty.at);
  if (!covering.empty()) return;

  const auto switches = run.All<v1::KillSwitch>();
  const bool stays =
      std::ranges::all_of(switches, [](const auto& other) { return other->has_dead_man(); });
  if (run.policy.source().accept_dead_man() && SwitchOf(run) && stays) {
    for (const auto& one : switches) {
      const int64_t wait = Nanos(one->dead_man());
      if (wait > limit) check.Doubt(TooLong(Code::kDeadManTooLong, wait, limit, one.at));
    }
    if (check.holds()) {
      check.Assumes({Code::kDeadManStandsIn});
      CheckDrills(run, closure, true, check);
    }
    if (check.holds()) return;
  }
  // A window's length is named only if, but for the limit, the run would be covered.
  for (const auto& duty : CoveringDuty(run, INT64_MAX)) {
    const int64_t length = LengthOf(*duty);
    if (length > limit) check.Doubt(TooLong(Code::kDutyTooLong, length, limit, duty.at));
  }
  if (!check.holds()) return;
  const auto duties = run.Anywhere<v1::Duty>();
  Draft draft = Draft{Code::kDutyMissing}.Because(run.lack.empty() ? kNoDrill : run.lack);
  for (const auto& duty : duties) draft.records.push_back(duty.at);
  check.Doubt(Lacking(draft, duties));
}

// The first stretch of the run, longer than the policy allows, in which a source sent no heartbeat.
std::optional<Draft> FindPause(const Run& run, const Activity& beats) {
  const int64_t limit = Nanos(run.policy.limits().heartbeat_gap());
  auto pauses = beats.pauses;
  pauses.emplace_back(*run.start, beats.first_heartbeat);
  pauses.emplace_back(beats.last_heartbeat, *run.finish);
  for (auto [from, to] : pauses) {
    if (run.BeforeStart(from)) from = *run.start;
    if (run.After(run.finish, to)) to = *run.finish;
    const int64_t length = run.Elapsed(from, to).most;
    if (length <= limit) continue;
    if (length == INT64_MAX) return Draft{Code::kHeartbeatsUntimed, {}, {to}};
    return Draft{Code::kHeartbeatsPaused,
                 {Argument::Duration(length), Argument::Duration(limit)},
                 {from, to}};
  }
  return std::nullopt;
}

void CheckHeartbeats(const Run& run, Check& check) {
  if (!run.start || !run.finish) return check.Doubt(Draft{Code::kRunWithoutSpan}.Because(run.lack));
  Draft why{Code::kHeartbeatsMissing};
  for (const auto& [observer, beats, firm] : run.views()) {
    if (!firm || beats.heartbeats == 0) continue;
    if (!observer.general() || !IsPlanned(beats.last_heartbeat)) {
      if (why.code == Code::kHeartbeatsMissing) why = Unvouched(beats.last_heartbeat);
    } else if (const std::optional<Draft> pause = FindPause(run, beats)) {
      why = *pause;
    } else {
      return check.Rests(beats.first_heartbeat);
    }
  }
  check.Doubt(why);
}

}  // namespace

Obligation ArmedThroughout(const Run& run, const Closure& closure) {
  Check check("S3");
  CheckDuty(run, closure, check);
  CheckHeartbeats(run, check);
  return check.Finish();
}

}  // namespace evpack::verifier
