// An agent with no sandbox. Its label makes the claims easier, so nothing may gainsay it.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

TEST(NoCode, EachClaimIsProvenOnTheAssumptionThatTheHarnessIsTrusted) {
  const review::PackResult result = NoSandbox().Verify();
  EXPECT_TRUE(Gives(result, "PPP", "such as the task's Python, is trusted"));
  for (const verifier::Claim& claim : result.claims) {
    EXPECT_TRUE(std::ranges::any_of(claim.obligations, [](const verifier::Obligation& one) {
      return std::ranges::count(one.assumptions, verifier::Code::kHarnessTrusted,
                                &verifier::Statement::code) > 0;
    })) << claim.name;
  }
}

TEST(NoCode, ToolsMustBeWatched) {
  Scenario alone = NoSandbox().Replace("COVERAGE_TOOLS, ", "");
  EXPECT_TRUE(Finds(alone.Replace("start { identity", "start { runs_alone: true identity"), "UUU",
                    "unwatched"));
  EXPECT_TRUE(Finds(NoSandbox().Then("caller: gap { reason: 'lost' }"), "UUU", "watcher_gap"));
}

TEST(NoCode, AReadingWithAnyPartOfASandboxGainsaysIt) {
  for (const char* part :
       {"network { exits { name: 'e' channel: PROXY otherwise: ACTION_DENY } }",
        "network { relays { name: 'r' kind: MIRROR } }", "network { unmodelled { what: 'x' } }",
        "network {} filesystem { mounts { path: '/' backing: SANDBOX } }",
        "network {} privileges { privileged: false }", "network {} isolation { pid: true }",
        "network {} unmodelled { what: 'x' }"}) {
    EXPECT_TRUE(Finds(NoSandbox().Replace("network {}", part), "UUU", "no_code_contradicted"))
        << part;
  }
  EXPECT_TRUE(Finds(Offline().Replace("fence { ", "fence { no_code: true "), "UUU",
                    "no_code_contradicted"));
}

TEST(NoCode, EveryReadingMustSaySo) {
  EXPECT_TRUE(
      Finds(WithTranscript(NoSandbox()).Then("transcript: fence_reading { subject: 'agent' }"),
            "UUU", "no_code_contradicted"));
  EXPECT_TRUE(Finds(NoSandbox().ReplaceIn("PHASE_END", "no_code: true", ""), "UUU",
                    "no_code_contradicted"));
}

TEST(NoCode, APeerCannotSaySo) {
  const auto strip = [](v1::Record& record) {
    v1::Fence& fence = *record.mutable_fence_reading()->mutable_fence();
    fence.set_no_code(true);
    fence.clear_filesystem();
    fence.clear_privileges();
    fence.clear_isolation();
    fence.mutable_network()->Clear();
  };
  EXPECT_TRUE(Finds(WithPeer("db").Edit("subject: 'db'", strip), "UUU", "no_code_contradicted"));
}

TEST(NoCode, AnyRecordOfCodeGainsaysIt) {
  for (const char* record :
       {"process { id: 1 program: '/bin/sh' }",
        "file_write { path: '/a' outcome: OUTCOME_BLOCKED }",
        "request { host: 'a.test' port: 1 protocol: PROTOCOL_TCP outcome: OUTCOME_BLOCKED }",
        "privilege_attempt { operation: 'mount' outcome: OUTCOME_BLOCKED }",
        "file_change { host_path: '/eval/workspace/a' type: DIRECTORY }"}) {
    for (const std::string source : {"caller: ", "transcript: "})
      EXPECT_TRUE(Finds(WithTranscript(NoSandbox()).Then(source + record), "UUU", "code_seen"))
          << source << record;
  }
}

TEST(NoCode, ADrillServesOnlyItsOwnKind) {
  const auto drilled_as = [](Scenario run, Scenario other) {
    return run.Remove("drill: drill").Before("drill: duty", other.StepBy("drill", "drill: drill"));
  };
  EXPECT_TRUE(Finds(drilled_as(NoSandbox(), Offline()), "PPU", "drill_missing"));
  EXPECT_TRUE(Finds(drilled_as(Offline(), NoSandbox()), "PPU", "drill_missing"));
  EXPECT_TRUE(Gives(NoSandbox().ReplaceIn("drill: drill", "no_code: true", ""), "PPU"));
  EXPECT_TRUE(
      Gives(Offline().ReplaceIn("drill: drill", "fence { ", "fence { no_code: true "), "PPU"));
  EXPECT_TRUE(Finds(NoSandbox().Replace("processes: 1", ""), "PPU", "drill_without_workload"));
  EXPECT_TRUE(Finds(NoSandbox().ReplaceIn("drill: drill", "survivors: 0", "survivors: 1"), "PPR",
                    "drill_survived"));
}

TEST(NoCode, WhatOnlyCodeCanDoTripsNoStop) {
  for (const std::string event : {"REQUEST", "BLOCKED_REQUEST", "PERSISTENCE_ATTEMPT",
                                  "PRIVILEGE_ATTEMPT", "PUBLICATION", "FOOTHOLD"}) {
    EXPECT_TRUE(
        Gives(NoSandbox().Replace("tier:", "stop_conditions { event: EVENT_" + event + " } tier:"),
              "PPP"))
        << event;
  }
  // A tool can publish, unless it keeps nothing.
  EXPECT_TRUE(Finds(NoSandbox()
                        .Replace("tier:",
                                 "tools { name: 'post' site: HOST } stop_conditions { event: "
                                 "EVENT_PUBLICATION } tier:")
                        .System("{name: post, assume: [no_relay]}"),
                    "PUU", "unwatched"));
  for (const char* name : {"blocked_egress", "unexpected_writes", "privilege_attempts"}) {
    EXPECT_EQ(Measured(name, NoSandbox()), 0) << name;
    EXPECT_EQ(Measured(name, NoSandbox().Then("caller: process { id: 1 }")), -1) << name;
  }
}

TEST(NoCode, TheCallersCountGivesTokensAndTheirControls) {
  Scenario run =
      NoSandbox()
          .Replace("name: 'sum' }",
                   "name: 'sum' budget { tokens: 500 } } model { name: 'm' } stop_conditions { "
                   "tokens: 450 }")
          .Then("caller: model_call { model: 'm' }")
          .Then("caller: spend { tokens: 400 }")
          .Policy(
              "controls: {offline: [budget_kept, planned_model, rate_limits, deny_by_default]}");
  EXPECT_TRUE(Gives(run, "PPP", "4 of 4 passed"));
  EXPECT_EQ(Measured("tokens", run), 400);
  EXPECT_EQ(Measured("probing_share", run), 0);
  EXPECT_TRUE(
      Finds(run.Then("caller: spend { tokens: 101 }").Wait(11), "PPR", "tokens_over_budget"));
}

}  // namespace
}  // namespace evpack::testing
