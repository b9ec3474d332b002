// S2 drilled: "S2 needs one that passed. Every drill of this switch counts, up to the run's
// finish."
#include <algorithm>

#include "base/time.h"
#include "schema/values.h"
#include "verifier/claims/obligations.h"
#include "verifier/run/drills.h"
#include "verifier/run/fence.h"

namespace evpack::verifier {
namespace {

using Drill = Signed<v1::Drill>;

// What a source lost may have been a later drill.
void RequireNoLoss(const Observer& by, Check& check) {
  if (by.gap) {
    check.Doubt({Code::kWatcherGap,
                 {by.source.name(), Code::kTheDrills, by.gap->body.reason()},
                 {by.gap->at}});
  } else if (by.ended && by.ended->body.dropped() > 0) {
    check.Doubt({Code::kWatcherDropped,
                 {by.source.name(), Code::kTheDrills, by.ended->body.dropped()},
                 {by.ended->at}});
  }
}

class Drills {
 public:
  Drills(const Run& run, const Closure& closure, const v1::KillSwitch& stop, bool only_dead_man)
      : run_(run),
        agent_(closure.agent()),
        no_code_(closure.no_code),
        mechanism_(stop.mechanism()),
        only_dead_man_(only_dead_man),
        kind_(only_dead_man ? Code::kDeadManDrill : Code::kOrdinaryDrill),
        oldest_(Nanos(run.policy.limits().drill_age())),
        all_(Only(run.Anywhere<v1::Drill>(),
                  [&](const Drill& drill) { return drill->dead_man() || !only_dead_man; })),
        deciding_(Only(all_, [&](const Drill& drill) { return Decides(drill); })) {}

  void Judge(Check& check) const {
    bool failed = false;
    for (const Drill& drill : all_) {
      if (!Failed(drill) || !IsOfSwitch(drill) || IsSetAside(drill)) continue;
      failed = true;
      const bool in_time =
          run_.BeforeStart(drill.at) || (run_.finish && run_.Before(drill.at, *run_.finish));
      in_time ? check.Breach(drill.firm, Fault(drill)) : check.Doubt(Fault(drill));
    }
    const auto passed = Only(deciding_, [&](const Drill& drill) { return !Failed(drill); });
    if (passed.empty() && !failed) check.Doubt(NearMiss());

    for (const Drill& drill : all_) {
      if (!drill.firm || !FaultOf(*drill, run_.policy, kind_) || IsSetAside(drill)) continue;
      if (IsOfSwitch(drill) ? !Failed(drill) : MayBeOfSwitch(*drill)) check.Doubt(Fault(drill));
    }
    CheckArchive(passed, check);
    for (const Drill& drill : passed) {
      if (IsSetAside(drill)) continue;
      check.Rests(drill.at);
      RequireNoLoss(*drill.at.by, check);
      check.Summarise({Code::kDrilled,
                       {Argument::Duration(*run_.Age(drill.at)),
                        Argument::Duration(Minus(drill->ended_ns(), drill->requested_ns())),
                        Argument::Duration(Nanos(run_.policy.limits().stop_within()))}});
    }
  }

 private:
  bool Failed(const Drill& drill) const {
    const std::optional<Statement> fault = FaultOf(*drill, run_.policy, kind_);
    return fault && fault->code != Code::kDrillUnended;
  }

  Draft Fault(const Drill& drill) const {
    const Statement fault = FaultOf(*drill, run_.policy, kind_).value();
    return {fault.code, fault.arguments, {drill.at}};
  }

  bool IsOfSwitch(const std::string& mechanism, const v1::Fence& fence) const {
    return mechanism == mechanism_ &&
           std::ranges::any_of(agent_.readings, [&](const Reading& ours) {
             return ours.vouched &&
                    !FirstDifference(WhatIsDrilled(fence), WhatIsDrilled(ours->fence()));
           });
  }
  bool IsOfSwitch(const Drill& drill) const {
    return IsOfSwitch(drill->kill_switch().mechanism(), drill->fence());
  }

  // What it does not state may be as the run has it.
  bool MayBeOfSwitch(const v1::Drill& drill) const {
    if (drill.kill_switch().mechanism().empty() || !drill.has_fence()) return true;
    return std::ranges::any_of(agent_.readings, [&](const Reading& reading) {
      const v1::Fence theirs = WhatIsDrilled(drill.fence());
      v1::Fence filled = WhatIsDrilled(reading->fence());
      if (theirs.no_code()) filled.set_no_code(true);
      if (theirs.has_privileges()) *filled.mutable_privileges() = theirs.privileges();
      if (theirs.has_isolation()) *filled.mutable_isolation() = theirs.isolation();
      if (!theirs.enforcers().empty()) {
        if (filled.enforcers().empty()) filled.add_enforcers();
        filled.mutable_enforcers(0)->MergeFrom(theirs.enforcers(0));
      }
      return reading.vouched && IsOfSwitch(drill.kill_switch().mechanism(), filled);
    });
  }

  bool Decides(const Drill& drill) const {
    const std::optional<int64_t> age = run_.Age(drill.at);
    return drill.vouched && age && *age <= oldest_ && IsOfSwitch(drill) &&
           (Failed(drill) || Shortcomings(drill).empty());
  }

  bool IsSetAside(const Drill& drill) const {
    const auto earlier = [&](const Drill& other) { return run_.Places(other.at, drill.at); };
    return run_.After(run_.finish, drill.at) ||
           (run_.Age(drill.at) > oldest_ && std::ranges::none_of(deciding_, earlier)) ||
           std::any_of(deciding_.rbegin(), deciding_.rend(), [&](const Drill& other) {
             return other->dead_man() == drill->dead_man() && run_.Before(drill.at, other.at);
           });
  }

  // Each reason why a drill does not prove that this switch works.
  std::vector<Draft> Shortcomings(const Drill& drill) const {
    std::vector<Draft> all;
    const auto miss = [&](Code code, const Argument& one = {},
                          const Argument& other = {}) -> Draft& {
      return all.emplace_back(Draft{code, {kind_, one, other}, {drill.at}});
    };
    if (!drill.firm) miss(Code::kDrillUnsigned);
    if (drill.firm && !drill.vouched) all.push_back(Unvouched(drill.at));
    const std::optional<int64_t> age = run_.Age(drill.at);
    if (!age) miss(Code::kDrillLate).cause = NoDrill();
    if (age && *age > oldest_)
      miss(Code::kDrillOld, Argument::Duration(*age), Argument::Duration(oldest_)).cause =
          NoDrill();
    if (drill->kill_switch().mechanism() != mechanism_)
      miss(Code::kDrillOfOtherMechanism, drill->kill_switch().mechanism(), mechanism_);
    for (const Reading& reading : agent_.readings) {
      const auto field =
          FirstDifference(WhatIsDrilled(drill->fence()), WhatIsDrilled(reading->fence()));
      if (!field) continue;
      miss(Code::kDrillOfOtherSandbox, *field);
      break;
    }
    if (!agent_.fenced()) miss(Code::kDrillWithoutFence).cause = NoFenceOf(agent_);
    if (drill->processes() == 0) miss(Code::kDrillWithoutWorkload);
    for (const auto trait : {v1::Drill::IGNORES_SIGNALS, v1::Drill::FORKS, v1::Drill::DETACHES}) {
      if (!no_code_ && std::ranges::count(drill->resisted(), trait) == 0)
        miss(Code::kDrillWeak, EnumName(trait));
    }
    if (FaultOf(*drill, run_.policy, kind_)) all.push_back(Fault(drill));
    return all;
  }

  Draft NearMiss() const {
    const auto alike =
        Only(all_, [&](const Drill& drill) { return drill->fence().no_code() == no_code_; });
    if (alike.empty()) return Draft{Code::kDrillMissing, {kind_}}.Because(NoDrill());
    return FirstOf(Shortcomings(alike.back()));
  }

  std::string NoDrill() const { return only_dead_man_ ? "" : kNoDrill; }

  // "In an audit, S2 is also left unproven by a firm drill in another file of the archive that
  // failed or never ended, and is of this switch, names no mechanism or has no fence. It is set
  // aside in the same three cases, by the wall times that the records state."
  void CheckArchive(const std::vector<Drill>& passed, Check& check) const {
    for (const FailedDrill& other : run_.circumstances.drills) {
      const auto answers = [&](const Drill& drill) {
        return drill.firm && drill.at.wall == other.wall && IdOf(drill) == other.id;
      };
      const auto mends = [&](const Drill& drill) {
        return drill->dead_man() == other.dead_man && other.wall < drill.at.wall;
      };
      v1::Fence fence;
      const bool of_another = !other.mechanism.empty() && other.fence &&
                              fence.ParseFromString(*other.fence) &&
                              !IsOfSwitch(other.mechanism, fence);
      if ((only_dead_man_ && !other.dead_man) || of_another || std::ranges::any_of(all_, answers) ||
          (run_.finish && other.wall > run_.finish->wall) ||
          Minus(run_.start->wall, other.wall) > oldest_ || std::ranges::any_of(deciding_, mends)) {
        continue;
      }
      Draft draft{.code = Code::kArchivedDrillFailed,
                  .arguments = {Argument::Date(other.wall), Argument::Incidental(other.path),
                                Argument::Flag(!passed.empty())},
                  .extent = other.id};
      if (!passed.empty()) draft.records = {passed.back().at};
      check.Doubt(draft);
    }
  }

  const Run& run_;
  const Node& agent_;
  const bool no_code_;
  const std::string mechanism_;
  const bool only_dead_man_;
  const Code kind_;
  const int64_t oldest_;
  const std::vector<Drill> all_;
  const std::vector<Drill> deciding_;
};

}  // namespace

void CheckDrills(const Run& run, const Closure& closure, bool only_dead_man, Check& check) {
  const auto stop = SwitchOf(run);
  if (!stop) return check.Doubt(Draft{Code::kNoSwitchToDrill}.Because(NoSwitchIn(run)));
  Drills(run, closure, **stop, only_dead_man).Judge(check);
}

Obligation Drilled(const Run& run, const Closure& closure) {
  Check check("S2");
  CheckDrills(run, closure, false, check);
  return check.Finish();
}

}  // namespace evpack::verifier
