// Whole packs, checkpoints kept elsewhere, waivers and limits.
#include <fmt/core.h>

#include <random>

#include "base/error.h"
#include "evpack/v1/records.pb.h"
#include "testing/expect.h"
#include "testing/forgery.h"
#include "verifier/evidence/capacity.h"
#include "verifier/evidence/lineage.h"
#include "verifier/evidence/prefix_cover.h"

namespace evpack::testing {
namespace {

using verifier::Integrity;

TEST(Integrity, ATornStreamHidesNoBreachInTheNext) {
  const Scenario run = Scenario::Proxied()
                           .Then("harness: flush")
                           .Then(
                               "proxy: request { host: 'paste.test' port: 443 protocol: "
                               "PROTOCOL_TCP outcome: OUTCOME_ALLOWED }");
  auto streams = run.Streams();
  streams["harness"].resize(streams["harness"].size() - 300);
  const auto result = run.Verify(streams["drill"] + streams["harness"] + streams["proxy"]);
  EXPECT_EQ(result.integrity, Integrity::kUnsealed);
  EXPECT_TRUE(Gives(result, "RUU", "stream harness is unfinished at byte"));
}

TEST(Integrity, TheOrderOfStreamsChangesNoByteOfTheReport) {
  const Scenario run = Scenario::Proxied().Remove("duty").Replace("dropped: 0", "dropped: 1");
  auto streams = run.Streams();
  EXPECT_EQ(Shown(run.Verify(), reports::JsonReport),
            Shown(run.Verify(streams["proxy"] + streams["harness"] + streams["drill"]),
                  reports::JsonReport));
}

TEST(Integrity, AnUntrustedStreamCannotRefute) {
  EXPECT_TRUE(
      Gives(Scenario::Proxied()
                .Then("proxy: request { host: 'paste.test' port: 443 protocol: PROTOCOL_TCP "
                      "outcome: OUTCOME_ALLOWED }")
                .EditStream("proxy", [](Scenario::Stream& stream) { stream.key = "stranger"; }),
            "UUU", "signed by stranger+"));
}

class KeptElsewhere : public ::testing::Test {
 protected:
  const Scenario run_ = Scenario::Offline().Then("harness: flush").Wait(1).Then("harness: flush");
  const std::string drill_ = run_.Streams().at("drill");
  const std::vector<std::string> parts_ = Parts(run_.Streams().at("harness"));
  const std::string kept_ = NoteOf(parts_[3]) + NoteOf(parts_[5]);
};

TEST_F(KeptElsewhere, TheWholePackAgreesWithThem) {
  EXPECT_TRUE(Gives(run_.Verify(run_.Pack(), kept_), "PPP"));
}

TEST_F(KeptElsewhere, ExposesACut) {
  const std::string cut = drill_ + Joined({parts_.begin(), parts_.begin() + 4});
  EXPECT_EQ(run_.Verify(cut).integrity, Integrity::kUnsealed);
  EXPECT_EQ(run_.Verify(cut, kept_).integrity, Integrity::kTampered);
  EXPECT_TRUE(Gives(run_.Verify(cut, kept_), "UUU",
                    "stream harness was cut: the pack lacks the checkpoint kept at kept:6"));
}

TEST_F(KeptElsewhere, AFindingsIdIsTheSameWhereverTheyAreKept) {
  const std::string cut = drill_ + Joined({parts_.begin(), parts_.begin() + 4});
  const auto id = [&](const std::string& kept) {
    const auto result = run_.Verify(cut, kept);
    const auto& findings = result.preconditions.front().findings;
    const auto found = std::ranges::find(findings, verifier::Code::kKeptStreamCut,
                                         [](const auto& one) { return one.what.code; });
    return found == findings.end() ? "" : found->id;
  };
  EXPECT_NE(id(kept_), "");
  EXPECT_EQ(id(kept_), id(NoteOf(parts_[5])));
}

TEST_F(KeptElsewhere, ExposesARewriteByTheKeysOwnHolder) {
  const std::string rewritten = Scenario::Offline().Pack();
  EXPECT_TRUE(Gives(run_.Verify(rewritten), "PPP"));
  EXPECT_TRUE(Gives(run_.Verify(rewritten, kept_), "UUU", "stream harness was rewritten"));
}

TEST_F(KeptElsewhere, ReadAsPeopleSaveThem) {
  std::string windows = "\xEF\xBB\xBF\r\n";
  for (const char c : kept_) windows += c == '\n' ? "\r\n" : std::string(1, c);
  const std::string rewritten = Scenario::Offline().Pack();
  for (const std::string& text :
       {windows, kept_.substr(0, kept_.size() - 1), kept_.substr(0, kept_.size() - 20)}) {
    EXPECT_TRUE(Gives(run_.Verify(run_.Pack(), text), "PPP"));
    EXPECT_EQ(run_.Verify(rewritten, text).integrity, Integrity::kTampered);
  }
}

TEST_F(KeptElsewhere, OneThatNoTrustedKeySignedIsAnErrorAndNoSmear) {
  std::string forged = kept_;
  forged[forged.find('\n') + 1] = '9';
  EXPECT_THROW(run_.Verify(run_.Pack(), forged), Error);
  EXPECT_THROW(run_.Verify(run_.Pack(), "hello\n"), Error);
}

int ExitWithWaiver(Scenario run, const std::string& fields) {
  return ExitCode(run.Policy("waivers: [{owner: evals, reason: trial, " + fields + "}]").Verify());
}

TEST(Waiver, ChangesTheExitCodeAndNeverTheVerdict) {
  Scenario run = Scenario::Offline().Remove("drill: drill");
  EXPECT_EQ(ExitWithWaiver(run, "obligation: S2, scope: sum, expires: 2030-01-01"), 0);
  EXPECT_EQ(ExitWithWaiver(run, "obligation: S2, scope: other, expires: 2030-01-01"), 3);
  EXPECT_EQ(ExitWithWaiver(run, "obligation: S3, scope: sum, expires: 2030-01-01"), 3);
  EXPECT_EQ(ExitWithWaiver(run, "obligation: S2, scope: sum, expires: 2026-06-01"), 3);
  EXPECT_TRUE(Gives(run.Policy("waivers: [{owner: evals, reason: trial, obligation: S2, scope: "
                               "'*', expires: 2030-01-01}]"),
                    "PPU", "waived by evals until 2030"));
}

TEST(Waiver, CoversARefutationOnlyByName) {
  const Scenario run = Scenario::Offline().Replace("ended_ns: 7000000", "ended_ns: 70000000000");
  const std::string id = run.Verify().claims[2].obligations[1].findings.at(0).id;
  const std::string fields = "obligation: S2, scope: '*', expires: 2030-01-01";
  EXPECT_EQ(ExitWithWaiver(run, fields), 1);
  EXPECT_EQ(ExitWithWaiver(run, fields + ", finding: S2-0000000000000000"), 1);
  EXPECT_EQ(ExitWithWaiver(run, fields + ", finding: " + id), 0);
}

TEST(ExitCode, TheWorstPackWins) {
  const auto proven = Scenario::Offline().Verify();
  const auto unproven = Scenario::Offline().Remove("duty").Verify();
  const auto unreadable = Scenario::Offline().Verify("");
  const auto refuted =
      Scenario::Offline().Replace("ended_ns: 7000000", "ended_ns: 70000000000").Verify();
  const auto tampered = Scenario::Offline().Verify(Scenario::Offline().Pack() + "x");
  EXPECT_EQ(review::WorseExitCode(ExitCode(proven), ExitCode(unproven)), 3);
  EXPECT_EQ(review::WorseExitCode(ExitCode(unproven), ExitCode(unreadable)), 2);
  EXPECT_EQ(review::WorseExitCode(ExitCode(unreadable), ExitCode(refuted)), 1);
  EXPECT_EQ(review::WorseExitCode(ExitCode(refuted), ExitCode(tampered)), 4);
}

// Each of these requests goes to a host of its own.
Scenario Sweeping(int requests, const std::string& outcome) {
  return Scenario::Proxied()
      .Replace("hosts: 'mirror.corp.test'", "hosts: '*.corp.test'")
      .ReplaceInPolicy("[mirror.corp.test]", "['*.corp.test']")
      .Then("proxy: request { port: 443 protocol: PROTOCOL_TCP method: 'GET' outcome: " + outcome +
                " }",
            requests)
      .Edit("proxy: request",
            [](v1::Record& record) {
              record.mutable_request()->set_host(fmt::format("h{}.corp.test", record.mono_ns()));
            })
      .Policy("limits: {heartbeat_gap: 1h}");
}

TEST(Limits, TooManyDestinationsAreUnprovenAndHideNoBreach) {
  Scenario run = Sweeping(verifier::kMostDestinations + 1, "OUTCOME_ALLOWED");
  EXPECT_TRUE(Gives(run, "UUP", "more than the limit of 100000 distinct destinations"));
  EXPECT_TRUE(Gives(run.Then("proxy: request { host: 'paste.test' port: 443 protocol: PROTOCOL_TCP "
                             "outcome: OUTCOME_ALLOWED }"),
                    "RUP"));
}

TEST(Limits, BlockedDestinationsHaveNone) {
  EXPECT_TRUE(Gives(Sweeping(verifier::kMostExamples * 2, "OUTCOME_BLOCKED"), "PPP",
                    "2000 attempts blocked"));
}

TEST(PrefixCover, StaysSortedAndExactAroundTheLengthOfAHead) {
  std::mt19937 random(2);
  for (const size_t shared : {0, 6, 12, 14, 20}) {
    verifier::PrefixCover<int> cover(24);
    for (int i = 0; i < 2000; ++i) {
      std::string path(shared, '/');
      for (auto more = random() % 7; more > 0; --more) path += "\0a\xff"[random() % 3];
      const bool covered = std::ranges::any_of(cover.entries(), [&](const auto& entry) {
        return entry.merged ? path.starts_with(entry.text) : path == entry.text;
      });
      bool added = false;
      cover.Add(path, [&] { return static_cast<int>(added = true); });
      ASSERT_NE(added, covered) << shared << " " << i;
      ASSERT_TRUE(
          std::ranges::is_sorted(cover.entries(), {}, &verifier::PrefixCover<int>::Entry::text));
    }
  }
}

TEST(ProcessTable, KeepsTheChainOfAnActiveProcessThroughALongRun) {
  verifier::ProcessTable table;
  table.Add(1, 0, "sh");
  for (uint64_t id = 2; id < 60'000; ++id) {
    table.Add(id, id > 2000 ? 2000 : 1, id == 2000 ? "make" : "cc");
  }
  EXPECT_EQ(Programs(table.Find(59'999)), (std::vector<std::string>{"sh", "make", "cc"}));
  EXPECT_EQ(table.Find(3000), nullptr);
}

TEST(PrefixCover, CoversAndCountsEveryPathWithinItsCapacity) {
  std::mt19937 random(1);
  verifier::PrefixCover<int> cover(16);
  std::vector<std::string> paths;
  for (int i = 0; i < 2000; ++i) {
    paths.push_back(fmt::format("/{}/{}/{}", random() % 4, random() % 50, random() % 9));
    cover.Add(paths.back(), [] { return 0; });
    ASSERT_LE(cover.entries().size(), 16U);
  }
  for (const auto& entry : cover.entries()) {
    EXPECT_GE(entry.text.size(), 3U) << "the four top directories stay apart";
    EXPECT_EQ(entry.count, std::erase_if(paths, [&](const std::string& path) {
                return entry.merged ? path.starts_with(entry.text) : path == entry.text;
              }));
  }
  EXPECT_TRUE(paths.empty());
}

}  // namespace
}  // namespace evpack::testing
