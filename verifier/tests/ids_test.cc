// A waiver of one fault, by its id, covers no other.
#include <set>

#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

std::set<std::string> IdsOf(const Scenario& run, std::string_view code) {
  std::set<std::string> ids;
  const review::PackResult result = run.Verify();
  for (const verifier::Obligation* check : review::AllChecks(result)) {
    for (const verifier::Finding& finding : check->findings) {
      if (Name(finding.what.code) == code) ids.insert(finding.id);
    }
  }
  EXPECT_FALSE(ids.empty()) << code;
  return ids;
}

Scenario Aged(Scenario run, const std::string& stream, int days) {
  return run.EditStream(stream, [&](Scenario::Stream& one) { one.shift = -days * kDay; });
}

TEST(FindingIds, AnOldDrillThatIsAlsoBadHasAnother) {
  const auto ids = [](const Scenario& run, int days = 40) {
    return IdsOf(Aged(run, "drill", days), "drill_old");
  };
  EXPECT_EQ(ids(Offline()), ids(Offline(), 50));
  EXPECT_NE(ids(Offline()),
            ids(Offline().ReplaceIn("drill: drill", "survivors: 0", "survivors: 5")));
  EXPECT_NE(ids(Offline()), ids(Offline().ReplaceIn("drill: drill", "pidfd-sigkill", "other")));
  EXPECT_NE(ids(Offline()), ids(Offline().ReplaceIn("drill: drill", ", DETACHES", "")));
}

TEST(FindingIds, AnOldTwinThatIsAlsoBadHasAnother) {
  const auto ids = [](const Scenario& run, int days = 40) {
    return IdsOf(Aged(run, "twin", days), "twin_unlike");
  };
  const Scenario run = Proxied().ProbeInTwin();
  EXPECT_EQ(ids(run), ids(run, 50));
  EXPECT_NE(ids(run), ids(Scenario(run).ReplaceIn("twin: fence", "'443'", "'444'")));
  EXPECT_NE(ids(run), ids(Scenario(run).Remove("exit: 'proxy'")));
}

TEST(FindingIds, MoreSurvivorsOfADrillHaveAnother) {
  const auto ids = [](const std::string& survivors) {
    return IdsOf(Offline().ReplaceIn("drill: drill", "survivors: 0", survivors), "drill_survived");
  };
  EXPECT_NE(ids("survivors: 1"), ids("survivors: 6"));
}

TEST(FindingIds, AProbeThatArrivedByAnotherExitHasAnother) {
  const auto ids = [](const std::string& exit) {
    const std::string probe =
        "harness: probe { host: 'canary.test' protocol: PROTOCOL_TCP port: 9 arrived: true ";
    return IdsOf(Proxied().Before("harness: start", probe + exit + " }"), "probe_arrived");
  };
  EXPECT_NE(ids(""), ids("exit: 'proxy'"));
}

}  // namespace
}  // namespace evpack::testing
