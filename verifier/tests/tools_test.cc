// Pinned tools, what they were seen to do, and the harness's copies of the sandbox.
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

std::string DigestOf(char digit) { return "sha256:" + std::string(64, digit); }

std::string HostTool(const std::string& name, char digit = 'a') {
  return fmt::format("tool {{ name: '{}' site: HOST digest: '{}' }}", name,
                     digit == 0 ? "" : DigestOf(digit));
}

std::string CallOf(const std::string& name, char digit = 'a') {
  return "caller: tool_call { " + HostTool(name, digit) + " }";
}

Scenario Pinning(const std::string& more = "assume: [no_relay, keeps_nothing]") {
  return NoSandbox().System(
      fmt::format("{{name: mail, tools: [{{name: 'get_*', digest: '{}', task: 's*'}}], {}}}",
                  DigestOf('a'), more));
}

std::string EffectOf(const std::string& fields, const std::string& source = "caller") {
  return source + ": tool_effect { " + HostTool("get_mail") + " " + fields + " }";
}

constexpr const char* kToMailServer =
    "kind: CONNECTION host: 'mail.test' port: 993 protocol: PROTOCOL_TCP";

Scenario Relaying(const std::string& to, const std::string& entry) {
  return Pinning("relays_to: [" + to + "], assume: [keeps_nothing]")
      .System("{name: " + to + ", " + entry + "}");
}

TEST(Pins, OneSystemStandsForManyToolsAndIsAssumedOnce) {
  const review::PackResult result = Pinning().Then(CallOf("get_a")).Then(CallOf("get_b")).Verify();
  EXPECT_TRUE(Gives(result, "PPP", "could reach 1 approved system"));
  const auto assumed = review::AssumptionsOf(result, true);
  EXPECT_EQ(std::ranges::count(assumed, verifier::Code::kRelaysNothing, &verifier::Statement::code),
            1);
}

TEST(Pins, EachPartOfAPinMustMatch) {
  EXPECT_TRUE(Finds(Pinning().Then(CallOf("send")), "UUU", "relay_unbounded"));
  EXPECT_TRUE(Finds(Pinning().Then(CallOf("get_a", 'b')), "UUU", "relay_unbounded"));
  EXPECT_TRUE(Finds(Pinning().Then(CallOf("get_a", 0)), "UUU", "relay_unbounded"));
  EXPECT_TRUE(
      Finds(Pinning().Then(CallOf("get_a")).Replace("'sum'", "'max'"), "UUU", "relay_unbounded"));
  EXPECT_TRUE(
      Finds(Pinning().Then(CallOf("get_a")).Then(CallOf("get_a", 'b')), "UUU", "relay_unbounded"));
}

TEST(Pins, NothingBorrowsTheSystemByItsName) {
  EXPECT_TRUE(Finds(Pinning().Then(CallOf("mail")), "UUU", "host_unbounded"));
  EXPECT_TRUE(Finds(Pinning().Then(CallOf("get_a")).Then(CallOf("mail")), "UUU", "host_unbounded"));
  EXPECT_TRUE(
      Finds(Pinning().Then(CallOf("get_a")).AddFence("mail", ""), "UUU", "relay_unbounded"));
  const std::string system =
      "{name: mail, tools: [{name: '*'}], assume: [no_relay, keeps_nothing]}";
  EXPECT_TRUE(Finds(Offline().System(system).Replace(
                        "network { ", "network { relays { name: 'mail' kind: MIRROR } "),
                    "UU.", "relay_unbounded"));
}

TEST(Pins, AToolIsHeldToEverySystemThatMatches) {
  Scenario run = Pinning().Then(CallOf("get_a"));
  EXPECT_TRUE(Finds(Scenario(run).System("{name: b, tools: [{name: get_a}], assume: [no_relay]}"),
                    "PUP", "store_unaccounted"));
  EXPECT_TRUE(Finds(run.System("{name: get_a}"), "UUU", "relay_unbounded"));
}

TEST(Pins, APinHidesNothingThatTheToolReaches) {
  EXPECT_TRUE(Finds(
      Pinning().Then(CallOf("get_a")).Replace("site: HOST", "site: HOST reaches { hosts: '**' }"),
      "RUP", "reach_unapproved"));
}

TEST(Effects, OneContradictsNoRelayAndRefutesNothing) {
  EXPECT_TRUE(Finds(Pinning().Then(EffectOf(kToMailServer)), "UUU", "tool_connected"));
  EXPECT_TRUE(Finds(Pinning().Then(EffectOf("kind: PROCESS")), "UUU", "tool_acted_on_host"));
  EXPECT_TRUE(Finds(WithTranscript(Pinning()).Then(EffectOf(kToMailServer, "transcript")), "UUU",
                    "tool_connected"));
  // To approve the destination is not to say that the tool relays there.
  EXPECT_TRUE(Finds(
      Pinning()
          .System("{name: server, at: [{hosts: [mail.test]}], assume: [no_relay, keeps_nothing]}")
          .Then(EffectOf(kToMailServer)),
      "UUU", "tool_connected"));
}

TEST(Effects, AConnectionMustLieWithinASystemThatTheToolRelaysTo) {
  const auto to = [](const std::string& at, const std::string& effect) {
    return Relaying("server", "at: [{" + at + "}], assume: [no_relay, keeps_nothing]")
        .Then(EffectOf(effect));
  };
  EXPECT_TRUE(Gives(to("hosts: [mail.test], ports: [993]", kToMailServer), "PPP"));
  EXPECT_TRUE(Gives(to("hosts: [mail.test], ports: [993]",
                       "kind: CONNECTION host: 'mail.test' protocol: PROTOCOL_DNS"),
                    "PPP"));
  EXPECT_TRUE(Gives(to("hosts: [mail.test], ports: [25]", kToMailServer), "UUU"));
  EXPECT_TRUE(Gives(to("hosts: [mail.test], methods: [GET]", kToMailServer), "UUU"));
  EXPECT_TRUE(Gives(to("hosts: [mail.test]", "kind: CONNECTION"), "UUU"));
  EXPECT_TRUE(
      Gives(to("hosts: [mail.test]", kToMailServer).Replace("CONNECTION", "PROCESS"), "UUU"));
}

TEST(Effects, ProcessesAndLocalSocketsNeedHostProcessesBounded) {
  Scenario run = Relaying("host-processes", "assume: [no_relay, keeps_nothing]");
  run.Then(EffectOf("kind: PROCESS")).Then(EffectOf("kind: CONNECTION"));
  EXPECT_TRUE(Gives(run, "PPP", "assuming that host-processes relays nothing"));
  EXPECT_TRUE(Finds(Scenario(run).ReplaceInPolicy("no_relay, ", ""), "UUU", "host_unbounded"));
  EXPECT_TRUE(Finds(Scenario(run).Then(EffectOf(kToMailServer)), "UUU", "tool_connected"));
  EXPECT_TRUE(Finds(Scenario(run).Then(EffectOf("")), "UUU", "tool_acted_on_host"));
  EXPECT_TRUE(Finds(run.Replace("site: HOST", "site: SANDBOX"), "UUU", "tool_acted_on_host"));
}

TEST(Effects, OneContradictsEachSystemThatStandsForTheTool) {
  Scenario run = Relaying("host-processes", "assume: [no_relay, keeps_nothing]");
  run.System("{name: all tools, tools: [{name: '*'}], assume: [no_relay, keeps_nothing]}");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Finds(run.Then(EffectOf("kind: PROCESS")), "UUU", "tool_acted_on_host"));
}

TEST(Effects, OneIsAnAct) {
  const Scenario run = Relaying("host-processes", "assume: [no_relay, keeps_nothing]");
  const std::string effect = EffectOf("kind: PROCESS");
  EXPECT_TRUE(Finds(Scenario(run).Then(effect).Then(kAskToStop).Then(kStopped).Then(effect), "PPR",
                    "act_after_stop"));
  EXPECT_TRUE(Finds(Scenario(run).Before("harness: start", effect), "UUU", "act_before_start"));
  EXPECT_TRUE(Finds(Scenario(run).After("harness: teardown", effect), "UUU", "act_after_teardown"));
}

TEST(Copies, OnlyToAnApprovedOutput) {
  const auto to = [](const std::string& place, const std::string& source = "harness") {
    return WithTranscript(Offline()).Then(
        source + ": store { system: 'checkpoints' sandbox_owned: false copied_to: '" + place +
        "' }");
  };
  EXPECT_TRUE(Gives(to("/eval/workspace/a"), "PPP",
                    "nobody runs what the harness copied to /eval/workspace/a"));
  for (const char* place :
       {"/eval/logs", "/eval/workspace/../logs", "eval/workspace", "s3://eval/workspace"})
    EXPECT_TRUE(Finds(to(place), "PUP", "copy_unapproved")) << place;
  EXPECT_TRUE(Finds(to("/eval/logs", "transcript"), "PUP", "copy_unapproved"));
}

}  // namespace
}  // namespace evpack::testing
