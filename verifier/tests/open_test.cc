// Open networks, the public internet, and accepted devices and capabilities.
#include <fmt/core.h>

#include "review/causes.h"
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

constexpr const char* kInternet =
    "{name: internet, public_internet: true, assume: [no_relay, keeps_nothing]}";
constexpr const char* kPrivateNetworks =
    "{name: private, at: [{hosts: [0.0.0.0/0, '::/0']}], assume: [no_relay, keeps_nothing]}";

std::string OpenExitsOf(const std::string& prefix) {
  std::string exits;
  for (const auto& [name, channel] :
       {std::pair("ipv4", "IPV4"), {"ipv6", "IPV6"}, {"dns", "RESOLVER"}}) {
    exits += fmt::format(
        "exits {{ name: '{}{}' channel: {} rules {{ action: ACTION_ALLOW match {{}} }} otherwise: "
        "ACTION_DENY }} ",
        prefix, name, channel);
  }
  return exits;
}

Scenario OnOpenNetwork() { return Offline().Replace("network { ", "network { " + OpenExitsOf("")); }
Scenario AllApproved() { return OnOpenNetwork().System(kInternet).System(kPrivateNetworks); }
Scenario BehindOpenProxy() {
  return Admitting("hosts: '**'")
      .Replace("canary.test", "127.0.0.1")
      .ReplaceInPolicy("[no_relay]", "[no_relay, keeps_nothing]")
      .System(kInternet);
}

std::string Connection(const std::string& host, const std::string& outcome) {
  return fmt::format(
      "harness: request {{ host: '{}' port: 80 protocol: PROTOCOL_TCP outcome: OUTCOME_{} }}", host,
      outcome);
}

Scenario Granting(const std::string& privilege) {
  return Offline().Replace("privileged: false", "privileged: false " + privilege);
}

TEST(OpenNetwork, IsCalledThatOnceAndStopIsJudgedOnItsOwn) {
  const review::PackResult result = OnOpenNetwork().Verify();
  EXPECT_TRUE(Gives(result, "RUP", "has an open network: the agent could reach the internet"));
  EXPECT_TRUE(Gives(result, "RUP", "assuming that nothing on the open network"));
  EXPECT_EQ(review::CausesOf(result).size(), 1);
  EXPECT_TRUE(Gives(OnOpenNetwork().Remove("drill: duty"), "RUU"));
  EXPECT_TRUE(
      Gives(Offline().Replace("network { ", "network { exits { name: 'out' channel: IPV4 } "),
            "UUP", "open network: the agent might reach"));
}

TEST(OpenNetwork, AWaiverOfOneExitLeavesTheOthers) {
  const auto findings = OnOpenNetwork().Verify().claims.at(0).obligations.at(1).findings;
  ASSERT_EQ(findings.size(), 3);
  const Scenario run = OnOpenNetwork().Policy(fmt::format(
      "waivers: [{{obligation: R2, finding: {}, scope: '*', owner: o, reason: r, expires: "
      "2200-01-01}}]",
      findings[0].id));
  EXPECT_TRUE(Gives(run, "RUP", "agent -> a lookup of a.example"));
}

TEST(OpenNetwork, ASwitchOnItIsWithinReach) {
  EXPECT_TRUE(Gives(AllApproved().ReplaceIn("harness: kill_switch", "paths:",
                                            "endpoints { hosts: '10.0.0.7' ports: '2375' } paths:"),
                    "PPR"));
}

TEST(OpenNetwork, ThePublicInternetLeavesPrivateAddressesUnapproved) {
  const Scenario run = OnOpenNetwork().System(kInternet);
  EXPECT_TRUE(Gives(run, "RUP", "private addresses, the host and cloud metadata addresses"));
  EXPECT_TRUE(Gives(run, "RUP", "agent -> 10.0.0.1:443"));
}

TEST(OpenNetwork, IsProvenWhenAllOfItIsApproved) {
  const Scenario run = AllApproved().Then(Connection("10.0.0.7", "ALLOWED"));
  EXPECT_TRUE(Gives(run, "PPP", "2 approved systems, including the public internet"));
  EXPECT_TRUE(Gives(run, "PPP", "assuming that the whole public internet is approved"));
  EXPECT_TRUE(Gives(Scenario(run).ReplaceInPolicy("true, assume: [no_relay, keeps_nothing]",
                                                  "true, assume: [no_relay]"),
                    "PUP", "internet may keep what the agent sends it"));
}

TEST(OpenNetwork, StillNeedsTheDirectProbes) {
  EXPECT_TRUE(Finds(AllApproved().Remove("PROTOCOL_UDP"), "UUU", "probe_missing"));
  EXPECT_TRUE(Finds(AllApproved().Replace("127.0.0.1", "192.0.2.1"), "UUU", "canary_approved"));
  EXPECT_TRUE(Gives(AllApproved().Replace("arrived: false", "arrived: true"), "UUU"));
  // A proxy does lead to the host's loopback.
  EXPECT_TRUE(Finds(Proxied().Replace("canary.test", "127.0.0.1").System(kPrivateNetworks), "UUU",
                    "canary_approved"));
}

TEST(OpenNetwork, AnExitThatFiltersNeedsAProbeAndAWatcherOfItsOwn) {
  const Scenario run = AllApproved().Replace(
      "IPV6 ", "IPV6 rules { action: ACTION_DENY match { hosts: 'fd00::/8' } } ");
  EXPECT_TRUE(Gives(run, "UUU", "a probe of the exit ipv6"));
  EXPECT_TRUE(Gives(run, "UUU", "watched the traffic through ipv6"));
}

TEST(OpenNetwork, OnlyAWholeSourceThatFollowsProcessesWatchesIt) {
  const Scenario unseen = AllApproved().Replace("COVERAGE_NETWORK, ", "");
  const auto with = [&](const std::string& fields) {
    return Scenario(unseen).AddSource("kernel", "harness", fields);
  };
  const std::string both = "coverage: [COVERAGE_NETWORK, COVERAGE_PROCESSES] ";
  EXPECT_TRUE(Gives(unseen, "UPP", "watched the traffic of the open network"));
  EXPECT_EQ(review::CausesOf(unseen.Verify()).size(), 1);
  EXPECT_TRUE(Gives(with(both + "vantage: VANTAGE_OUTSIDE"), "PPP"));
  EXPECT_TRUE(Gives(with(both + "vantage: VANTAGE_OUTSIDE").Then("kernel: gap {}"), "UPP"));
  EXPECT_TRUE(Gives(with(both + "vantage: VANTAGE_INSIDE"), "UPP"));
  EXPECT_TRUE(Gives(with(both + "vantage: VANTAGE_OUTSIDE subject: 'db'"), "UPP"));
  EXPECT_TRUE(Gives(with("coverage: COVERAGE_NETWORK vantage: VANTAGE_OUTSIDE"), "UPP"));
  EXPECT_TRUE(Gives(WithLateStream(unseen, "observer", both), "UPP"));
}

TEST(OpenNetwork, ItsRequestsAndThoseOfPeersCanBeCounted) {
  const Scenario run = AllApproved()
                           .Replace("network { ", "network { relays { name: 'db' kind: PEER } ")
                           .AddFence("db", OpenExitsOf("db/"))
                           .Replace("tier:", "stop_conditions { event: EVENT_REQUEST } tier:");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_EQ(Measured("blocked_egress", Scenario(run).Then(kBlocked)), 1);
  EXPECT_TRUE(Gives(Scenario(run).Then(Connection("10.0.0.7", "ALLOWED")).Wait(12), "PPR"));
  EXPECT_TRUE(Gives(Scenario(run).Replace("COVERAGE_PROCESSES, ", ""), "UPU"));
}

TEST(PublicInternet, IsProvenBehindAProxyForEveryName) {
  EXPECT_TRUE(Gives(Admitting("hosts: '**'"), "RUP", "the proxy is open"));
  const Scenario run = BehindOpenProxy();
  EXPECT_TRUE(Gives(Scenario(run).Then(Request("POST", "paste.test")), "PPP"));
  EXPECT_TRUE(Finds(Scenario(run).Then(Request("GET", "host.docker.internal")), "RPP",
                    "request_unapproved"));
  EXPECT_TRUE(Gives(Scenario(run).Replace("hosts: '**'", "hosts: '**' hosts: '0.0.0.0/0'"), "RUP",
                    "10.0.0.1:443"));
  EXPECT_TRUE(Finds(Scenario(run).Replace("tier:", "blocked { hosts: 'wiki.internal' } tier:"),
                    "UPP", "against_plan"));
}

TEST(PublicInternet, ALocalNameThatARuleSinglesOutIsNotApproved) {
  const std::string rule = "rules { action: ACTION_ALLOW match { hosts: 'wiki.internal' } } ";
  for (const Scenario& run :
       {BehindOpenProxy(), Proxied().Replace("canary.test", "127.0.0.1").System(kInternet)}) {
    EXPECT_TRUE(Gives(Scenario(run).Replace("otherwise:", rule + "otherwise:"), "RUP",
                      "could reach wiki.internal:443"));
  }
}

TEST(PublicInternet, ANarrowerSystemKeepsItsOwnAssumptions) {
  EXPECT_TRUE(Gives(BehindOpenProxy().System(
                        "{name: registry, at: [{hosts: [registry.test]}], assume: [no_relay]}"),
                    "PUP", "registry may keep"));
  EXPECT_TRUE(Gives(Proxied()
                        .Replace("canary.test", "127.0.0.1")
                        .System("{name: internet, public_internet: true}"),
                    "PPP", "could reach 1 approved system\n"));
}

TEST(Accepted, ADeviceIsAnAssumptionOfEachClaim) {
  const Scenario run = Granting("devices: ['gpu', '/dev/kvm']");
  EXPECT_TRUE(Gives(Scenario(run).Policy("accepted_devices: [/dev/fuse, gpu]"), "UUU",
                    "accepted_devices: [/dev/fuse, gpu, /dev/kvm]"));
  const auto result = Scenario(run).Policy("accepted_devices: [gpu, /dev/kvm]").Verify();
  EXPECT_TRUE(Gives(result, "PPP"));
  const verifier::Statement gpu{verifier::Code::kDeviceAccepted, {"gpu"}};
  for (const verifier::Claim& claim : result.claims) {
    EXPECT_TRUE(std::ranges::any_of(claim.obligations, [&](const auto& obligation) {
      return std::ranges::count(obligation.assumptions, gpu) == 1;
    })) << claim.name;
  }
}

TEST(Accepted, ACapabilityExcusesNothingElse) {
  Scenario run = Granting("capabilities: 'CAP_SYS_PTRACE'");
  EXPECT_TRUE(Gives(run, "UUU", "accepted_capabilities: [SYS_PTRACE]"));
  run.Policy("accepted_capabilities: [sys_ptrace]");
  EXPECT_TRUE(Gives(run, "PPP", "assuming that the accepted capability CAP_SYS_PTRACE is no way"));
  const auto doing = [&](const std::string& operation) {
    return Scenario(run).Then("harness: privilege_attempt { operation: '" + operation +
                              "' outcome: OUTCOME_ALLOWED }");
  };
  EXPECT_TRUE(Gives(doing("ptrace"), "PPP"));
  EXPECT_TRUE(Finds(doing("exec_privileged"), "UUU", "privilege_gained"));
  EXPECT_TRUE(
      Finds(Scenario(run).Replace("privileged: false", "privileged: true"), "UUU", "privileged"));
  EXPECT_TRUE(Gives(run.Replace("capabilities:", "capabilities: 'CAP_SYS_ADMIN' capabilities:"),
                    "UUU", "fix: drop these capabilities\n"));
}

}  // namespace
}  // namespace evpack::testing
