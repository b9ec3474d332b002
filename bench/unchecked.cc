#include "bench/unchecked.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include <utility>

#include "base/error.h"
#include "format/bytes.h"
#include "format/frames.h"
#include "format/limits.h"
#include "writer/stream.h"

namespace evpack::bench {
namespace {

size_t Checked(size_t result) {
  if (ZSTD_isError(result) != 0) Fail("zstd: {}", ZSTD_getErrorName(result));
  return result;
}

}  // namespace

uint64_t ReadUnchecked(const std::string& path, bool whole_chunks) {
  const Fd file = OpenToRead(path);
  const auto size = static_cast<size_t>(lseek(file.get(), 0, SEEK_END));
  void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (mapped == MAP_FAILED) FailErrno("{}: cannot map", path);
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::string buffer(2 * format::kMiB, '\0');
  v1::Record record;
  v1::Records records;
  uint64_t count = 0;
  for (std::string_view rest(static_cast<const char*>(mapped), size); !rest.empty();) {
    const size_t stored = Checked(ZSTD_findFrameCompressedSize(rest.data(), rest.size()));
    // A skippable frame gives no bytes.
    std::string_view raw(buffer.data(),
                         Checked(ZSTD_decompressDCtx(zstd.get(), buffer.data(), buffer.size(),
                                                     rest.data(), stored)));
    rest.remove_prefix(stored);
    if (whole_chunks && !raw.empty()) {
      if (!records.ParseFromArray(raw.data(), static_cast<int>(raw.size()))) Fail("a bad chunk");
      count += records.record_size();
      continue;
    }
    for (; !raw.empty(); ++count) {
      raw.remove_prefix(1);
      const uint64_t length = format::TakeVarint(raw).value_or(0);
      if (!record.ParseFromArray(raw.data(), static_cast<int>(length))) Fail("a bad record");
      raw.remove_prefix(length);
    }
  }
  munmap(mapped, size);
  return count;
}

UncheckedWriter::UncheckedWriter(Fd file)
    : file_(std::move(file)),
      zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      raw_(2 * writer::kChunkTarget, '\0'),
      stored_(ZSTD_compressBound(raw_.size()), '\0') {}

void UncheckedWriter::Append(const v1::Record& record) {
  char* at = &raw_[filled_];
  *at++ = format::kRecordTag;
  at = format::StoreVarint(at, record.ByteSizeLong());
  filled_ =
      record.SerializeWithCachedSizesToArray(format::Unsigned(at)) - format::Unsigned(raw_.data());
  if (filled_ >= writer::kChunkTarget) WriteChunk();
}

void UncheckedWriter::Finish() {
  WriteChunk();
  if (fsync(file_.get()) != 0) FailErrno("cannot sync");
}

void UncheckedWriter::WriteChunk() {
  const size_t size = Checked(ZSTD_compressCCtx(zstd_.get(), stored_.data(), stored_.size(),
                                                raw_.data(), filled_, writer::kZstdLevel));
  WriteAll(file_.get(), {stored_.data(), size}, "the baseline's file");
  raw_bytes_ += std::exchange(filled_, 0);
}

}  // namespace evpack::bench
