#include "format/chunk_decoder.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/stubs/common.h>
#include <zstd.h>

#include <array>
#include <cstddef>
#include <new>

#include "evpack/v1/records.pb.h"
#include "format/bytes.h"
#include "format/limits.h"

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#else
#include <absl/log/globals.h>

#include <mutex>
#endif

namespace evpack::format {
namespace {

// While one lives, protobuf does not print its complaints about a string that is not UTF-8.
#if GOOGLE_PROTOBUF_VERSION < 4022000
using LogSilencer = google::protobuf::LogSilencer;
#else
class LogSilencer {
 public:
  LogSilencer() {
    const std::lock_guard lock(mutex_);
    if (alive_++ == 0) level_ = absl::MinLogLevel();
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  }
  ~LogSilencer() {
    const std::lock_guard lock(mutex_);
    if (--alive_ == 0) absl::SetMinLogLevel(level_);
  }

 private:
  static inline std::mutex mutex_;
  static inline int alive_ = 0;
  static inline absl::LogSeverityAtLeast level_;
};
#endif

// Takes one record off the front of a chunk's raw bytes.
std::optional<std::string_view> TakeRecord(std::string_view& raw) {
  if (!raw.starts_with(kRecordTag)) return std::nullopt;
  std::string_view rest = raw.substr(1);
  const std::optional<uint64_t> size = TakeVarint(rest);
  if (!size || *size > kMaxRecord || *size > rest.size()) return std::nullopt;
  // Decoders differ over padded lengths, so only the shortest spelling counts.
  std::array<char, kMaxVarint> shortest;
  const std::string_view length(shortest.data(), StoreVarint(shortest.data(), *size));
  if (raw.size() - rest.size() != 1 + length.size()) return std::nullopt;
  raw = rest.substr(*size);
  return rest.substr(0, *size);
}

}  // namespace

class ChunkDecoder::State {
 public:
  State() : arena_(block_.data(), block_.size()) {
    if (!zstd_) throw std::bad_alloc();
  }

  // The view lives until the next call.
  std::optional<std::string_view> Decompress(std::string_view frame, size_t raw_size) {
    // The magic rules out skippable frames and those of zstd's early versions.
    if (frame.size() < sizeof(uint32_t) || LoadInt<uint32_t>(frame.data()) != ZSTD_MAGICNUMBER ||
        ZSTD_findFrameCompressedSize(frame.data(), frame.size()) != frame.size()) {
      return std::nullopt;
    }
    if (raw_.size() < raw_size) raw_.resize(raw_size);
    const size_t got =
        ZSTD_decompressDCtx(zstd_.get(), raw_.data(), raw_size, frame.data(), frame.size());
    if (got != raw_size) return std::nullopt;
    return std::string_view(raw_.data(), raw_size);
  }

  // Null if the bytes do not parse. The record lives until the next call.
  const v1::Record* Parse(std::string_view bytes) {
    // Each record leaves its body in the arena. Starting over this often keeps the arena within its
    // first block, and that block within the processor's cache.
    constexpr size_t kBytesPerArena = 8192;
    if (record_ == nullptr || parsed_ > kBytesPerArena) {
      arena_.Reset();
      record_ = v1::Record::default_instance().New(&arena_);
      parsed_ = 0;
    }
    parsed_ += bytes.size();
    return record_->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ? record_
                                                                                 : nullptr;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string raw_;
  alignas(std::max_align_t) std::array<char, size_t{64} << 10> block_;
  google::protobuf::Arena arena_;
  v1::Record* record_ = nullptr;
  size_t parsed_ = 0;
};

ChunkDecoder::ChunkDecoder() = default;
ChunkDecoder::~ChunkDecoder() = default;

std::optional<std::string> ChunkDecoder::Decode(const Descriptor& descriptor,
                                                std::string_view zstd_frame, PackVisitor& visitor) {
  if (!state_) state_ = std::make_unique<State>();
  std::optional<std::string_view> raw = state_->Decompress(zstd_frame, descriptor.raw_size);
  if (!raw) return fmt::format("the chunk is not one zstd frame of {} bytes", descriptor.raw_size);

  const LogSilencer silencer;
  std::optional<std::string> problem;
  for (uint32_t i = 0; i < descriptor.records; ++i) {
    const uint64_t index = descriptor.first + i;
    const std::optional<std::string_view> bytes = TakeRecord(*raw);
    if (!bytes) {
      return fmt::format("record {} is missing, badly framed or larger than the limit of {} MiB",
                         index, kMaxRecord / kMiB);
    }
    const v1::Record* record = state_->Parse(*bytes);
    const bool is_seal = record != nullptr && record->has_seal();
    if (is_seal != (descriptor.seals && i + 1 == descriptor.records) && !problem) {
      problem = is_seal ? fmt::format("record {} is a seal, but does not end the stream", index)
                        : fmt::format("record {} ends the stream, but is not a seal", index);
    }
    visitor.OnRecord(index, record);
  }
  if (!raw->empty()) return "the chunk holds more records than its descriptor says";
  return problem;
}

}  // namespace evpack::format
