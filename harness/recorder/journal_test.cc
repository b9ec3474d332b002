#include "harness/recorder/journal.h"

#include <gtest/gtest.h>

#include <random>
#include <semaphore>

#include "base/error.h"
#include "base/time.h"
#include "format/reader.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {
namespace {

class JournalTest : public testing::Test {
 protected:
  JournalTest() {
    source_ =
        journal_.Declare(journal_.AddStream({Key::Generate("harness"), {"harness", NewRunId()}}),
                         OutsideSource("harness", {}));
    journal_.Open({.name = "a pack"}, "");
    journal_.Flush();
    flushes_.acquire();
  }

  // The number of records in each chunk so far.
  std::vector<uint64_t> Chunks() {
    struct Counter : format::PackVisitor {
      bool OnStream(const format::StreamHeader& /*header*/) override { return true; }
      void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override { ++seen; }
      void OnCheckpoint(const format::Checkpoint& /*checkpoint*/, uint64_t /*records*/) override {
        if (seen > 0) chunks.push_back(std::exchange(seen, 0));
      }
      void OnEnd(const format::Ending& /*ending*/) override {}

      uint64_t seen = 0;
      std::vector<uint64_t> chunks;
    } counter;
    const std::string bytes = journal_.Bytes();
    format::ReadPack(bytes, "a pack", counter);
    return counter.chunks;
  }

  std::counting_semaphore<> flushes_{0};
  Journal journal_{{.trouble = [](const std::string& reason) { ADD_FAILURE() << reason; },
                    .flushed = [this](const std::string&) { flushes_.release(); }}};
  SourceId source_;
};

TEST_F(JournalTest, HeartbeatsShareAChunkAndAnyOtherRecordTakesThemAlongUnasked) {
  for (size_t i = 0; i < Journal::kHeartbeatsInAChunk; ++i) {
    journal_.Append(source_, RecordOf(v1::Heartbeat()));
    // Across one of the journal's ticks.
    if (i == 3) std::this_thread::sleep_for(std::chrono::milliseconds(1200));
  }
  flushes_.acquire();
  journal_.Append(source_, RecordOf(v1::Heartbeat()));
  journal_.Append(source_, RecordOf(v1::Process()));
  flushes_.acquire();
  EXPECT_EQ(Chunks(), (std::vector<uint64_t>{1, Journal::kHeartbeatsInAChunk, 2}));
}

TEST_F(JournalTest, RefusesAtOnceWhatNoPackCanHold) {
  v1::Gap huge;
  huge.set_reason(std::string(size_t{9} << 20, 'x'));
  EXPECT_THROW(journal_.Append(source_, RecordOf(huge)), Error);
  EXPECT_THROW(journal_.Attach("", "content"), Error);
  journal_.Finish();
  EXPECT_NO_THROW(journal_.Check());
}

TEST(Pack, ADayOfHeartbeatsInTheJournalsChunksTakesUnderFiveMegabytes) {
  Pack pack({.name = "a pack"}, {{Key::Generate("harness"), {"harness", NewRunId()}}}, "");
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  v1::Record beat = RecordOf(v1::Heartbeat());
  beat.set_source_id(1);
  for (int64_t second = 1; second <= kDay / kSecond; ++second) {
    beat.set_mono_ns(second * kSecond + static_cast<int64_t>(random() % kSecond));
    beat.set_wall_ns(WallNow() + beat.mono_ns());
    pack.Append(0, beat, 32);
    if (second % Journal::kHeartbeatsInAChunk == 0) pack.Flush();
  }
  EXPECT_LT(pack.file().Bytes().size(), 5'000'000U);
}

}  // namespace
}  // namespace evpack::harness
