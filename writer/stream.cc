#include "writer/stream.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "format/bytes.h"
#include "format/limits.h"
#include "format/random.h"
#include "writer/wire.h"

namespace evpack::writer {
namespace {

using format::Kind;

constexpr int64_t kCheckpointAfter = kSecond;
constexpr std::string_view kForked = "a forked child cannot use its parent's writer; open another";

static_assert(kChunkTarget + 1 + format::kMaxVarint + format::kMaxRecord <= format::kMaxChunkRaw);
// A checkpoint follows every part, and the largest part is an attachment with a little framing.
static_assert(format::kMaxAttachment + format::kMiB <= format::kMaxUnsigned);

}  // namespace

// Runs a step that writes. If it fails, the output may end in half a frame, or the kernel may have
// dropped what it could not sync, so nothing may ever follow.
template <typename Step>
void Stream::Commit(const Step& step) {
  if (process_.IsCopied()) Fail("{}: {}", output_.name(), kForked);
  try {
    step();
  } catch (const std::exception& error) {
    failed_ = true;
    failure_ = error.what();
    throw Failure(failure_);
  }
}

Stream::Stream(Output output, const format::StreamHeader& header,
               std::shared_ptr<const format::Signer> signer, Clock mono_now)
    : signer_(std::move(signer)),
      mono_now_(mono_now),
      origin_(header.Origin()),
      output_(std::move(output)),
      zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!zstd_) throw std::bad_alloc();
  Commit([&] { WritePart(Kind::kHeader, format::EncodeHeader(header)); });
}

void Stream::Append(std::string_view record) {
  CheckRecord(record, /*to_date=*/false);
  const auto lock = LockUnsealed();
  Add({}, record, mono_now_());
}

void Stream::AppendNow(std::string_view record) {
  CheckRecord(record, /*to_date=*/true);
  const auto lock = LockUnsealed();
  const int64_t now = mono_now_();
  std::array<char, kTimesSize> times;
  Add({times.data(), StoreTimes(times.data(), WallNow(), now)}, record, now);
}

void Stream::Attach(std::string_view name, std::string_view content) {
  CheckAttachment(name, content);
  const auto lock = LockUnsealed();
  const std::string frame =
      format::EncodeAttachment(format::RandomBytes(format::kSaltSize), {name, content});
  Commit([&] {
    WriteChunk(/*seals=*/false);
    WritePart(Kind::kAttachment, frame);
  });
}

void Stream::Flush() {
  const auto lock = Lock();
  Commit([&] {
    WriteChunk(/*seals=*/false);
    output_.Sync();
  });
}

void Stream::Seal(std::optional<int64_t> wall_ns) {
  const auto lock = LockUnsealed();
  Commit([&] {
    Gather({}, SealRecord(wall_ns ? *wall_ns : WallNow()));
    WriteChunk(/*seals=*/true);
    output_.Sync();
  });
  sealed_ = true;
}

SignedCheckpoint Stream::Latest() const {
  const auto lock = Lock();
  return latest_;
}

std::unique_lock<std::mutex> Stream::Lock() const {
  // Before the lock, which a thread that the child does not have may hold for ever.
  if (process_.SeemsCopied()) Fail("{}: {}", output_.name(), kForked);
  std::unique_lock lock(mutex_);
  if (failed_) throw Failure(failure_);
  return lock;
}

std::unique_lock<std::mutex> Stream::LockUnsealed() const {
  auto lock = Lock();
  if (sealed_) Fail("{}: the stream is sealed, so nothing can be added", output_.name());
  return lock;
}

void Stream::Gather(std::string_view times, std::string_view record) {
  std::array<char, 1 + format::kMaxVarint + kTimesSize> head;
  head[0] = format::kRecordTag;
  char* end = format::StoreVarint(&head[1], times.size() + record.size());
  end = std::ranges::copy(times, end).out;
  // Growing first means that running out of memory leaves no half of a record.
  const size_t size = raw_.size() + head.size() + record.size();
  if (size > raw_.capacity()) raw_.reserve(std::max(size, 2 * raw_.capacity()));
  raw_.append(std::string_view(head.data(), end)).append(record);
  ++waiting_;
}

void Stream::Add(std::string_view times, std::string_view record, int64_t now) {
  if (waiting_ == 0) waiting_since_ = now;
  Gather(times, record);
  if (raw_.size() >= kChunkTarget || now - waiting_since_ >= kCheckpointAfter) {
    Commit([&] { WriteChunk(/*seals=*/false); });
  }
}

void Stream::WriteChunk(bool seals) {
  if (waiting_ == 0) return;
  const size_t bound = ZSTD_compressBound(raw_.size());
  stored_.resize(std::max(stored_.size(), format::kDescriptorFrameSize + bound));
  const size_t size = ZSTD_compressCCtx(zstd_.get(), &stored_[format::kDescriptorFrameSize], bound,
                                        raw_.data(), raw_.size(), kZstdLevel);
  if (ZSTD_isError(size) != 0) {
    Fail("{}: cannot compress: {}", output_.name(), ZSTD_getErrorName(size));
  }
  const format::Descriptor descriptor{
      static_cast<uint32_t>(size), static_cast<uint32_t>(raw_.size()), waiting_, written_, seals};
  std::ranges::copy(format::EncodeDescriptor(descriptor), stored_.begin());
  WritePart(Kind::kChunk, {stored_.data(), format::kDescriptorFrameSize + size});
  written_ += std::exchange(waiting_, 0);
  raw_.clear();
}

// Writes a part and the checkpoint that covers it.
void Stream::WritePart(Kind kind, std::string_view stored) {
  tree_.Append(format::LeafData(kind, stored));
  latest_.checkpoint = {origin_, tree_.size(), std::string(format::View(tree_.Root()))};
  latest_.note = format::SignCheckpoint(latest_.checkpoint, *signer_);
  const std::string frame = format::EncodeFrame(Kind::kCheckpoint, {latest_.note});
  tree_.Append(format::LeafData(Kind::kCheckpoint, frame));
  output_.Write(stored);
  output_.Write(frame);
}

}  // namespace evpack::writer
