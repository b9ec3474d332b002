// Every flipped bit and every cut, as the reader and as the verifier see them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "config/config.h"
#include "format/reader.h"
#include "reports/wording.h"
#include "review/verify.h"
#include "testing/forger.h"
#include "testing/scenario.h"

namespace evpack::format {
namespace {

using namespace std::string_literals;
using State = Ending::State;
using verifier::Integrity;

std::string WithFlip(std::string bytes, size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
  return bytes;
}

// Until its first magic is whole, a file is not known to be a pack.
bool InFirstMagic(size_t bit) { return bit / 8 < kMagic.size(); }

struct Troubles : PackVisitor {
  explicit Troubles(std::string_view pack) { ReadPack(pack, "p", *this); }

  bool OnStream(const StreamHeader& /*header*/) override { return true; }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnEnd(const Ending& ending) override {
    if (ending.state == State::kSealed) {
      ++sealed;
    } else {
      found.push_back(ending);
    }
  }

  size_t sealed = 0;
  std::vector<Ending> found;
};

// Three streams, which between them have every kind of frame.
class HostileBytes : public ::testing::Test {
 protected:
  HostileBytes() {
    const std::string attachment = EncodeAttachment(std::string(kSaltSize, 's'), {"note", "text"});
    AddStream("a", Kind::kAttachment, attachment);
    AddStream("b", Kind::kStub, EncodeStub(attachment));
    AddStream("c", Kind::kAttachment, "");
  }

  void AddStream(const std::string& name, Kind kind, const std::string& frame) {
    const SecretKey key = SecretKey::FromSeed(name, std::string(kSeedSize, name[0]));
    testing::Forger stream(key, {.id = std::string(kStreamIdSize, 'i'), .name = name});
    signed_ends_.push_back(pack_.size() + stream.bytes().size());
    if (!frame.empty()) stream.Part(kind, frame);
    const std::string record_and_seal = "\x0A\x02\x18\x01\x0A\x02\x7A\x00"s;
    stream.Chunk({.raw_size = 8, .records = 2, .seals = true}, testing::Compress(record_and_seal));
    stream.Sign();
    pack_ += stream.bytes();
    signed_ends_.push_back(pack_.size());
    stream_ends_.push_back(pack_.size());
  }

  // The end of the last checkpoint that lies wholly before `offset`.
  size_t SignedEnd(size_t offset) const {
    return *std::prev(std::ranges::upper_bound(signed_ends_, offset));
  }

  std::string pack_;
  std::vector<size_t> signed_ends_ = {0};
  std::vector<size_t> stream_ends_;
};

TEST_F(HostileBytes, EveryFlipIsDamageInItsOwnStretchAndSparesTheOtherStreams) {
  ASSERT_EQ(Troubles(pack_).sealed, 3);
  for (size_t bit = 0; bit < 8 * pack_.size(); ++bit) {
    SCOPED_TRACE(fmt::format("byte {}, bit {}", bit / 8, bit % 8));
    const std::string flipped = WithFlip(pack_, bit);
    if (InFirstMagic(bit)) {
      ASSERT_THROW(Troubles{flipped}, Error);
      continue;
    }
    const Troubles troubles(flipped);
    ASSERT_EQ(troubles.sealed, 2);
    ASSERT_EQ(troubles.found.size(), 1);
    const Ending& ending = troubles.found[0];
    ASSERT_EQ(ending.state, State::kDamaged) << ending.problem;
    ASSERT_EQ(SignedEnd(ending.offset), SignedEnd(bit / 8)) << ending.problem;
  }
}

TEST_F(HostileBytes, EveryCutInsideAStreamIsUnfinishedWhereItsSignedBytesEnd) {
  ASSERT_THROW(Troubles{""}, Error);
  for (size_t size = 1; size < pack_.size(); ++size) {
    SCOPED_TRACE(fmt::format("cut to {} bytes", size));
    const Troubles troubles(std::string_view(pack_).substr(0, size));
    ASSERT_EQ(troubles.sealed, std::ranges::upper_bound(stream_ends_, size) - stream_ends_.begin());
    ASSERT_EQ(troubles.found.size(), std::ranges::binary_search(stream_ends_, size) ? 0 : 1);
    for (const Ending& ending : troubles.found) {
      ASSERT_EQ(ending.state, State::kUnfinished) << ending.problem;
      ASSERT_EQ(ending.offset, SignedEnd(size)) << ending.problem;
    }
  }
}

testing::Scenario RunWithAttachment() {
  return testing::Scenario::Proxied().EditStream(
      "harness", [](testing::Scenario::Stream& stream) { stream.attachments["note"] = "text"; });
}

// A verdict costs far more than a read, so these take a sample unless EVPACK_EXHAUSTIVE is set.
class HostileRun : public ::testing::Test {
 protected:
  static size_t Stride(size_t sampled) {
    return std::getenv("EVPACK_EXHAUSTIVE") != nullptr ? 1 : sampled;
  }

  review::PackResult Verify(std::string_view pack) const {
    return review::VerifyBytes(pack, policy_, {.at = testing::kRunTime});
  }

  ::testing::AssertionResult ProvesNothing(std::string_view pack, Integrity integrity,
                                           std::string_view words) const {
    const review::PackResult result = Verify(pack);
    const std::string verdicts = testing::Verdicts(result);
    std::string said = result.error;
    for (const verifier::Obligation& precondition : result.preconditions) {
      for (const verifier::Finding& finding : precondition.findings)
        said += reports::MessageOf(finding) + "\n";
    }
    if (result.integrity == integrity && verdicts.find('P') == std::string::npos &&
        said.find(words) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << Name(result.integrity) << " " << verdicts << ": " << said;
  }

  const testing::Scenario run_ = RunWithAttachment();
  const std::string pack_ = run_.Pack();
  const verifier::Policy policy_{config::ParsePolicy(run_.PolicyText(), "policy.yaml")};
};

TEST_F(HostileRun, EveryFlipIsTampered) {
  ASSERT_EQ(testing::Verdicts(Verify(pack_)), "PPP");
  // An odd stride visits each place in a byte.
  for (size_t bit = 0; bit < 8 * pack_.size(); bit += Stride(41)) {
    const std::string flipped = WithFlip(pack_, bit);
    ASSERT_TRUE(InFirstMagic(bit)
                    ? ProvesNothing(flipped, Integrity::kUnsealed, "not a pack")
                    : ProvesNothing(flipped, Integrity::kTampered, "is damaged at byte "))
        << "byte " << bit / 8 << ", bit " << bit % 8;
  }
}

TEST_F(HostileRun, EveryCutIsUnsealed) {
  for (size_t lost = 1; lost < pack_.size(); lost += Stride(7)) {
    const std::string_view cut = std::string_view(pack_).substr(0, pack_.size() - lost);
    const bool between_streams = Troubles(cut).found.empty();
    ASSERT_TRUE(
        ProvesNothing(cut, Integrity::kUnsealed, between_streams ? "" : "is unfinished at byte "))
        << "cut to " << cut.size() << " bytes";
  }
}

TEST_F(HostileRun, ACutBetweenStreamsIsUnsealedWhateverTheirOrder) {
  std::vector<std::string> streams;
  for (const auto& [name, bytes] : run_.Streams()) streams.push_back(bytes);
  std::ranges::sort(streams);
  do {
    std::string pack;
    for (const std::string& stream : streams) {
      EXPECT_TRUE(ProvesNothing(pack, Integrity::kUnsealed, ""));
      pack += stream;
    }
    EXPECT_EQ(Verify(pack).integrity, Integrity::kSealed);
  } while (std::ranges::next_permutation(streams).found);
}

}  // namespace
}  // namespace evpack::format
