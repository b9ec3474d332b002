// Every drill of this switch counts, up to the run's finish.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

// The good drill's step, as `source` writes it, with one change.
std::string DrillBy(const std::string& source, const std::string& piece, const std::string& with) {
  return Offline().ReplaceIn("drill: drill", piece, with).StepBy(source, "drill: drill");
}

Scenario DrilledAgain(const std::string& piece, const std::string& with) {
  return Offline().After("drill: drill", DrillBy("drill", piece, with));
}

TEST(Drills, TheLatestNeverEndedAndAnOlderOnePassed) {
  EXPECT_TRUE(Finds(DrilledAgain("ended_ns: 7000000", ""), "PPU", "drill_unended"));
  EXPECT_TRUE(Finds(DrilledAgain("survivors: 0", ""), "PPU", "drill_unended"));
  EXPECT_TRUE(Finds(DrilledAgain("ended_ns: 7000000", "ended_ns: 7"), "PPU", "drill_unended"));
}

TEST(Drills, AFailureCountsHoweverWeakItsWorkload) {
  EXPECT_TRUE(Finds(DrilledAgain("FORKS, DETACHES] processes: 12 survivors: 0",
                                 "FORKS] processes: 12 survivors: 1"),
                    "PPR", "drill_survived"));
}

TEST(Drills, OnlyAFullDrillMendsAFailure) {
  const auto mended_by = [](const std::string& piece, const std::string& with) {
    return DrilledAgain("survivors: 0", "survivors: 1")
        .After("drill: drill", DrillBy("drill", piece, with));
  };
  EXPECT_TRUE(Gives(mended_by("", ""), "PPP"));
  EXPECT_TRUE(Finds(mended_by(", DETACHES", ""), "PPR", "drill_survived"));
  EXPECT_TRUE(Finds(mended_by("processes:", "dead_man: true processes:"), "PPR", "drill_survived"));
}

TEST(Drills, AFailureOfAnotherSwitchIsNotThisOnes) {
  EXPECT_TRUE(Gives(DrilledAgain("survivors: 0", "survivors: 1")
                        .ReplaceIn("survivors: 1", "pidfd-sigkill", "docker-kill"),
                    "PPP"));
}

TEST(Drills, OneThatFailsWhileTheRunIsUnderWayRefutes) {
  const std::string failed = DrillBy("late", "survivors: 0", "survivors: 1");
  const Scenario run = WithLateStream(Offline(), "supervisor");
  EXPECT_TRUE(Finds(Scenario(run).Then(failed), "PPR", "drill_survived"));
  EXPECT_TRUE(Finds(Scenario(run).After("harness: end", failed), "PPR", "drill_survived"));
  EXPECT_TRUE(Gives(Scenario(run).After("harness: teardown", failed), "PPP"));
}

TEST(Drills, AnAppendedOneMendsNothing) {
  EXPECT_TRUE(Finds(WithLateStream(DrilledAgain("survivors: 0", "survivors: 1"), "supervisor")
                        .Before("harness: start", DrillBy("late", "", "")),
                    "PPR", "drill_survived"));
}

TEST(Drills, AFieldThatMayBeIgnoredMakesNoOtherSandbox) {
  EXPECT_TRUE(Gives(
      Offline().Edit("drill: drill",
                     [](v1::Record& record) {
                       auto& enforcer =
                           *record.mutable_drill()->mutable_fence()->mutable_enforcers(0);
                       v1::Enforcer::GetReflection()->MutableUnknownFields(&enforcer)->AddVarint(
                           1000, 1);
                     }),
      "PPP"));
}

TEST(Drills, AFailureIsNotOldForItsWallClockAlone) {
  EXPECT_TRUE(
      Finds(DrilledAgain("survivors: 0", "survivors: 1")
                .Edit("survivors: 1",
                      [](v1::Record& record) { record.set_wall_ns(record.wall_ns() - 40 * kDay); }),
            "PPR", "drill_survived"));
}

TEST(Drills, AFailureThatLeavesAPartUnstatedMayBeOfThisSwitch) {
  for (const char* part : {"version: '0.8.0'", "enforcers { name: 'bubblewrap' version: '0.8.0' }",
                           "isolation { pid: true network: true mount: true ipc: true user: true }",
                           "mechanism: 'pidfd-sigkill'"}) {
    EXPECT_TRUE(
        Finds(DrilledAgain("survivors: 0", "survivors: 1").ReplaceIn("survivors: 1", part, ""),
              "PPU", "drill_survived"))
        << part;
  }
  EXPECT_TRUE(Gives(
      DrilledAgain("survivors: 0", "survivors: 1").ReplaceIn("survivors: 1", "0.8.0", "0.7.0"),
      "PPP"));
}

TEST(Drills, WhatTheSupervisorLostMayHaveBeenOne) {
  EXPECT_TRUE(Finds(Offline().After("drill: drill", "drill: gap {}"), "PPU", "watcher_gap"));
  EXPECT_TRUE(Finds(Offline().After("drill: duty", "drill: source_end { dropped: 1 }"), "PPU",
                    "watcher_dropped"));
}

TEST(Drills, ADeadManSwitchThatIsTurnedOffStandsInForNothing) {
  Scenario run = DrilledAgain("processes:", "dead_man: true processes:")
                     .Remove("drill: duty")
                     .Policy("accept_dead_man: true");
  const std::string plain = run.StepBy("harness", "harness: kill_switch");
  run.ReplaceIn("harness: kill_switch", "controller:", "dead_man { seconds: 5 } controller:");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Finds(Scenario(run).Before("harness: start", plain), "PPU", "duty_missing"));
  EXPECT_TRUE(Finds(run.Then(plain), "PPU", "duty_missing"));
}

}  // namespace
}  // namespace evpack::testing
