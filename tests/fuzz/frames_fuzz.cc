// Reads the input as a pack. No mutation gets past a signature, so an input that does not start as
// a pack is also run as a script, which builds a pack and signs it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/file.h"
#include "evpack/v1/records.pb.h"
#include "format/bytes.h"
#include "format/reader.h"
#include "testing/forger.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

using format::Ending;
using format::Kind;

std::string Describe(const v1::Record* record) {
  return record == nullptr ? "unparseable" : fmt::format("record of {}", record->ByteSizeLong());
}

// Holds the reader to the promises of PackVisitor, and notes what it was given.
struct Watcher : format::PackVisitor {
  bool OnStream(const format::StreamHeader& header) override {
    Require(!open, "a stream ends before the next begins");
    open = true;
    records = 0;
    calls.push_back(header.Origin());
    return true;
  }
  void OnRecord(uint64_t index, const v1::Record* record) override {
    Require(open && index == records, "records come in order, inside a stream");
    ++records;
    at_seal = record != nullptr && record->has_seal();
    contents.push_back(Describe(record));
  }
  void OnAttachment(bool redacted, std::string_view name, std::string_view content) override {
    Require(open && redacted == name.empty(), "an attachment has a name unless it is redacted");
    contents.emplace_back(content);
  }
  void OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t covered) override {
    Require(open && covered == records, "a checkpoint follows all that it covers");
    calls.push_back(checkpoint.root);
  }
  void OnEnd(const Ending& ending) override {
    const bool sealed = ending.state == Ending::State::kSealed;
    Require(!sealed || (open && records > 0 && at_seal), "a sealed stream ends in a seal");
    Require(sealed == ending.problem.empty(), "trouble is explained");
    Require(Printable(ending.problem) == ending.problem, "trouble is printable");
    Require(ending.offset <= size, "trouble lies inside the pack");
    open = false;
    all_sealed = all_sealed && sealed;
    calls.push_back(fmt::format("{} {}", ending.offset, ending.problem));
  }

  size_t size = 0;
  bool open = false;
  bool at_seal = false;
  bool all_sealed = true;
  uint64_t records = 0;
  std::vector<std::string> calls;
  std::vector<std::string> contents;
};

template <typename From>
Watcher Watch(From from, size_t size) {
  Watcher watcher;
  watcher.size = size;
  const auto read = Attempt([&] {
    format::ReadPack(from, "pack", watcher);
    return true;
  });
  Require(read.has_value() != watcher.calls.empty(), "a pack is either refused or reported on");
  Require(!watcher.open, "every stream ends");
  return watcher;
}

Watcher Read(std::string_view pack) {
  const Fd file(memfd_create("pack", 0));
  WriteAll(file.get(), pack, "pack");
  lseek(file.get(), 0, SEEK_SET);
  const Watcher from_file = Watch(file.get(), pack.size());
  Watcher watcher = Watch(pack, pack.size());
  Require(watcher.calls == from_file.calls && watcher.contents == from_file.contents,
          "a file reads as its bytes do");
  return watcher;
}

// Each step is a letter, a byte that gives a length, and an argument of that length. Lower-case
// steps are those of an honest writer.
class Script {
 public:
  void Run(std::string_view steps) {
    // Signatures are slow, and more steps reach nothing new.
    for (int left = 12; left > 0 && steps.size() >= 2; --left) {
      const std::string_view argument = steps.substr(2, static_cast<uint8_t>(steps[1]));
      honest_ = honest_ && steps[0] >= 'a';
      Step(steps[0], argument);
      steps.remove_prefix(2 + argument.size());
    }
    Seal();
    const Watcher watcher = Read(pack_);
    if (honest_) Require(watcher.all_sealed && watcher.contents == contents_, "a pack reads back");
  }

 private:
  static testing::Forger Open(uint32_t features = 0) {
    return {Key(), {.features = features, .id = std::string(16, 'i'), .name = "a"}};
  }

  void Step(char letter, std::string_view argument) {
    switch (letter) {
      case 'r':
        return AddRecord(argument);
      case 'a':
        EndChunk();
        contents_.emplace_back(argument);
        return stream_.Part(Kind::kAttachment,
                            format::EncodeAttachment(std::string(32, 's'), {"name", argument}));
      case 'k':
        EndChunk();
        return stream_.Sign();
      case 'n':
        return Seal();
      case 'B':  // Bytes among a chunk's records.
        raw_ += argument;
        return;
      case 'C':  // A descriptor's last fields, and then what passes for a zstd frame.
        return ForgeChunk(std::string(argument));
      case 'F':  // A kind, and the body of a frame.
        return ForgeFrame(argument);
      case 'J':  // Unsigned bytes between streams.
        pack_ += argument;
        return;
      case 'T':  // The stream is torn this many bytes short, and another follows.
        pack_ += stream_.bytes();
        pack_.resize(pack_.size() - std::min(pack_.size(), argument.size()));
        return Restart(0);
      case 'U':
        return Restart(argument.size());
      default:
        return;
    }
  }

  void AddRecord(std::string_view bytes) {
    v1::Record record;
    const bool parses = record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    if (parses && record.has_seal()) honest_ = false;
    contents_.push_back(Describe(parses ? &record : nullptr));
    std::array<char, format::kMaxVarint> length;
    raw_ += format::kRecordTag;
    raw_.append(length.data(), format::StoreVarint(length.data(), bytes.size()));
    raw_ += bytes;
    ++records_;
  }

  void EndChunk(bool seals = false) {
    if (raw_.empty()) return;
    stream_.Chunk({0, static_cast<uint32_t>(raw_.size()), records_, first_, seals},
                  testing::Compress(raw_));
    first_ += std::exchange(records_, 0);
    raw_.clear();
  }

  void ForgeChunk(std::string argument) {
    constexpr size_t kFields = 7;
    argument.resize(std::max(argument.size(), kFields));
    format::Fields fields(argument);
    const format::Descriptor descriptor{0, fields.Int<uint32_t>(), fields.Int<uint8_t>(),
                                        fields.Int<uint8_t>(), fields.Int<uint8_t>() == 1};
    stream_.Chunk(descriptor, std::string(fields.rest()));
    first_ += descriptor.records;
  }

  void ForgeFrame(std::string_view argument) {
    if (argument.empty()) return;
    const auto kind = static_cast<Kind>(argument[0]);
    stream_.Part(kind, format::EncodeFrame(kind, {argument.substr(1)}));
  }

  void Seal() {
    v1::Record seal;
    seal.mutable_seal();
    const bool honest = honest_;
    AddRecord(seal.SerializeAsString());
    honest_ = honest;
    EndChunk(true);
    stream_.Sign();
    pack_ += stream_.bytes();
    Restart(0);
  }

  void Restart(uint32_t features) {
    static const testing::Forger opened = Open();
    stream_ = features == 0 ? opened : Open(features);
    first_ = 0;
  }

  testing::Forger stream_ = Open();
  std::string pack_;
  // The chunk being filled.
  std::string raw_;
  uint32_t records_ = 0;
  uint64_t first_ = 0;
  bool honest_ = true;
  std::vector<std::string> contents_;
};

}  // namespace

void Check(std::string_view input) {
  Read(input);
  if (!input.starts_with(format::kMagic)) Script().Run(input);
}

}  // namespace evpack::fuzz
