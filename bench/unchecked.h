#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"
#include "evpack/v1/records.pb.h"

struct ZSTD_CCtx_s;

// The baselines: zstd and libprotobuf, and nothing else.
namespace evpack::bench {

// Decompresses each chunk of a pack, and parses it into one reused message: a record at a time, or
// a chunk at a time. Returns the number of records.
uint64_t ReadUnchecked(const std::string& path, bool whole_chunks);

// Serializes records, compresses them as the writer does, and writes them.
class UncheckedWriter {
 public:
  explicit UncheckedWriter(Fd file);

  void Append(const v1::Record& record);
  // The bytes are then on disk.
  void Finish();
  uint64_t raw_bytes() const { return raw_bytes_; }

 private:
  void WriteChunk();

  Fd file_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> zstd_;
  std::string raw_;
  size_t filled_ = 0;
  std::string stored_;
  uint64_t raw_bytes_ = 0;
};

}  // namespace evpack::bench
