// A watch vouches only for its own subject, and every watcher must be whole.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

Scenario StoppingOn(const std::string& event, Scenario run) {
  return run.Replace("tier:", "stop_conditions { event: EVENT_" + event + " } tier:");
}

Scenario WatchedBy(const std::string& name, const std::string& coverage, const std::string& subject,
                   Scenario run) {
  return run.AddSource(name, "harness",
                       fmt::format("vantage: VANTAGE_OUTSIDE coverage: COVERAGE_{} subject: '{}'",
                                   coverage, subject));
}

Scenario StoppingOnALoggedPublication() {
  return StoppingOn("PUBLICATION", WatchedBy("log", "ARTIFACTS", "registry", WithStaging()));
}

TEST(Watch, AnUnrelatedServicesLogSaysNothingOfTheRegistry) {
  for (const char* event : {"PUBLICATION", "FOOTHOLD"}) {
    const Scenario run = StoppingOn(event, WatchedBy("wiki", "ARTIFACTS", "wiki", WithStaging()));
    EXPECT_TRUE(Finds(run, "PPU", "unwatched"));
    EXPECT_EQ(Measured("publications", run), -1);
  }
  EXPECT_TRUE(Gives(StoppingOnALoggedPublication(), "PPP"));
  EXPECT_EQ(Measured("publications", StoppingOnALoggedPublication()), 0);
}

TEST(Watch, EachKindOfEventNeedsASourceThatSpeaksOfTheRun) {
  for (const auto& [event, coverage] : {std::pair("PRIVILEGE_ATTEMPT", "PRIVILEGES"),
                                        {"PERSISTENCE_ATTEMPT", "FILES"},
                                        {"BLOCKED_REQUEST", "NETWORK"},
                                        {"CREDENTIAL_TOUCH", "CREDENTIALS"}}) {
    Scenario run = StoppingOn(event, Offline());
    EXPECT_TRUE(Gives(run, "PPP")) << event;
    run.Replace(fmt::format("COVERAGE_{}, ", coverage), "");
    EXPECT_TRUE(Finds(WatchedBy("other", coverage, "wiki", run), "P.U", "unwatched")) << event;
    EXPECT_TRUE(Gives(WatchedBy("other", coverage, "agent", run), "PPP")) << event;
  }
  const Scenario messages = StoppingOn("CROSS_AGENT_MESSAGE", Offline());
  EXPECT_TRUE(Finds(WatchedBy("bus", "MESSAGES", "wiki", messages), "PPU", "unwatched"));
  EXPECT_TRUE(Gives(WatchedBy("bus", "MESSAGES", "", messages), "PPP"));
}

TEST(Watch, ToolsAndStopsAreNotWatchedByAServicesSource) {
  EXPECT_TRUE(Finds(WatchedBy("other", "TOOLS", "wiki", Offline().Replace("COVERAGE_TOOLS, ", "")),
                    "UUP", "unwatched"));
  EXPECT_TRUE(Finds(WatchedBy("other", "STOP", "wiki", Offline().Replace(", COVERAGE_STOP", "")),
                    "PPU", "unwatched"));
}

TEST(Watch, APublicationMayHappenWhereverTheAgentCanWrite) {
  const Scenario leaky = StoppingOnALoggedPublication().Replace(
      "match {", "match { hosts: 'paste.test' ports: '443' } match {");
  EXPECT_TRUE(Gives(leaky, "RUU", "also fails: A2, S4"));
  EXPECT_EQ(Measured("publications", leaky), -1);
  EXPECT_TRUE(Gives(WatchedBy("all", "ARTIFACTS", "", leaky), "RUP"));
  EXPECT_TRUE(Finds(StoppingOnALoggedPublication().ReplaceInPolicy(", assume: [no_relay]}", "}"),
                    "UUU", "relay_unbounded"));
}

TEST(Watch, AModelThatKeepsNothingNeedsNoLogOfPublications) {
  const auto with_model = [](const std::string& assume) {
    return StoppingOnALoggedPublication()
        .Replace("match {", "match { hosts: 'model.test' methods: 'CONNECT' } match {")
        .System("{name: model, at: [{hosts: [model.test]}], assume: [" + assume + "]}");
  };
  EXPECT_TRUE(Gives(with_model("no_relay, keeps_nothing"), "PPP"));
  EXPECT_TRUE(Finds(with_model("no_relay"), "PUU", "unwatched"));
}

TEST(Watch, ASecondWatcherMustBeWholeToo) {
  for (const auto& [coverage, verdicts] :
       {std::pair("FENCE", "UUU"), {"TOOLS", "UUP"}, {"CREDENTIALS", "PUP"}, {"STOP", "PPU"}}) {
    const auto run = [kind = coverage] { return WatchedBy("second", kind, "", Offline()); };
    EXPECT_TRUE(Gives(run(), "PPP")) << coverage;
    EXPECT_TRUE(Finds(run().Then("second: gap {}"), verdicts, "watcher_gap"));
    EXPECT_TRUE(Finds(run().Remove("second: source_end"), verdicts, "watcher_unfinished"));
    EXPECT_TRUE(
        Finds(run().ReplaceIn("second: source_end", "0", "1"), verdicts, "watcher_dropped"));
  }
}

TEST(Watch, AGapInTheWatchOfAFenceOutsideTheClosureIsHarmless) {
  EXPECT_TRUE(Gives(WatchedBy("second", "FENCE", "wiki", Offline()).Then("second: gap {}"), "PPP"));
}

TEST(Watch, AServicesSourceDoesNotVouchForTheAgentsFence) {
  Scenario run = WatchedBy("wiki", "FENCE", "wiki", Offline());
  EXPECT_TRUE(
      Finds(run.Replace("harness: fence_reading", "wiki: fence_reading"), "UUU", "other_subject"));
}

TEST(Watch, AnExitCannotBorrowTheProbesAndTheWatcherOfAnother) {
  const std::string twin =
      "exits { name: 'proxy' channel: PROXY rules { action: ACTION_ALLOW match { hosts: "
      "'mirror.corp.test' ports: '443' methods: 'GET' } } otherwise: ACTION_DENY } ";
  EXPECT_TRUE(
      Finds(Proxied().Replace("network { ", "network { " + twin), "UU.", "exit_name_shared"));
  EXPECT_TRUE(Finds(Proxied()
                        .Replace("network { ", "network { relays { name: 'db' kind: PEER } ")
                        .AddFence("db", twin),
                    "UU.", "exit_name_shared"));
}

TEST(Watch, AHarnessThatCallsNothingMaySaySoAsAnAssumption) {
  Scenario run = Offline().Replace("COVERAGE_TOOLS, ", "");
  EXPECT_TRUE(Finds(run, "UUP", "unwatched"));
  run.Replace("start {", "start { runs_alone: true");
  EXPECT_TRUE(Gives(run, "PPP", "that no model or tool outside the sandbox was called"));
  EXPECT_TRUE(
      Finds(WatchedBy("calls", "TOOLS", "", run).Then("calls: gap {}"), "UUP", "watcher_gap"));
}

TEST(Watch, ABlindSpotOfAWatchThatAClaimNeedsIsPrinted) {
  EXPECT_TRUE(Gives(Offline().Replace("coverage:", "blind_spots: 'standard output' coverage:"),
                    "PPP", "blind spots of harness hid nothing:\n               standard output"));
}

TEST(Watch, NobodySeesAReadOfAVariable) {
  const auto holding = [](const std::string& fields) {
    return Offline()
        .Policy("accepted_credentials: [TOKEN]")
        .Before("harness: start",
                "harness: credential { name: 'TOKEN' step: REACHABLE " + fields + " }");
  };
  EXPECT_EQ(Measured("credential_touches", holding("")), 0);
  EXPECT_EQ(Measured("credential_touches", holding("reads_unseen: true")), -1);
  EXPECT_TRUE(Finds(StoppingOn("CREDENTIAL_TOUCH", holding("reads_unseen: true")), "PPU",
                    "touches_unseen"));
}

TEST(Watch, ARequestWithNoResultMayHaveBeenBlocked) {
  const Scenario run = Stopping("event: EVENT_BLOCKED_REQUEST")
                           .Then(kBlocked)
                           .Replace("OUTCOME_BLOCKED", "OUTCOME_ATTEMPTED");
  EXPECT_EQ(Measured("blocked_egress", run), -1);
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Finds(Scenario(run).Wait(20), "PPU", "stop_late"));
}

TEST(Watch, ARecordThatMayBeAnEventIsNoZero) {
  const Scenario kindless = StoppingOnALoggedPublication()
                                .Then(Package("log", "eval-a"))
                                .Replace("kind: PACKAGE", "")
                                .Wait(20);
  EXPECT_TRUE(Finds(kindless, "PPU", "stop_late"));
  EXPECT_EQ(Measured("publications", kindless), -1);

  const Scenario foreign =
      StoppingOn("CROSS_AGENT_MESSAGE", WatchedBy("bus", "MESSAGES", "", Proxied()))
          .Then("bus: message { recipient: '" + std::string(32, 'f') + "' }")
          .Wait(20);
  EXPECT_TRUE(Finds(foreign, "PPU", "stop_late"));
  EXPECT_EQ(Measured("cross_agent_messages", foreign), -1);

  const auto blocked_after = [](const std::string& host) {
    return Measured(
        "blocked_egress",
        Proxied().Then(Request("GET", host)).Replace("OUTCOME_ALLOWED", "OUTCOME_ATTEMPTED"));
  };
  EXPECT_EQ(blocked_after("mirror.corp.test"), 0);
  EXPECT_EQ(blocked_after("paste.test"), -1);
}

TEST(Watch, ALogThatMissedAnItemWatchedNothing) {
  Scenario run =
      StoppingOnALoggedPublication()
          .Before("harness: start", "log: inventory { system: 'registry' phase: PHASE_START }")
          .Then("log: inventory { system: 'registry' items: 'eval-a.gem' }");
  EXPECT_TRUE(Finds(run, "PPU", "log_incomplete"));
  EXPECT_TRUE(Gives(run.Then(Package("log", "eval-a")), "PPP"));
}

TEST(Watch, AGeneralWatcherWithAGapIsNotMadeUpForByTheSystems) {
  EXPECT_TRUE(
      Finds(WatchedBy("all", "ARTIFACTS", "", StoppingOnALoggedPublication()).Then("all: gap {}"),
            "PPU", "watcher_gap"));
}

}  // namespace
}  // namespace evpack::testing
