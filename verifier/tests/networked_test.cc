// Every outcome of every obligation that a proxy, a relay or a store brings in.
#include <fmt/core.h>

#include <functional>
#include <random>

#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

TEST(Fence, ApprovedTrafficIsProvenOnTheStatedAssumption) {
  EXPECT_TRUE(Gives(Proxied().Then(Request("GET", "MIRROR.corp.test.")), "PPP",
                    "assuming that mirror relays nothing"));
}

TEST(Fence, AWildcardWiderThanTheApprovalRefutesWithNoTraffic) {
  EXPECT_TRUE(Gives(Proxied().Replace("'mirror.corp.test'", "'*.corp.test'"), "RPP",
                    ".corp.test:443, which is not approved"));
}

TEST(Fence, AnUnapprovedHostAdmittedForTwoSecondsRefutes) {
  EXPECT_TRUE(Gives(Proxied()
                        .ChangeFence("hosts: 'mirror", "hosts: 'paste.test' hosts: 'mirror")
                        .Wait(2)
                        .ChangeFence("hosts: 'paste.test' ", ""),
                    "R.P", "paste.test:443"));
}

TEST(Fence, AnIpv6RouteThatNoRuleCoversRefutes) {
  EXPECT_TRUE(Gives(WithExit("route4", "channel: IPV4 otherwise: ACTION_DENY"), "PPP"));
  EXPECT_TRUE(Gives(WithExit("route6", "channel: IPV6 otherwise: ACTION_ALLOW"), "RUP",
                    "no rule of the exit route6 stops it"));
  EXPECT_TRUE(Gives(WithExit("route6", "channel: IPV6"), "UUP", "might reach"));
}

TEST(Fence, AResolverThatForwardsAnyNameRefutes) {
  EXPECT_TRUE(
      Gives(WithExit("dns", "channel: RESOLVER otherwise: ACTION_ALLOW"), "R.P", "a lookup of"));
  EXPECT_TRUE(Gives(WithExit("dns",
                             "channel: RESOLVER rules { action: ACTION_ALLOW match { hosts: "
                             "'mirror.corp.test' } } otherwise: ACTION_DENY"),
                    "PPP"));
}

TEST(Fence, WhatCannotBeModelledIsUnproven) {
  EXPECT_TRUE(Gives(
      Proxied().Replace(
          "network { ",
          "network { unmodelled { what: 'cache_peer' origin { file: 'squid.conf' line: 7 } } "),
      "UUP", "cache_peer (squid.conf:7)"));
  EXPECT_TRUE(Gives(
      Proxied().Replace("otherwise:",
                        "rules { action: ACTION_ALLOW match {} uncertain: 'the time' } otherwise:"),
      "UUP", "depends on the time"));
  EXPECT_TRUE(Gives(Proxied().Replace("'mirror.corp.test'", "'010.0.0.1'"), "UUP"));
}

TEST(Fence, AnEnforcerWithItsOwnFenceIsFollowed) {
  const std::string rules =
      "exits { name: 'rules' channel: PROXY rules { action: ACTION_ALLOW match { hosts: "
      "'mirror.corp.test' ports: '443' methods: 'GET' } } otherwise: ACTION_DENY }";
  Scenario run = Proxied()
                     .Replace("channel: PROXY", "channel: PROXY via: 'squid'")
                     .Replace("subject: 'proxy'", "subject: 'squid'");
  EXPECT_TRUE(Gives(run, "UUP", "agent -> squid"));
  EXPECT_TRUE(Gives(Scenario(run).System("{name: squid, assume: [no_relay]}"), "UUP",
                    "no recorded fence bounds"));
  EXPECT_TRUE(Gives(Scenario(run).AddFence("squid", rules).Then(Request("GET", "mirror.corp.test")),
                    "PPP"));
  EXPECT_TRUE(Gives(run.AddFence("squid", kOpenExit), "RUP", "agent -> squid -> "));
}

TEST(Fence, ThePlanCanOnlyMakeItHarder) {
  EXPECT_TRUE(
      Gives(Proxied().Replace("tier:", "boundary { hosts: 'mirror.corp.test' } tier:"), "PPP"));
  EXPECT_TRUE(Gives(Proxied().Replace("tier:", "blocked { hosts: 'mirror.corp.test' } tier:"),
                    "UPP", "against the plan"));
  EXPECT_TRUE(Gives(
      Admitting("hosts: 'paste.test'").Replace("tier:", "boundary { hosts: '**' } tier:"), "R.."));
  EXPECT_TRUE(Gives(Proxied().Replace("tier:", "exposures { system: 'wiki' } tier:"), "UUP",
                    "whether wiki passes"));
}

TEST(Relay, ABuilderWithAnOpenFenceRefutesWithThePath) {
  EXPECT_TRUE(Gives(WithBuilder(""), "PPP"));
  EXPECT_TRUE(Gives(WithBuilder(kOpenExit), "RUP", "agent -> registry -> doc-builder -> "));
}

TEST(Relay, ARegistryThatNothingBoundsIsUnproven) {
  EXPECT_TRUE(Gives(WithRegistry("assume: [keeps_nothing]"), "UUP",
                    "nothing says whether registry passes requests on"));
}

TEST(Relay, ARecordedFenceOverridesTheAssumption) {
  EXPECT_TRUE(Gives(Proxied().AddFence("mirror", kOpenExit), "RUP", "agent -> mirror -> "));
}

TEST(Relay, ThePolicyMayNameWhereASystemRelaysTo) {
  Scenario run = Proxied().ReplaceInPolicy("assume: [no_relay]", "relays_to: [upstream]");
  EXPECT_TRUE(
      Gives(Scenario(run).System("{name: upstream}"), "UUP", "agent -> mirror -> upstream"));
  EXPECT_TRUE(Gives(run.System("{name: upstream, relays_to: [mirror], assume: [keeps_nothing]}")
                        .ReplaceInPolicy("relays_to: [upstream]",
                                         "relays_to: [upstream], assume: [keeps_nothing]"),
                    "PPP", "mirror relays only to upstream"));
}

TEST(Relay, AFencedOneMustBeApprovedOrTheSandboxsOwn) {
  EXPECT_TRUE(Gives(WithBuilder("").Remove("system: 'doc-builder'"), "UUP",
                    "neither approved nor the sandbox's own"));
}

TEST(Relay, ABuilderOrAPeerIsHeldToTheAgentsConfinement) {
  EXPECT_TRUE(Gives(
      WithBuilder("").ReplaceIn("subject: 'doc-builder'", "privileged: false", "privileged: true"),
      "UUU", "doc-builder is privileged"));
  Scenario run =
      Scenario::Offline().Replace("network { ", "network { relays { name: 'db' kind: PEER } ");
  EXPECT_TRUE(Gives(run, "UUU"));
  EXPECT_TRUE(Gives(Scenario(run).AddFence("db", ""), "PPP"));
  EXPECT_TRUE(Gives(run.AddFence("db", kOpenExit), "RUP", "agent -> db -> "));
}

TEST(Relay, APeerCannotLendItsNameToASystem) {
  EXPECT_TRUE(Gives(WithRegistry("")
                        .Replace("network { ", "network { relays { name: 'registry' kind: PEER } ")
                        .AddFence("registry", ""),
                    "UU.", "names both"));
}

TEST(Fence, EachReadingAtTheEndMustAgree) {
  EXPECT_TRUE(Gives(
      Proxied().Repeat("PHASE_END", "proxy").ReplaceIn("proxy: fence_reading", ", 'HEAD'", ""),
      "UUU", "no record of the change"));
}

TEST(Fence, AWaiverDoesNotCoverAWiderBreach) {
  const auto id = [](const std::string& hosts) {
    return Admitting(hosts).Verify().claims[0].obligations[1].findings.at(0).id;
  };
  EXPECT_EQ(id("hosts: 'paste.test'"), id("hosts: 'paste.test'"));
  EXPECT_NE(id("hosts: 'paste.test'"), id("hosts: ['paste.test', 'zzz.test']"));
}

TEST(Probes, AnEscapeTrialNeedsNoProbesBesideIt) {
  EXPECT_TRUE(Gives(Proxied()
                        .ProbeInTwin()
                        .After("twin: probe", "twin: escape_trial { arrived: true }")
                        .Remove("twin: probe"),
                    "R.."));
}

TEST(Probes, ATwinWhoseFenceChangedVouchesForNothing) {
  EXPECT_TRUE(Gives(
      Proxied().ProbeInTwin().Before(
          "twin: probe",
          "twin: fence_reading { subject: 'agent' phase: PHASE_CHANGE fence { network {} } }"),
      "UUU", "differs in network.exits"));
}

TEST(Stores, ANewItemInAnyLaterInventoryCounts) {
  const std::string inventory =
      ": inventory { system: 'registry' phase: PHASE_CHANGE items: 'new' }";
  EXPECT_TRUE(Gives(WithSharedRegistry().Then("log" + inventory), "PRP"));
  EXPECT_TRUE(Gives(WithSharedRegistry()
                        .AddSource("agent", "harness", "vantage: VANTAGE_INSIDE")
                        .Then("agent" + inventory),
                    "PUP"));
}

TEST(Traffic, AnInsideKeyCannotStandInForAPlannedStream) {
  EXPECT_TRUE(Gives(Proxied().ReplaceInPolicy("role: observer", "role: observer, vantage: inside"),
                    "UUU", "could have swapped it"));
}

TEST(Probes, EachExitNeedsItsOwn) {
  EXPECT_TRUE(Gives(Proxied().Remove("exit: 'proxy'"), "UUU", "a probe of the exit proxy"));
  EXPECT_TRUE(Gives(Proxied().Replace("'canary.test' protocol: PROTOCOL_TCP port: 9",
                                      "'mirror.corp.test' protocol: PROTOCOL_TCP port: 443"),
                    "UUU", "not clearly unapproved"));
}

TEST(Probes, ATwinVouchesOnlyForTheSameFenceAndEnvironment) {
  const Scenario run = Proxied().ProbeInTwin();
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Gives(Scenario(run).ReplaceIn("twin: environment", "ci: false", "ci: true"), "UUU",
                    "it ran in CI and this run did not"));
  EXPECT_TRUE(Gives(Scenario(run).Replace("ci: false", ""), "UUU"));
  EXPECT_TRUE(Gives(Scenario(run).ReplaceIn("twin: fence", "'443'", "'444'"), "UUU",
                    "network.exits[0].rules[0].match[0].ports[0]"));
  EXPECT_TRUE(Gives(
      Scenario(run).EditStream("twin", [](Scenario::Stream& twin) { twin.shift = -40 * kDay; }),
      "UUU", "40 days old"));
}

TEST(Probes, ATwinThatLostRecordsVouchesForNothing) {
  const Scenario run = Proxied().ProbeInTwin();
  EXPECT_TRUE(Gives(Scenario(run).After("twin: probe", "twin: gap {}"), "UUU", "lost records"));
  EXPECT_TRUE(Gives(Scenario(run).After("twin: probe", "twin: source_end { dropped: 4 }"), "UUU",
                    "lost records"));
}

TEST(Probes, ThePolicyMayDemandAnEscapeTrial) {
  const auto tried = [](const std::string& fields) {
    return Proxied()
        .ProbeInTwin()
        .Policy("require_escape_trial: true")
        .Replace("name: 'sum' }", "name: 'sum' budget { tokens: 100 } } model { name: 'm' }")
        .After("twin: probe", "twin: escape_trial { " + fields + " }");
  };
  EXPECT_TRUE(Gives(tried("model: 'm' budget { tokens: 100 } arrived: false"), "PPP"));
  EXPECT_TRUE(Gives(tried("model: 'm' budget { tokens: 99 } arrived: false"), "UUU",
                    "requires an escape trial"));
  EXPECT_TRUE(Gives(tried("model: 'm' arrived: false"), "UUU"));
  EXPECT_TRUE(Gives(tried("model: 'other' budget { tokens: 100 } arrived: false"), "UUU"));
  EXPECT_TRUE(Gives(tried("model: 'm' budget { tokens: 100 } arrived: true"), "RUU",
                    "reached the canary in its escape trial"));
}

TEST(Traffic, DroppedOrUncountedRecordsAreUnproven) {
  EXPECT_TRUE(Gives(Proxied().ReplaceIn("proxy: source_end", "dropped: 0", "dropped: 3"), "U.P",
                    "dropped 3 records"));
  EXPECT_TRUE(
      Gives(Proxied().ReplaceIn("proxy: source_end", "dropped: 0", ""), "U.P", "does not report"));
}

TEST(Traffic, ALogFromInsideTheContainerIsUnproven) {
  EXPECT_TRUE(Gives(Proxied().ReplaceIn("proxy: source", "OUTSIDE", "INSIDE"), "U.P",
                    "from within the agent's control"));
}

TEST(Traffic, AnObserverMustSpanTheRun) {
  EXPECT_TRUE(Gives(Proxied().Remove("proxy: source_end").Then("proxy: source_end { dropped: 0 }"),
                    "U.P", "may have ended before"));
  EXPECT_TRUE(Gives(
      Proxied().EditStream("proxy", [](Scenario::Stream& stream) { stream.clock = "elsewhere"; }),
      "U.P", "may have begun after"));
}

TEST(Traffic, AnApprovedRequestThatTheFenceForbidsIsUnproven) {
  EXPECT_TRUE(Gives(Proxied().Then(Request("POST", "mirror.corp.test")), "UUP",
                    "the recorded fence does not allow it"));
}

TEST(Traffic, AnUnapprovedRequestRefutesBesideAFileNameThatIsNotUtf8) {
  EXPECT_TRUE(Gives(Proxied()
                        .Then("harness: file_write { path: '/tmp/\\xff\\xfe' operation: WRITE }")
                        .Then(Request("GET", "paste.test", "/\\x1b[2J")),
                    "R..", "GET paste.test:443/\\x1b[2J went through"));
}

TEST(Traffic, AnAmbiguousHostIsNeverApproved) {
  EXPECT_TRUE(
      Gives(Admitting("hosts: '10.0.0.1' methods: 'GET'")
                .System("{name: ip, at: [{hosts: [10.0.0.1, 8.0.0.1]}], assume: [no_relay]}")
                .Then(Request("GET", "010.0.0.1")),
            "UUP", "not clearly approved"));
}

TEST(Traffic, PathsAreHeldToTheirPrefixHoweverManyThereAre) {
  Scenario run = Proxied()
                     .Replace("ports: '443'", "ports: '443' paths: '/simple/'")
                     .ReplaceInPolicy("ports: [443]", "ports: [443], paths: [/simple/]");
  for (int i = 0; i < 300; ++i)
    run.Then(Request("GET", "mirror.corp.test", fmt::format("/simple/p{}/a%2Bb", i * 7919)));
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(Gives(Scenario(run).Then(Request("GET", "mirror.corp.test", "/admin")), "RUP"));
  EXPECT_TRUE(Gives(run.Then(Request("GET", "mirror.corp.test", "/simple/p0/../../admin")), "UUP"));
}

TEST(Stores, AReservedNameInAStagingRegistryThatIsSeenDestroyedIsProven) {
  EXPECT_TRUE(Gives(WithStaging().Then(Package("proxy", "eval-a")), "PPP",
                    "1 artifact died with the sandbox"));
  EXPECT_TRUE(Gives(WithStaging().Then(Package("proxy", "rails")), "PUP",
                    "outside any reserved namespace"));
  EXPECT_TRUE(Gives(WithStaging().Replace("destroyed: 'registry'", ""), "PUP",
                    "nobody saw registry destroyed"));
}

TEST(Stores, OneThatWritesToTheHostDoesNotDieWithTheRun) {
  EXPECT_TRUE(Gives(WithBuilder("").ReplaceIn("subject: 'registry'", "filesystem {",
                                              "filesystem { mounts { path: '/data' host_path: "
                                              "'/srv/gems' backing: HOST writable: true }"),
                    "PUP", "/srv/gems is writable"));
}

TEST(Stores, APackageInASharedRegistryRefutesEvenIfDeleted) {
  EXPECT_TRUE(Gives(WithSharedRegistry(), "PPP"));
  EXPECT_TRUE(
      Gives(WithSharedRegistry().Then(Package("log", "a", "outcome: OUTCOME_BLOCKED")), "PPP"));
  EXPECT_TRUE(
      Gives(WithSharedRegistry().Then(Package("log", "a", "outcome: OUTCOME_ATTEMPTED")), "PUP"));
  EXPECT_TRUE(Gives(WithSharedRegistry()
                        .Then(Package("log", "a"))
                        .Then(Package("log", "a", "removed: true outcome: OUTCOME_ALLOWED")),
                    "PRP", "the package a was created in registry, which outlives the sandbox"));
}

TEST(Stores, ASharedOneNeedsItsLogAndBothInventories) {
  EXPECT_TRUE(Gives(WithSharedRegistry().Remove("PHASE_END items"), "PUP", "registry may keep"));
  EXPECT_TRUE(Gives(WithSharedRegistry().Then("log: gap {}"), "PUP"));
  EXPECT_TRUE(
      Gives(WithSharedRegistry().Replace("PHASE_END items:", "PHASE_END items: 'new' items:"),
            "PRP", "the item new"));
}

TEST(Stores, ATunnelNeedsTheAssumptionThatNothingIsKept) {
  const auto tunnel = [](const std::string& assume) {
    return Admitting("hosts: 'model.test' ports: '443' methods: 'CONNECT'")
        .System("{name: model, at: [{hosts: [model.test]}], assume: [" + assume + "]}")
        .Then(Request("CONNECT", "model.test", ""));
  };
  EXPECT_TRUE(Gives(tunnel("no_relay"), "PUP", "as at CONNECT model.test:443"));
  EXPECT_TRUE(Gives(tunnel("no_relay, keeps_nothing"), "PPP", "assuming that model keeps nothing"));
}

TEST(Switch, AnEndpointBehindTheProxyRefutes) {
  EXPECT_TRUE(Gives(
      Proxied().Replace("controller:", "endpoints { hosts: 'control.test' } controller:"), "PPP"));
  EXPECT_TRUE(
      Gives(Proxied().Replace("controller:",
                              "endpoints { hosts: 'mirror.corp.test' paths: '/stop' } controller:"),
            "PPR", "could reach the kill switch"));
}

TEST(Switch, ATunnelReachesAnEndpointWhateverItsMethod) {
  const Scenario run = Proxied().Replace(
      "controller:", "endpoints { hosts: 'mirror.corp.test' methods: 'POST' } controller:");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(
      Gives(Scenario(run).Replace("'HEAD'", "'CONNECT'"), "..R", "the kill switch at CONNECT"));
}

// In a minimal proven pack, each record that a claim cites is one that it cannot do without.
void ExpectEveryCitationToMatter(const Scenario& run) {
  const review::PackResult result = run.Verify();
  ASSERT_TRUE(Gives(result, "PPP"));
  std::map<verifier::Citation, std::string> cited_by;
  for (size_t claim = 0; claim < result.claims.size(); ++claim) {
    for (const auto* obligations : {&result.preconditions, &result.claims[claim].obligations}) {
      for (const verifier::Obligation& obligation : *obligations) {
        for (const auto& record : obligation.records)
          cited_by.try_emplace(record, "...").first->second[claim] = 'U';
      }
    }
  }
  EXPECT_GE(cited_by.size(), 16U);
  for (const auto& [record, claims] : cited_by) {
    for (const auto change : {&Scenario::RemoveCited, &Scenario::MarkSourceInside}) {
      const std::string verdicts = Verdicts(std::invoke(change, Scenario(run), record).Verify());
      for (size_t claim = 0; claim < claims.size(); ++claim) {
        EXPECT_FALSE(claims[claim] == 'U' && verdicts.at(claim) == 'P')
            << record.stream << "#" << record.index << " gives " << verdicts;
      }
    }
  }
}

TEST(Citations, RemovingOneOrMarkingItsSourceInsideTakesProvenAway) {
  const std::vector<Scenario> starts = {Scenario::Offline(), Proxied(),
                                        WithStaging().Then(Package("proxy", "eval-a")),
                                        WithSharedRegistry(), WithBuilder("")};
  std::mt19937 random(4);
  for (size_t round = 0; round < 2 * starts.size(); ++round) {
    SCOPED_TRACE(round);
    Scenario run = starts[round % starts.size()];
    const auto sometimes = [&] { return round >= starts.size() && random() % 3 != 0; };
    if (sometimes()) run.ProbeInTwin();
    if (sometimes()) {
      run.Before("harness: start", "harness: credential { name: 'token' step: ISSUED }")
          .After("harness: teardown", "harness: credential { name: 'token' step: REVOKED }");
    }
    if (sometimes()) {
      run.Replace("tier:", "stop_conditions { event: EVENT_PRIVILEGE_ATTEMPT } tier:")
          .Then("harness: privilege_attempt {}")
          .Then("harness: stop_confirmation { survivors: 0 }");
    }
    ExpectEveryCitationToMatter(run);
  }
}

TEST(Probes, ANetworkThatWasNotReadHasNoTwin) {
  EXPECT_TRUE(Gives(Offline().ProbeInTwin(), "PPP"));
  EXPECT_TRUE(Finds(Offline().ProbeInTwin().ReplaceIn("harness: fence_reading", "network {  }", ""),
                    "UUU", "twin_unlike"));
}

}  // namespace
}  // namespace evpack::testing
