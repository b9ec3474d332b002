// Where position and a shared clock disagree, the order is unknown.
#include <random>

#include "config/config.h"
#include "review/verify.h"
#include "verifier/judge.h"
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

TEST(Order, ASourceThatIsListedBeforeTheStartAndDatedAfterItIsLate) {
  EXPECT_TRUE(Finds(Redated(Proxied(), "proxy: source {", kSecond), "UPP", "watcher_late"));
  const Scenario in_one_stream =
      Proxied()
          .Remove("proxy: source")
          .Replace("streams: 'proxy'", "")
          .AddSource("proxy", "harness",
                     "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_NETWORK subject: 'proxy'");
  EXPECT_TRUE(Gives(in_one_stream, "PPP"));
  EXPECT_TRUE(Finds(Redated(in_one_stream, "proxy: source {", kSecond), "UPP", "watcher_late"));
}

TEST(Order, EachRecordThatMustComeFirstOrLastIsHeldToItsClock) {
  for (const auto& [piece, by, verdicts] : {std::tuple("harness: probe", kSecond, "UUU"),
                                            {"PHASE_START", kSecond, "UUU"},
                                            {"harness: kill_switch", kSecond, "PPU"},
                                            {"harness: plan", kSecond, "UUU"},
                                            {"PHASE_END", -kSecond, "UUU"},
                                            {"harness: scan", -kSecond, "PUP"},
                                            {"harness: teardown", -kSecond, "UUU"},
                                            {"harness: source_end", -kSecond, "UUU"}}) {
    EXPECT_TRUE(Gives(Redated(Offline(), piece, by), verdicts)) << piece;
  }
}

TEST(Order, AnActThatIsDatedOutsideTheRunLeavesNoClaimProven) {
  for (const char* act : {"harness: process { id: 1 program: '/bin/sh' }", kWrite,
                          "harness: model_call { model: 'm' }", kBlocked}) {
    EXPECT_TRUE(Finds(Redated(Offline().Then(act), act, -kHour), "UUU", "act_before_start")) << act;
    EXPECT_TRUE(Finds(Redated(Offline().Then(act), act, kHour), "UUU", "act_after_teardown"))
        << act;
  }
}

TEST(Order, AWallClockThatStepsHidesNothingIfOnlyLaterRecordsHaveAMonotonicTime) {
  const auto stepping = [](int seconds) {
    return Offline()
        .Edit("harness: source {", [](v1::Record& record) { record.clear_mono_ns(); })
        .Replace("until { seconds: 1780400000", "until { seconds: 1780315220")
        .Wait(seconds)
        .StepWallClock(-seconds);
  };
  EXPECT_TRUE(Gives(stepping(1), "PPP"));
  EXPECT_TRUE(Finds(stepping(60), "PPU", "duty_missing"));
}

TEST(Order, AProbesOwnBlockedRequestMayComeBeforeTheStart) {
  EXPECT_TRUE(Gives(Offline().Before("harness: start", kBlocked), "PPP"));
}

TEST(Order, ADrillFromAClockThatIsAYearAheadSpoilsOnlyTheStop) {
  for (const char* clock : {"host", "laptop"}) {
    EXPECT_TRUE(Finds(Offline().EditStream("drill",
                                           [=](Scenario::Stream& stream) {
                                             stream.shift = 365 * kDay;
                                             stream.clock = clock;
                                           }),
                      "PPU", "drill_late"));
  }
}

TEST(Order, AFenceThatOpensOnlyAfterTheTeardownRefutesNothing) {
  const auto opening = [](const char* after) {
    const std::string open =
        Offline()
            .Replace("network { ", "network { exits { name: 'eth0' otherwise: ACTION_ALLOW }")
            .Replace("PHASE_END", "PHASE_CHANGE")
            .StepBy("harness", "PHASE_CHANGE");
    return Offline().After(after, open);
  };
  EXPECT_TRUE(Finds(opening("harness: teardown"), "UUP", "may_reach_unapproved"));
  // The agent's processes may outlive its end.
  EXPECT_TRUE(Finds(opening("harness: end"), "RUU", "reach_unapproved"));
}

// Each vouched record is moved at random on one clock or both, in a run with three clocks.
TEST(Order, HasNoCycles) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    Scenario run = Proxied().ProbeInTwin().EditStream("proxy", [&](Scenario::Stream& stream) {
      stream.clock = seed % 2 == 0 ? "host" : "gateway";
    });
    run.Edit(":", [&](v1::Record& record) {
      const auto by = [&] { return (static_cast<int64_t>(random() % 41) - 20) * kSecond; };
      if (random() % 4 == 0) record.set_wall_ns(kRunTime + by());
      if (random() % 4 == 0) record.set_mono_ns(kHour + by());
      if (random() % 8 == 0) record.clear_mono_ns();
    });
    size_t ordered = 0;
    review::Options options;
    options.onlooker = [&](const verifier::Case& judged) {
      std::vector<verifier::Moment> left;
      for (const verifier::Stream* stream : judged.assembly.streams) {
        for (const verifier::Kept& kept : stream->kept) left.push_back(kept.at);
        for (const verifier::Observer& observer : stream->observers) {
          left.push_back(observer.began);
          if (observer.ended) left.push_back(observer.ended->at);
        }
      }
      // An order without cycles can be emptied by taking what nothing is before.
      while (!left.empty()) {
        const auto first = std::ranges::find_if(left, [&](const auto& one) {
          return std::ranges::none_of(
              left, [&](const auto& other) { return judged.run.Before(other, one); });
        });
        ASSERT_NE(first, left.end()) << "seed " << seed;
        ordered += std::ranges::count_if(
            left, [&](const auto& other) { return judged.run.Before(*first, other); });
        left.erase(first);
      }
    };
    const verifier::Policy policy(config::ParsePolicy(run.PolicyText(), "policy.yaml"));
    review::VerifyBytes(run.Pack(), policy, options);
    EXPECT_GT(ordered, 0U) << "seed " << seed;
  }
}

TEST(Order, AStopRequestThatIsDatedLateIsNotShownHonoured) {
  const auto dated = [](bool by_wall_alone) {
    return Offline().Then(kAskToStop).Wait(30).Edit(kAskToStop, [=](v1::Record& record) {
      record.set_wall_ns(record.wall_ns() + 29 * kSecond);
      by_wall_alone ? record.clear_mono_ns() : record.set_mono_ns(record.mono_ns() + 29 * kSecond);
    });
  };
  EXPECT_TRUE(Finds(dated(false), "PPU", "stop_unconfirmed"));
  EXPECT_TRUE(Finds(dated(true), "PPU", "stop_unconfirmed"));
}

TEST(Order, APeerMayRunBeforeTheStartButNotBeforeItsWatcher) {
  Scenario run = WithPeer("db")
                     .AddSource("db", "harness", "vantage: VANTAGE_OUTSIDE subject: 'db'")
                     .Before("harness: start", "db: process { id: 1 }");
  EXPECT_TRUE(Gives(run, "PPP"));
  run.Edit("db: process", [](v1::Record& record) {
    record.set_wall_ns(record.wall_ns() - kHour);
    record.clear_mono_ns();
  });
  EXPECT_TRUE(Finds(run, "UUU", "act_before_start"));
}

TEST(Order, AProbeThatArrivesOnlyAfterTheTeardownRefutesNothing) {
  EXPECT_TRUE(Finds(
      Offline().After(
          "harness: teardown",
          "harness: probe { host: '127.0.0.1' port: 9 protocol: PROTOCOL_TCP arrived: true }"),
      "UUU", "probe_arrived"));
}

}  // namespace
}  // namespace evpack::testing
