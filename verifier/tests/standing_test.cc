// Who may sign what, and that what the plan neither names nor pins can only add doubt.
#include "verifier/evidence/standing.h"

#include "verifier/tests/runs.h"

namespace evpack::testing {
namespace {

TEST(Standing, ANewTypeOfRecordIsSignableByNoRole) {
  for (int role = v1::TrustedKey::Role_MIN; role <= v1::TrustedKey::Role_MAX; ++role) {
    for (const auto body : {v1::Record::BODY_NOT_SET, v1::Record::kSeal})
      EXPECT_FALSE(verifier::MaySign(static_cast<v1::TrustedKey::Role>(role), body));
  }
  // A type that is added to the schema fails here until it is given its roles.
  const auto& bodies = *v1::Record::descriptor()->FindOneofByName("body");
  for (int i = 0; i < bodies.field_count(); ++i) {
    const auto body = static_cast<v1::Record::BodyCase>(bodies.field(i)->number());
    EXPECT_EQ(verifier::MaySign(v1::TrustedKey::HARNESS, body) ||
                  verifier::MaySign(v1::TrustedKey::SUPERVISOR, body),
              body != v1::Record::kSeal)
        << bodies.field(i)->name();
    EXPECT_FALSE(verifier::MaySign(v1::TrustedKey::ARCHIVE, body));
  }
}

TEST(Unplanned, ABackdatedDrillOrDutyThatIsAppendedProvesNothing) {
  for (const char* piece : {"drill: drill", "drill: duty"}) {
    Scenario run = WithLateStream(Offline(), "supervisor").Repeat(piece, "late").Remove(piece);
    EXPECT_TRUE(Finds(run, "PPU", "unplanned_stream"));
    EXPECT_TRUE(Gives(run.Replace("tier:", "streams: 'late' tier:"), "PPP"));
  }
}

TEST(Unplanned, NoOtherMissingRecordCanBeSuppliedEither) {
  for (const auto& [piece, key, verdicts] : {std::tuple("harness: kill_switch", "harness", "PPU"),
                                             {"harness: probe", "observer", "UUU"},
                                             {"harness: fence_reading", "observer", "UUU"},
                                             {"harness: scan", "observer", "PUP"},
                                             {"harness: teardown", "harness", "UUU"},
                                             {"harness: heartbeat", "harness", "PPU"}}) {
    const std::string body = std::string(piece).substr(std::string_view(piece).find(':'));
    Scenario run = WithLateStream(Offline(), key, "coverage: COVERAGE_FENCE");
    run.Replace(piece, "late" + body);
    EXPECT_TRUE(Gives(run, verdicts)) << piece;
    EXPECT_TRUE(Gives(run.Replace("tier:", "streams: 'late' tier:"), "PPP")) << piece;
  }
}

TEST(Unplanned, AWatchInSuchAStreamProvesNothing) {
  EXPECT_TRUE(Finds(Proxied().Replace("streams: 'proxy'", ""), "UPP", "unplanned_stream"));
}

TEST(Unplanned, ABreachInSuchAStreamStillRefutes) {
  EXPECT_TRUE(Finds(WithLateStream(Offline(), "observer").Then(Package("late", "a")), "URP",
                    "artifact_outlives"));
}

TEST(Unplanned, AReadingInSuchAStreamThatDisagreesCastsDoubt) {
  Scenario run = WithLateStream(Offline(), "observer").Repeat("PHASE_START", "late");
  EXPECT_TRUE(Gives(run, "PPP"));
  EXPECT_TRUE(
      Finds(run.ReplaceIn("late: fence_reading", "'/usr'", "'/opt'"), "UUU", "fence_changed"));
}

TEST(Unplanned, AStandaloneStreamIsNotTheOneThatThePlanNames) {
  EXPECT_TRUE(Finds(WithLateStream(Offline(), "observer")
                        .EditStream("late", [](auto& stream) { stream.standalone = true; })
                        .Replace("tier:", "streams: 'late' tier:"),
                    "UUU", "named_stream_missing"));
}

}  // namespace
}  // namespace evpack::testing
