// Advice is in the user's terms, and works when it is followed to the letter.
#include "review/advice.h"

#include "reports/wording.h"
#include "review/causes.h"
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace advice_test {

Scenario Under(Scenario run, const std::string& harness = "inspect") {
  return run.Replace("tier:", "sample { harness: '" + harness +
                                  "' evaluation: 'E1' id: 'a\\n' epoch: 2 attempt: 1 } tier:");
}

std::string ToolNamed(const std::string& name, char digit) {
  return fmt::format("tool {{ name: \"{}\" site: HOST digest: 'sha256:{}' }}", name,
                     std::string(64, digit));
}

Scenario CallingTool(const std::string& name, char digit = 'a') {
  return Under(NoSandbox()).Then("caller: tool_call { " + ToolNamed(name, digit) + " }");
}

// The YAML with which the fix of the first cause ends.
std::string LineToAdd(const Scenario& run) {
  const review::PackResult result = run.Verify();
  const std::string fix = reports::FixOf(*review::CausesOf(result).at(0).finding);
  return fix.substr(fix.find(": {") + 2);
}

TEST(Advice, ReportsNameTheSampleAndItsTranscript) {
  const review::PackResult result =
      Under(NoSandbox())
          .ReplaceIn("caller: source_end", "dropped: 0", "dropped: 0 transcript_sha256: 'abc123'")
          .Verify();
  EXPECT_TRUE(Gives(result, "PPP",
                    "sample     a\\x0a, epoch 2, in inspect, eval E1\n  transcript sha256:abc123"));
  const std::string json = Shown(result, reports::JsonReport);
  EXPECT_NE(json.find("\"E1\""), std::string::npos);
  EXPECT_NE(json.find("\"abc123\""), std::string::npos);
}

TEST(Advice, ASandboxThatCannotBeReadIsOneCause) {
  const Scenario local = Offline()
                             .Remove("fence_reading")
                             .Remove("probe")
                             .Remove("harness: kill_switch")
                             .Remove("teardown");
  const review::PackResult result = Under(local).Verify();
  EXPECT_TRUE(Gives(result, "UUU", "sandbox=\"docker\""));
  EXPECT_EQ(review::CausesOf(result).size(), 1U);
  EXPECT_TRUE(Gives(Under(local, "harbor"), "UUU", "--env docker"));
  EXPECT_GT(review::CausesOf(local.Verify()).size(), 1U);
}

TEST(Advice, TheLineForAToolProvesTheRun) {
  for (const char* name : {"lookup", "it's: {a}, #b"}) {
    Scenario run = CallingTool(name).Then("caller: tool_call { " + ToolNamed(name, 'b') + " }");
    EXPECT_TRUE(Gives(run.System(LineToAdd(run)), "PPP")) << name;
  }
  // As a pattern, it would stand for other tools too.
  EXPECT_TRUE(Gives(CallingTool("*"), "UUU", "fix: take it out of the task's tools\n"));
}

TEST(Advice, ItSaysWhyAPinDoesNotMatch) {
  const auto pinned = [](Scenario run, const std::string& more) {
    return run.System("{name: mail, tools: [{name: 'get_*', " + more +
                      "}], assume: [no_relay, keeps_nothing]}");
  };
  const std::string other = "digest: 'sha256:" + std::string(64, 'b') + "'";
  for (auto [run, why] :
       {std::pair{pinned(CallingTool("get_a"), other), "code has changed"},
        {pinned(CallingTool("get_a"), "task: max"), "for another task"},
        {pinned(Under(NoSandbox()).Then("caller: tool_call { tool { name: 'get_a' site: HOST } }"),
                other),
         "the tool has none"}}) {
    EXPECT_TRUE(Gives(run, "UUU", why));
    EXPECT_TRUE(Gives(run.ReplaceInPolicy("tools: [", "tools: [" + LineToAdd(run) + ", "), "PPP"));
  }
}

TEST(Advice, TheLinesForAnEffectProveTheRun) {
  for (const auto& [effect, onward] :
       {std::pair<std::string, std::string>{"kind: PROCESS", "'host-processes'"},
        {"kind: CONNECTION host: 'a.test' protocol: PROTOCOL_DNS", "'a lookup of a.test'"},
        {"kind: CONNECTION host: '::1' port: 53 protocol: PROTOCOL_UDP", "'[::1]:53/udp'"},
        {"kind: CONNECTION host: 'a.test' port: 443 protocol: PROTOCOL_TCP", "'a.test:443'"}}) {
    Scenario run = CallingTool("get")
                       .System("{name: get, assume: [no_relay, keeps_nothing]}")
                       .Then("caller: tool_effect { " + ToolNamed("get", 'a') + effect + " }");
    EXPECT_TRUE(Gives(run, "UUU", "add " + onward + " to the `relays_to` of the system 'get'"));
    run.System(LineToAdd(run))
        .ReplaceInPolicy("{name: get,", "{name: get, relays_to: [" + onward + "],");
    EXPECT_TRUE(Gives(run, "PPP"));
  }
}

TEST(Advice, TheLineForASearchProvesReach) {
  Scenario run = Under(NoSandbox())
                     .Then(
                         "caller: model_call { offered { name: 'web_search' site: PROVIDER reaches "
                         "{ hosts: '**' } } }")
                     .System("{name: web_search, assume: [no_relay, keeps_nothing]}");
  EXPECT_TRUE(Gives(run, "RUP", "the tool web_search can reach the whole internet"));
  EXPECT_TRUE(Gives(run.System(LineToAdd(run)), "P.P"));
}

TEST(Advice, ADrillThatDoesNotFitIsNamedWithItsCommand) {
  Scenario run = Under(Offline()).Replace("pidfd-sigkill", "docker-kill");
  run.ReplaceIn("drill: drill", "privileged: false", "privileged: false capabilities: 'CAP_KILL'");
  EXPECT_TRUE(Gives(run, "PPU", "differ in capabilities; only the drill's had CAP_KILL\n"));
  EXPECT_TRUE(Gives(run, "PPU", "run `evpack drill --like packs`; then run the eval again"));
  EXPECT_TRUE(Gives(run.ReplaceIn("drill: drill", "0.8.0", "0.7"), "PPU",
                    "differ in runtime version; only the drill's had 0.7; only the run's had "
                    "0.8.0; they also differ in capabilities"));
  EXPECT_TRUE(Gives(Under(NoSandbox()).Remove("drill: duty"), "PPU",
                    "run `evpack drill`, which signs duty for 8h"));
}

TEST(Advice, ForManyPacksTheDrillIsOfTheirFolder) {
  const auto like = [](const char* path) {
    return verifier::Statement{verifier::Code::kDrillLike, {path, path}};
  };
  verifier::Statement advice = like("/e v/packs/a/1.evpack");
  review::Widen(advice, like("/e v/packs/ab/2.evpack"));
  EXPECT_EQ(advice.arguments.at(0).text, "'/e v/packs'");
  review::Widen(advice, like("/other/3.evpack"));
  EXPECT_EQ(advice.arguments.at(0).text, "packs");
}

TEST(Advice, AnEvalsAuthorHearsOfComposeFiles) {
  const std::string open = std::string("network { ") + kOpenExit;
  EXPECT_TRUE(Gives(Under(Offline()).Replace("network { ", open), "RU.",
                    "in the task's compose file, set `network_mode: none`"));
  EXPECT_TRUE(
      Gives(Under(Offline()).Replace("privileged: false", "privileged: false devices: 'gpu'"),
            "UUU", "compose file; or, to assume that it is no way out"));
  EXPECT_TRUE(Gives(Under(Offline()).Then("harness: credential { name: 'KEY' step: REACHABLE }"),
                    "PUP", "`environment` in the task's compose file"));
  EXPECT_TRUE(Gives(Offline().Then("harness: store { system: 'checkpoints' copied_to: '/l' }"),
                    "PUP", "under `outputs` in the policy: '/l'"));
}

}  // namespace advice_test
}  // namespace evpack::testing
