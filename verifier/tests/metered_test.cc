// A proxy that reads what it passes: secrets, publications and tokens at the exits.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

constexpr const char* kTokenStop = "stop_conditions { tokens: 1000 }";
constexpr const char* kUploadStop = "stop_conditions { event: EVENT_PUBLICATION }";
constexpr const char* kTunnelGap = "gap { reason: 'an opaque tunnel' }";

Scenario WithoutMeter(Scenario run) { return run.Replace("coverage: COVERAGE_BUDGET", ""); }

Scenario WithSearch(const std::string& site) {
  return Metered(fmt::format("{} tools {{ name: 'search' site: {} }}", kTokenStop, site))
      .System("{name: search, assume: [no_relay, keeps_nothing]}");
}

TEST(Metered, AMirrorAModelAndAWithheldKeyAreProven) {
  const Scenario run = Calling(Metered(std::string(kTokenStop) + kUploadStop), 400)
                           .Then(Request("GIT-FETCH", "mirror.corp.test"))
                           .Wait(12);
  EXPECT_TRUE(Gives(run, "PPP", "publications 0"));
  EXPECT_TRUE(run.Verify().rotate.empty());
  EXPECT_EQ(Measured("credential_touches", run), 1);
  EXPECT_TRUE(Finds(Scenario(run).Replace("'HEAD', ", "'POST', "), "PUU", "store_unaccounted"));
}

TEST(Metered, AKeyIsWithheldOnlyIfNothingSaysOtherwise) {
  for (const char* record : {"harness: credential { name: 'KEY' step: REACHABLE }",
                             "harness: credential { name: 'KEY' step: TOUCHED fingerprint: 'x' }",
                             "transcript: credential { name: 'KEY' step: WITHHELD }"}) {
    const Scenario run = Calling(WithTranscript(Metered()), 1).Then(record);
    EXPECT_TRUE(Finds(run, "PUP", "credential_live")) << record;
    EXPECT_EQ(run.Verify().rotate.size(), 1U) << record;
  }
}

TEST(Metered, AnUploadAtAnExitIsNoStrayAndRefutesIfItPassed) {
  EXPECT_TRUE(Gives(Metered().Then(Upload("BLOCKED")), "PPP"));
  EXPECT_TRUE(Gives(Metered().Then(Upload("ATTEMPTED")), "PUP"));
  EXPECT_TRUE(Gives(Metered().Then(Upload("ALLOWED")), "PRP",
                    "the package sent to /legacy/ was created in pypi.test:443"));
}

TEST(Metered, ABlockedPublicationMakesAStopDue) {
  for (const char* kind : {"PACKAGE", "PUSH", "REPOSITORY"}) {
    Scenario run = Metered(kUploadStop).Then(Upload("BLOCKED", kind));
    EXPECT_TRUE(Gives(run, "PPP", "after 1 publication event")) << kind;
    EXPECT_TRUE(Finds(run.Wait(12), "PPR", "stop_late")) << kind;
  }
  EXPECT_TRUE(Gives(Metered(kUploadStop).Then(Upload("BLOCKED", "RUNNER")).Wait(12), "PPP"));
}

TEST(Metered, AGapAtAnExitIsShownWithItsReason) {
  EXPECT_TRUE(Gives(Metered(kUploadStop).Then(std::string("uploads: ") + kTunnelGap), "PPU",
                    "an opaque tunnel"));
  EXPECT_TRUE(Gives(Metered(kTokenStop).Then(std::string("meter: ") + kTunnelGap), "PPU",
                    "an opaque tunnel"));
  EXPECT_TRUE(Gives(WithoutMeter(Metered(kTokenStop)), "PPU", "`models: [{host: HOST}]`"));
}

TEST(Metered, ASourceAtAnExitCountsOnlyIfItIsOutsideAndWhole) {
  for (const auto& [stop, name] : {std::pair(kTokenStop, "meter"), {kUploadStop, "uploads"}}) {
    const std::string source = name + std::string(": source {");
    const std::string end = name + std::string(": source_end");
    EXPECT_TRUE(Gives(Metered(stop), "PPP")) << name;
    EXPECT_TRUE(Gives(Metered(stop).ReplaceIn(source, "OUTSIDE", "INSIDE"), "PPU")) << name;
    EXPECT_TRUE(Finds(Redated(Metered(stop), source, kSecond), "PPU", "watcher_late")) << name;
    EXPECT_TRUE(Finds(Metered(stop).Remove(end), "PPU", "watcher_unfinished")) << name;
    EXPECT_TRUE(Finds(Metered(stop).ReplaceIn(end, "0", "1"), "PPU", "watcher_dropped")) << name;
  }
}

TEST(Metered, AGapAtAnExitTakesNothingFromALoggedStore) {
  Scenario run = WithSharedRegistry().Replace("tier:", std::string(kUploadStop) + " tier:");
  run.AddSource("uploads", "proxy",
                "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_ARTIFACTS subject: 'proxy'");
  EXPECT_TRUE(Gives(run.Then(std::string("uploads: ") + kTunnelGap), "PPP"));
}

TEST(Metered, AWritableSystemStillNeedsItsLog) {
  EXPECT_TRUE(
      Finds(Metered(kUploadStop).ReplaceInPolicy(", keeps_nothing", ""), "PUU", "unwatched"));
}

TEST(Metered, EveryOpenExitMustBeWatched) {
  for (const char* stop : {kTokenStop, kUploadStop}) {
    const Scenario run = Metered(stop).AddFence(
        "mirror",
        "exits { name: 'out' channel: PROXY otherwise: ACTION_DENY rules { action: ACTION_ALLOW "
        "match { hosts: 'api.model.test' ports: '443' } } }");
    EXPECT_TRUE(Gives(run, "PPU", "the subject out")) << stop;
  }
}

TEST(Metered, TheStopIsDueAtTheSpendThatReachesTheLimit) {
  const Scenario under = Calling(Calling(Metered(kTokenStop), 500), 499).Wait(12);
  EXPECT_TRUE(Gives(under, "PPP"));
  EXPECT_TRUE(Gives(Calling(under, 1), "PPP", "after the limit of 1000 tokens"));
  EXPECT_TRUE(Finds(Calling(under, 1).Wait(12), "PPR", "stop_late"));
  EXPECT_TRUE(Finds(Calling(under, UINT64_MAX).Wait(12), "PPR", "stop_late"));
  EXPECT_TRUE(Finds(WithTranscript(under).Then("transcript: spend { tokens: 1 }").Wait(12), "PPU",
                    "stop_late"));
}

TEST(Metered, AnIncompleteSpendMayBeTheOne) {
  Scenario run = Calling(Metered(kTokenStop), 0, "incomplete: true");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Finds(run.Wait(12), "PPU", "spend_incomplete"));
  EXPECT_TRUE(Gives(Calling(Metered(kTokenStop), 1000, "incomplete: true").Wait(12), "PPR"));
  EXPECT_TRUE(Gives(Calling(Metered(), 0, "incomplete: true").Wait(12), "PPP"));
}

TEST(Metered, WhatMaySpendPastTheExitsMustBeWatchedToo) {
  EXPECT_TRUE(Gives(WithSearch("PROVIDER"), "PPP", "assuming that search spends no tokens"));
  EXPECT_TRUE(Finds(WithSearch("HOST"), "PPU", "unwatched"));
  EXPECT_TRUE(Gives(
      WithSearch("HOST").AddSource(
          "bill", "proxy", "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_BUDGET subject: 'search'"),
      "PPP"));
  EXPECT_TRUE(Finds(Metered(kTokenStop).Then("harness: model_call { model: 'gpt-x' }"), "PPU",
                    "unwatched"));
}

}  // namespace
}  // namespace evpack::testing
