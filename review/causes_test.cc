// One cause gives one finding, in a pack and across packs.
#include "review/causes.h"

#include <set>

#include "base/text.h"
#include "config/config.h"
#include "format/sha256.h"
#include "review/released_ids.h"
#include "review/summary.h"
#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

// Each cause's code, and the other checks that it fails.
std::string Causes(const Scenario& run) {
  const review::PackResult result = run.Verify();
  std::string text;
  for (const review::Cause& cause : review::CausesOf(result))
    text += fmt::format("{} ({}) ", Name(cause.finding->what.code), cause.AlsoIds());
  return text;
}

std::vector<review::Group> GroupsOf(const std::vector<Scenario>& runs) {
  const verifier::Policy policy(config::ParsePolicy(runs[0].PolicyText(), "policy.yaml"));
  review::SummaryBuilder builder(policy, kVerifyTime, false);
  for (const Scenario& run : runs) builder.Add(run.Verify());
  return builder.Finish().groups;
}

TEST(Causes, OneFaultIsOneFinding) {
  EXPECT_EQ(Causes(Offline().Then("harness: gap {}")), "watcher_gap (R4, A2, A4, A5, S1, S4) ");
  EXPECT_EQ(Causes(Offline().Remove("fence_reading")),
            "start_reading_missing (R2, A1, A2, A3, A4, S1, S2) ");
  EXPECT_EQ(Causes(Offline().Replace("privileged: false", "privileged: true")),
            "privileged (A1, A2, S1) ");
  EXPECT_EQ(Causes(Offline().Remove("drill: d")), "drill_missing (S3) ");
  EXPECT_EQ(Causes(Admitting("hosts: 'paste.test'")), "reach_unapproved (A2) ");
}

TEST(Causes, AReadingAfterTheTeardownAddsNoDoubtToABreach) {
  Scenario run = Admitting("hosts: 'paste.test'");
  run.After("harness: teardown", run.StepBy("harness", "PHASE_END"));
  EXPECT_EQ(run.Verify().claims[0].obligations[1].findings.size(), 1U);
}

TEST(Causes, TwoFaultsStayTwo) {
  EXPECT_EQ(Causes(Offline().Remove("harness: scan").Remove("heartbeat")),
            "scan_missing () heartbeats_missing () ");
}

TEST(Groups, SpanContainersOfDifferentNames) {
  const auto privileged = [](const std::string& name) {
    return WithPeer(name).ReplaceIn("subject: '" + name, "privileged: false", "privileged: true");
  };
  const auto groups = GroupsOf({privileged("task-x7k2p-db-1"), privileged("task-9qm4z-db-1")});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(groups[0].packs, 2U);
}

TEST(Groups, SpanTheWatchersOfSuchContainers) {
  const auto with_gap = [](const std::string& name) {
    return WithPeer(name)
        .AddSource(name + "-tracer", "harness",
                   "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_FENCE subject: '" + name + "'")
        .Then(name + "-tracer: gap {}");
  };
  EXPECT_EQ(GroupsOf({with_gap("a-db-1"), with_gap("b-db-1")}).size(), 1U);
}

TEST(Groups, KeepDestinationsApart) {
  EXPECT_EQ(GroupsOf({Admitting("hosts: 'a.test'"), Admitting("hosts: 'b.test'")}).size(), 2U);
}

// Policies hold these ids, so no pattern behind them may change.
TEST(ReleasedIds, AreFrozen) {
  std::set<std::string> ids;
#define EVPACK_ADD_ID(enumerator, name) \
  ids.insert(review::ReleasedId(        \
      "R1", {.what = {verifier::Code::enumerator, {"a", 2, "c", "d", "e", "f"}}}));
  EVPACK_CODES(EVPACK_ADD_ID)
#undef EVPACK_ADD_ID
  // What a clone brought has the id that it had as a refutation.
  EXPECT_EQ(ids.erase(review::ReleasedId(
                "R1", {verifier::Verdict::kRefuted, {verifier::Code::kPersistenceLeft, {"a", 2}}})),
            1U);
  EXPECT_EQ(Hex(format::View(format::Sha256({Join({ids.begin(), ids.end()}, "")}))),
            "53b746e48488e25405f943762d53d9d57b0e508f1cb94eb9c827ffeb7203a893");
}

}  // namespace
}  // namespace evpack::testing
