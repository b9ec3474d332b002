#include "format/chunk_decoder.h"

#include <google/protobuf/stubs/common.h>
#include <zstd.h>

#include <array>
#include <cstddef>
#include <new>
#include <utility>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "format/bytes.h"
#include "format/limits.h"
#include "format/record_pool.h"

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
  State() {
    if (!zstd_) throw std::bad_alloc();
  }

  // Calls `take` with each record in turn, and returns the chunk's problem.
  template <typename Take>
  std::optional<std::string> Parse(const Descriptor& descriptor, std::string_view frame,
                                   const Take& take) {
    std::optional<std::string_view> raw = Decompress(frame, descriptor.raw_size);
    if (!raw)
      return fmt::format("the chunk is not one zstd frame of {} bytes", descriptor.raw_size);

    const LogSilencer silencer;
    std::optional<std::string> problem;
    for (uint32_t i = 0; i < descriptor.records; ++i) {
      const uint64_t index = descriptor.first + i;
      const std::optional<std::string_view> bytes = TakeRecord(*raw);
      if (!bytes) {
        return fmt::format("record {} is missing, badly framed or larger than the limit of {} MiB",
                           index, kMaxRecord / kMiB);
      }
      const v1::Record* record = pool.Parse(*bytes);
      const bool is_seal = record != nullptr && record->has_seal();
      if (is_seal != (descriptor.seals && i + 1 == descriptor.records) && !problem) {
        problem = is_seal ? fmt::format("record {} is a seal, but does not end the stream", index)
                          : fmt::format("record {} ends the stream, but is not a seal", index);
      }
      take(index, record);
    }
    if (!raw->empty()) return "the chunk holds more records than its descriptor says";
    return problem;
  }

  RecordPool pool;
  // What Prepare found.
  bool prepared = false;
  std::vector<const v1::Record*> records;
  std::optional<std::string> problem_found;

 private:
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

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string raw_;
};

ChunkDecoder::ChunkDecoder() = default;
ChunkDecoder::~ChunkDecoder() = default;

void ChunkDecoder::Prepare(const Descriptor& descriptor, std::string_view zstd_frame) {
  // Writers end a chunk once it holds 1 MiB.
  constexpr size_t kMostRecords = size_t{1} << 16;
  Reset();
  if (descriptor.raw_size > 2 * kMiB || descriptor.records > kMostRecords) return;
  state_->problem_found = state_->Parse(
      descriptor, zstd_frame,
      [&](uint64_t /*index*/, const v1::Record* record) { state_->records.push_back(record); });
  state_->prepared = true;
}

void ChunkDecoder::Reset() {
  if (!state_) state_ = std::make_unique<State>();
  state_->prepared = false;
  state_->records.clear();
  state_->pool.Recycle();
}

std::optional<std::string> ChunkDecoder::Decode(const Descriptor& descriptor,
                                                std::string_view zstd_frame, PackVisitor& visitor) {
  if (state_ && std::exchange(state_->prepared, false)) {
    for (size_t i = 0; i < state_->records.size(); ++i) {
      RecordPool::FetchAhead(state_->records, i);
      visitor.OnRecord(descriptor.first + i, state_->records[i]);
    }
    return std::move(state_->problem_found);
  }
  Reset();
  return state_->Parse(descriptor, zstd_frame, [&](uint64_t index, const v1::Record* record) {
    visitor.OnRecord(index, record);
    state_->pool.Recycle();
  });
}

}  // namespace evpack::format
