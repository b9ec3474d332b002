// However many threads read a pack, and whatever messages are used again, the visitor sees the
// same.
#include "format/turns.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "base/file.h"
#include "format/bytes.h"
#include "format/reader.h"
#include "format/record_pool.h"
#include "testing/forger.h"

namespace evpack::format {
namespace {

using Random = std::mt19937_64;

std::string Noise(Random& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string SomeRecord(Random& random) {
  v1::Record record;
  record.set_wall_ns(static_cast<int64_t>(random()));
  record.set_mono_ns(static_cast<int64_t>(random()));
  record.set_source_id(random() % 140);
  const std::string text = Noise(random, random() % 4 == 0 ? random() % 600 : random() % 30);
  switch (random() % 5) {
    case 0:
      record.mutable_request()->set_host(text);
      break;
    case 1:
      record.mutable_request()->set_path(text);
      record.mutable_request()->set_outcome(v1::OUTCOME_BLOCKED);
      break;
    case 2:
      record.mutable_file_write()->set_path(text);
      break;
    case 3:
      record.mutable_process()->set_program(text);
      break;
    default:
      record.mutable_artifact()->set_name(text);
  }
  return record.SerializeAsString();
}

TEST(RecordPool, ParsesAsAFreshMessageDoes) {
  Random random(1);
  RecordPool pool;
  ::testing::internal::CaptureStderr();
  int refused = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string bytes = SomeRecord(random);
    if (random() % 8 == 0) bytes += SomeRecord(random);
    if (random() % 3 == 0) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (random() % 8 == 0) bytes.resize(random() % bytes.size());
    if (random() % 3 == 0) pool.Recycle();
    v1::Record fresh;
    const v1::Record* pooled = pool.Parse(bytes);
    ASSERT_EQ(pooled != nullptr, fresh.ParseFromString(bytes)) << i;
    refused += pooled == nullptr ? 1 : 0;
    if (pooled == nullptr) continue;
    ASSERT_EQ(pooled->SerializeAsString(), fresh.SerializeAsString()) << i;
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, 100);
}

enum class Oddity { kNone, kAttachment, kTwoChunks, kHugeChunk, kWrongCount, kWrongFirst };

// Long enough that threads read the later half of it, where the oddity is.
std::string LongStream(Oddity oddity, const std::string& name = "a") {
  const SecretKey key = SecretKey::FromSeed("key", std::string(32, 'k'));
  testing::Forger stream(key, {.id = std::string(16, 'i'), .name = name});
  Random random(2);
  uint64_t first = 0;
  const auto chunk = [&](const std::vector<std::string>& records, Oddity odd, bool seals = false) {
    std::string raw;
    for (const std::string& record : records) {
      std::array<char, kMaxVarint> length;
      raw.append(1, kRecordTag).append(length.data(), StoreVarint(length.data(), record.size()));
      raw += record;
    }
    const auto count = static_cast<uint32_t>(records.size());
    stream.Chunk({0, static_cast<uint32_t>(raw.size()), count + (odd == Oddity::kWrongCount),
                  first + (odd == Oddity::kWrongFirst), seals},
                 testing::Compress(raw));
    first += count;
  };
  for (int span = 0; span < 24; ++span) {
    const Oddity odd = span == 17 ? oddity : Oddity::kNone;
    std::vector<std::string> records(120);
    for (std::string& record : records) record = SomeRecord(random);
    if (odd == Oddity::kHugeChunk) records.resize(70000);
    chunk(records, odd);
    if (odd == Oddity::kTwoChunks) chunk(records, odd);
    if (odd == Oddity::kAttachment) {
      stream.Part(Kind::kAttachment, EncodeAttachment(std::string(kSaltSize, 's'), {"n", "text"}));
    }
    stream.Sign();
  }
  EXPECT_GT(stream.bytes().size(), 2 * kWorthThreads);
  chunk({std::string("\x7A\x00", 2)}, Oddity::kNone, /*seals=*/true);
  stream.Sign();
  return stream.bytes();
}

struct Transcript : PackVisitor {
  unsigned jobs() const override { return threads; }
  bool OnStream(const StreamHeader& header) override {
    text += header.name;
    return true;
  }
  void OnRecord(uint64_t index, const v1::Record* record) override {
    if (index == fail_at) Fail("the visitor failed");
    text += std::to_string(index) + record->SerializeAsString();
  }
  void OnAttachment(bool /*redacted*/, std::string_view name, std::string_view content) override {
    text.append(name).append(content);
  }
  void OnPart(Kind /*kind*/, std::string_view stored) override {
    text.append("part").append(stored);
  }
  void OnUnsigned(std::string_view bytes) override { text += bytes; }
  void OnCheckpoint(const Checkpoint& checkpoint, uint64_t records) override {
    text += checkpoint.root + std::to_string(records);
  }
  void OnEnd(const Ending& ending) override {
    endings += fmt::format("{}@{}+{} {};", static_cast<int>(ending.state), ending.offset,
                           ending.unsigned_bytes, ending.problem);
  }

  unsigned threads = 1;
  uint64_t fail_at = UINT64_MAX;
  std::string text;
  std::string endings;
};

// From a file, whose window moves as it is read. Returns the endings.
std::string ExpectSameWithThreads(const std::string& pack) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  WriteAll(fileno(file.get()), pack, "the pack");
  Transcript alone;
  ReadPack(pack, "p", alone);
  for (const unsigned threads : {2, 4}) {
    Transcript several;
    several.threads = threads;
    lseek(fileno(file.get()), 0, SEEK_SET);
    ReadPack(fileno(file.get()), "p", several);
    EXPECT_EQ(several.endings, alone.endings);
    EXPECT_TRUE(several.text == alone.text);
  }
  return alone.endings;
}

TEST(Threads, ReadWhatOneReads) {
  const std::string next = LongStream(Oddity::kNone, "b");
  for (const Oddity oddity :
       {Oddity::kNone, Oddity::kAttachment, Oddity::kTwoChunks, Oddity::kHugeChunk}) {
    EXPECT_EQ(ExpectSameWithThreads(LongStream(oddity) + next), "0@0+0 ;0@0+0 ;");
  }
}

TEST(Threads, StopAtASignedFaultThoughTheyHaveReadPastIt) {
  for (const Oddity oddity : {Oddity::kWrongCount, Oddity::kWrongFirst}) {
    const std::string endings =
        ExpectSameWithThreads(LongStream(oddity) + LongStream(Oddity::kNone, "b"));
    EXPECT_TRUE(endings.starts_with("2@") && endings.ends_with(";0@0+0 ;")) << endings;
  }
}

TEST(Threads, FindTheSameFlipsAndCuts) {
  const std::string whole = LongStream(Oddity::kAttachment);
  const std::string next = LongStream(Oddity::kNone, "b");
  Random random(3);
  for (int i = 0; i < 10; ++i) {
    const size_t at = whole.size() - 1 - random() % (whole.size() / 2);
    std::string flipped = whole;
    flipped[at] ^= 1;
    EXPECT_TRUE(ExpectSameWithThreads(flipped).starts_with("2@"));
    EXPECT_TRUE(ExpectSameWithThreads(whole.substr(0, at) + next).starts_with("1@"));
  }
}

TEST(Threads, PassOnWhatTheVisitorThrows) {
  Transcript failing;
  failing.threads = 4;
  failing.fail_at = 2500;
  EXPECT_THROW(ReadPack(LongStream(Oddity::kNone), "p", failing), Error);
}

}  // namespace
}  // namespace evpack::format
