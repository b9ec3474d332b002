#include "format/reader.h"

#include <gtest/gtest.h>
#include <unistd.h>
#include <zstd.h>

#include <functional>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "format/bytes.h"
#include "format/frames.h"
#include "format/identity.h"
#include "format/limits.h"
#include "format/tree.h"
#include "testing/forger.h"

namespace evpack::format {
namespace {

using namespace std::string_literals;
using testing::Compress;

// Records as they lie in a chunk.
const std::string kRecord = "\x0A\x02\x18\x01";
const std::string kSeal = "\x0A\x02\x7A\x00"s;
// A source whose name is not UTF-8.
const std::string kUnparseable = "\x0A\x06\x82\x01\x03\x12\x01\xFF";

const SecretKey& Signing() {
  static const SecretKey key = SecretKey::FromSeed("key", std::string(32, 'k'));
  return key;
}

// A Forger whose calls chain, and which fills in each chunk's descriptor.
class Builder {
 public:
  explicit Builder(const std::string& name = "a", uint32_t version = 1, uint32_t features = 0)
      : stream_(Signing(),
                {version, features, false, std::string(16, 'i'), name, Signing().public_key()}) {}

  Builder& Part(Kind kind, const std::string& stored) {
    stream_.Part(kind, stored);
    return *this;
  }
  Builder& Sign(const std::string& origin = "") {
    stream_.Sign(origin);
    return *this;
  }
  Builder& Chunk(const std::string& raw, uint32_t records, bool seals = false,
                 const std::function<void(Descriptor&, std::string&)>& edit = {}) {
    std::string frame = Compress(raw);
    Descriptor descriptor{0, static_cast<uint32_t>(raw.size()), records, records_, seals};
    if (edit) edit(descriptor, frame);
    records_ += records;
    stream_.Chunk(descriptor, frame);
    return *this;
  }
  std::string Seal() { return Chunk(kSeal, 1, true).Sign().bytes(); }
  std::string bytes() const { return stream_.bytes(); }

 private:
  testing::Forger stream_;
  uint64_t records_ = 0;
};

// Tells what it saw in words: `<a` opens a stream, a number is a record, `|` is a checkpoint.
struct Log : PackVisitor {
  bool OnStream(const StreamHeader& header) override {
    text += "<" + header.name + " ";
    return decode;
  }
  void OnRecord(uint64_t index, const v1::Record* record) override {
    text += std::to_string(index) + (record != nullptr ? " " : "? ");
  }
  void OnAttachment(bool redacted, std::string_view name, std::string_view content) override {
    text += redacted ? "redacted " : fmt::format("{}={} ", name, content.size());
  }
  void OnPart(Kind kind, std::string_view stored) override { identity.AddPart(kind, stored); }
  void OnUnsigned(std::string_view bytes) override { identity.AddUnsigned(bytes); }
  void OnCheckpoint(const Checkpoint& /*checkpoint*/, uint64_t /*records*/) override {
    text += "| ";
  }
  void OnEnd(const Ending& ending) override {
    constexpr const char* kStates[] = {"sealed>", "unfinished>", "damaged>", "unsupported>"};
    text += kStates[static_cast<int>(ending.state)];
    endings.push_back(ending);
  }

  bool decode = true;
  std::string text;
  std::vector<Ending> endings;
  Identity identity;
};

Log Read(const std::string& pack, bool decode = true) {
  Log log;
  log.decode = decode;
  ReadPack(pack, "p", log);
  EXPECT_EQ(log.identity.FileHash(), Hex(View(Sha256({pack})))) << "some bytes were not shown";
  return log;
}

std::string Attached(std::string_view content) {
  return EncodeAttachment(std::string(kSaltSize, 's'), {"note", content});
}

TEST(Identity, OnlyRedactionKeepsTheId) {
  const std::string frame = Attached("secret");
  const std::string whole = Builder().Part(Kind::kAttachment, frame).Sign().Seal();
  const std::string redacted = Builder().Part(Kind::kStub, EncodeStub(frame)).Sign().Seal();
  EXPECT_EQ(Read(whole).identity.Id(), Hex(View(Sha256({redacted}))));
  EXPECT_EQ(Read(redacted).identity.Id(), Read(whole).identity.Id());
  EXPECT_NE(Read(whole + "x").identity.Id(), Read(whole).identity.Id());
  // An attachment that no checkpoint covers could hide another stream, so it counts as it is.
  const std::string torn = Builder().Part(Kind::kAttachment, frame).bytes();
  EXPECT_EQ(Read(torn).identity.Id(), Read(torn).identity.FileHash());
}

std::string Replaced(std::string bytes, std::string_view from, std::string_view to) {
  return bytes.replace(bytes.find(from), from.size(), to);
}

std::string Flipped(std::string bytes, size_t at) {
  bytes[at] ^= 1;
  return bytes;
}

class Reader : public ::testing::Test {
 protected:
  const std::string opened_ = Builder().bytes();
  const std::string unsealed_ = Builder().Chunk(kRecord, 1).Sign().bytes();
  const std::string sealed_ = Builder().Chunk(kRecord, 1).Sign().Seal();
  const std::string other_ = Builder("b").Seal();
};

TEST_F(Reader, DeliversPartsInOrderBeforeTheirCheckpoint) {
  const std::string pack =
      Builder().Chunk(kRecord + kRecord, 2).Part(Kind::kAttachment, Attached("abc")).Sign().Seal();
  EXPECT_EQ(Read(pack + other_).text, "<a | 0 1 note=3 | 2 | sealed><b | 0 | sealed>");
}

TEST_F(Reader, DeliversNothingUnsigned) {
  const Log log = Read(Builder().Chunk(kRecord, 1).bytes());
  EXPECT_EQ(log.text, "<a | unfinished>");
  EXPECT_EQ(log.endings[0].offset, opened_.size());
}

TEST_F(Reader, DecodesNothingThatTheVisitorDeclines) {
  EXPECT_EQ(Read(Builder().Chunk("junk", 1).Sign().Seal(), false).text, "<a | | | sealed>");
}

TEST_F(Reader, QuietlyReportsAnUnparseableRecordAndKeepsItsNeighbours) {
  ::testing::internal::CaptureStderr();
  const Log log = Read(Builder().Chunk(kRecord + kUnparseable + kRecord, 3).Seal());
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(log.text, "<a | 0 1? 2 3 | sealed>");
}

TEST_F(Reader, AcceptsAStubForAnAttachmentAlone) {
  const std::string frame = Attached("secret");
  const std::string pack = Builder().Part(Kind::kAttachment, frame).Seal();
  EXPECT_EQ(Read(Replaced(pack, frame, EncodeStub(frame))).text, "<a | redacted 0 | sealed>");

  const std::string chunk = Builder().Chunk(kRecord, 1).bytes().substr(opened_.size());
  EXPECT_EQ(Read(Replaced(sealed_, chunk, EncodeStub(chunk))).text, "<a | damaged>");
}

TEST_F(Reader, TakesACutForUnfinishedWhateverFollows) {
  const size_t start = unsealed_.size();
  for (const size_t size :
       {start, start + 2, start + 9, start + 20, start + 45, start + 60, sealed_.size() - 1}) {
    const std::string torn = sealed_.substr(0, size);
    const std::string zeros(9000, '\0');
    EXPECT_EQ(Read(torn).text, "<a | 0 | unfinished>") << size;
    EXPECT_EQ(Read(torn + zeros).text, "<a | 0 | unfinished>") << size;
    EXPECT_EQ(Read(torn + other_).text, "<a | 0 | unfinished><b | 0 | sealed>") << size;
    EXPECT_EQ(Read(torn + zeros + other_).text, "<a | 0 | unfinished><b | 0 | sealed>") << size;
    EXPECT_EQ(Read(torn + other_).endings[0].offset, start);
  }
}

TEST_F(Reader, OpensNoStreamBeforeItsFirstCheckpoint) {
  for (const size_t size : {size_t{1}, size_t{4}, size_t{30}, opened_.size() - 1}) {
    const std::string torn = opened_.substr(0, size);
    EXPECT_EQ(Read(torn).text, "unfinished>") << size;
    EXPECT_EQ(Read(torn + other_).text, "unfinished><b | 0 | sealed>") << size;
  }
}

TEST_F(Reader, TakesAFlipForDamageAndGoesOn) {
  const size_t start = unsealed_.size();
  // The magic, the frame's size, its tag, the chunk's size, the zstd frame and the signature.
  for (const size_t at :
       {start, start + 6, start + 11, start + 18, start + 50, sealed_.size() - 9}) {
    EXPECT_EQ(Read(Flipped(sealed_, at)).text, "<a | 0 | damaged>") << at;
    const Log log = Read(Flipped(sealed_, at) + other_);
    EXPECT_EQ(log.text, "<a | 0 | damaged><b | 0 | sealed>") << at;
    EXPECT_GE(log.endings[0].offset, start);
    EXPECT_LE(log.endings[0].offset, at);
  }
}

TEST_F(Reader, AllowsOnlyAHeaderAfterASeal) {
  for (const std::string& tail :
       {"\n"s, "\0"s, Attached("late"), sealed_.substr(unsealed_.size())}) {
    const Log log = Read(sealed_ + tail + other_);
    EXPECT_EQ(log.text, "<a | 0 | 1 | sealed>damaged><b | 0 | sealed>");
    EXPECT_EQ(log.endings[1].offset, sealed_.size());
  }
}

TEST_F(Reader, RefusesWhatIsSignedButBreaksTheFormat) {
  using Edit = std::function<void(Descriptor&, std::string&)>;
  const auto edited = [](const Edit& edit) {
    return Builder().Chunk(kRecord, 1, false, edit).Seal();
  };
  const std::string huge = "\x0A\x81\x80\x80\x04" + std::string(kMaxRecord + 1, '\0');
  const std::pair<std::string, const char*> cases[] = {
      {Builder().Chunk(kSeal + kRecord, 2).Seal(), "does not end the stream"},
      {Builder().Chunk(kSeal + kSeal, 2, true).Sign().bytes(), "does not end the stream"},
      {Builder().Chunk(kRecord, 1, true).Sign().bytes(), "is not a seal"},
      {Builder().Chunk(kUnparseable, 1, true).Sign().bytes(), "is not a seal"},
      {Builder().Chunk(kSeal, 1, true).Seal(), "no checkpoint follows"},
      {Builder().Chunk(kRecord, 2).Seal(), "record 1 is missing"},
      {Builder().Chunk(kRecord + kRecord, 1).Seal(), "more records"},
      {Builder().Chunk("", 0).Seal(), "no records"},
      {Builder().Chunk("\x12\x00"s, 1).Seal(), "badly framed"},
      {Builder().Chunk("\x0A\x80\x00"s, 1).Seal(), "badly framed"},
      {Builder().Chunk(huge, 1).Seal(), "limit of 8 MiB"},
      {edited([](Descriptor& d, std::string&) { d.first = 1; }), "starts at record 1"},
      {edited([](Descriptor& d, std::string&) { --d.raw_size; }), "not one zstd frame"},
      {edited([](Descriptor& d, std::string&) { ++d.raw_size; }), "not one zstd frame"},
      {edited([](Descriptor&, std::string& z) { z += Compress(""); }), "not one zstd frame"},
      {edited([](Descriptor& d, std::string&) { d.raw_size = UINT32_MAX; }), "limit of 16 MiB"},
      {Builder().Part(Kind::kAttachment, EncodeFrame(Kind::kAttachment, {"x"})).Seal(),
       "runs past"},
      {Builder().Sign("evpack/elsewhere").Seal(), "is of evpack/elsewhere"},
      {Builder("Upper").Seal(), "stream name"},
  };
  for (const auto& [pack, problem] : cases) {
    const Log log = Read(pack + other_);
    EXPECT_TRUE(log.text.ends_with("damaged><b | 0 | sealed>")) << problem << ": " << log.text;
    EXPECT_NE(log.endings[0].problem.find(problem), std::string::npos) << log.endings[0].problem;
  }
}

TEST_F(Reader, NoticesADroppedCheckpoint) {
  const size_t chunk_end = Builder().Chunk(kRecord, 1).bytes().size();
  EXPECT_EQ(Read(sealed_.substr(0, chunk_end) + sealed_.substr(unsealed_.size())).text,
            "<a | damaged>");
}

TEST_F(Reader, CallsAStreamUnsupportedOnlyIfItsHeaderIsSigned) {
  for (const std::string& future : {Builder("a", 2).Seal(), Builder("a", 1, 4).Seal()}) {
    EXPECT_EQ(Read(future + other_).text, "<a unsupported><b | 0 | sealed>");
  }
  EXPECT_EQ(Read(Flipped(sealed_, kPrefixSize + 1)).text, "damaged>");
  EXPECT_EQ(Read(Flipped(sealed_, kPrefixSize + 4)).text, "damaged>");
}

TEST_F(Reader, RefusesALengthPastTheLimitWithoutWaitingForIt) {
  std::string prefix(kMagic);
  PutInt(prefix, 0xF0000000U);
  prefix += "EVPA";
  PutInt(prefix, ~0xF0000000U);
  EXPECT_EQ(Read(opened_ + prefix).text, "<a | damaged>");
}

TEST_F(Reader, StopsAtTheLimitOfStreams) {
  std::string pack;
  for (size_t i = 0; i < kMaxStreams + 5; ++i) pack += opened_;
  const Log log = Read(pack);
  ASSERT_EQ(log.endings.size(), kMaxStreams + 1);
  EXPECT_EQ(log.endings.back().state, Ending::State::kDamaged);
  EXPECT_EQ(log.endings.back().offset, kMaxStreams * opened_.size());
}

TEST_F(Reader, FindsEveryStreamInsideTornAttachments) {
  const std::string torn = opened_ + Attached(std::string(kMiB, 'x')).substr(0, 5000);
  std::string pack;
  for (int i = 0; i < 20; ++i) pack += torn;
  const Log log = Read(pack + other_);
  EXPECT_EQ(log.endings.size(), 21U);
  EXPECT_TRUE(log.text.ends_with("<a | unfinished><b | 0 | sealed>"));
}

TEST_F(Reader, StopsGoingBackIntoStreamsNestedToWasteWork) {
  // Each level hashes all that is inside it before its checkpoint proves to be the wrong one.
  const std::string wrong = sealed_.substr(Builder().Chunk(kRecord, 1).bytes().size(), 400);
  std::string pack(kMiB, 'x');
  for (int i = 0; i < 30; ++i) pack = opened_ + Attached(pack).append(wrong);
  const Log log = Read(pack + other_);
  EXPECT_LT(log.endings.size(), 10U);
  EXPECT_TRUE(log.text.ends_with("<b | 0 | sealed>"));
}

TEST_F(Reader, ReadsAPipeAsItReadsMemory) {
  Builder large;
  for (const size_t size : {100, 70'000, 5, 300'000, 60'000, 60'000}) {
    large.Part(Kind::kAttachment, Attached(std::string(size, 'x'))).Chunk(kRecord, 1).Sign();
  }
  const std::string whole = large.Seal();
  const std::string pack = whole.substr(0, 200'000) + whole + Flipped(whole, 80'000) + other_;
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const Fd in(ends[0]);
  std::thread feeder([&] { WriteAll(Fd(ends[1]).get(), pack, "pipe"); });
  Log log;
  ReadPack(in.get(), "pipe", log);
  feeder.join();
  EXPECT_EQ(log.text, Read(pack).text);
  EXPECT_EQ(log.endings.size(), 4U);
}

TEST_F(Reader, SaysWhatAForeignFileIs) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {Compress("x"), "plain zstd"},
      {"\x1F\x8B\x08", "gzip"},
      {"PK\x03\x04", "zip archive"},
      {"version: 1\n", "YAML or JSON"},
      {"Words", "YAML or JSON"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {std::string(100, '\0'), "zero bytes"},
      {"\x7F"
       "ELF\x02",
       "stream header"},
  };
  for (const auto& [bytes, hint] : cases) {
    try {
      ADD_FAILURE() << hint << ": " << Read(bytes).text;
    } catch (const Error& error) {
      const std::string message = error.what();
      EXPECT_TRUE(message.starts_with("p: not a pack: ")) << message;
      EXPECT_NE(message.find(hint), std::string::npos) << message;
    }
  }
}

}  // namespace
}  // namespace evpack::format
