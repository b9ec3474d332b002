#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time.h"
#include "format/frames.h"
#include "format/header.h"
#include "format/note.h"
#include "format/tree.h"
#include "writer/output.h"
#include "writer/process_mark.h"

struct ZSTD_CCtx_s;

namespace evpack::writer {

inline constexpr size_t kChunkTarget = size_t{1} << 20;
inline constexpr int kZstdLevel = 3;

// The stream can go no further. Any other Error means that the call had no effect.
class Failure : public Error {
 public:
  using Error::Error;
};

struct SignedCheckpoint {
  format::Checkpoint checkpoint;
  std::string note;
};

// The writer behind evpack.h, which describes these calls. Any thread may make them.
class Stream {
 public:
  using Clock = int64_t (*)();

  // Writes the header, which must be valid and hold the signer's key, and the first checkpoint.
  Stream(Output output, const format::StreamHeader& header,
         std::shared_ptr<const format::Signer> signer, Clock mono_now = MonoNow);

  void Append(std::string_view record);
  void AppendNow(std::string_view record);
  void Attach(std::string_view name, std::string_view content);
  void Flush();
  // Dated now, if no time is given.
  void Seal(std::optional<int64_t> wall_ns);
  SignedCheckpoint Latest() const;

  bool InForkedChild() const { return process_.IsCopied(); }

 private:
  // Both throw in a forked child and after a failure; the second also after the seal.
  std::unique_lock<std::mutex> Lock() const;
  std::unique_lock<std::mutex> LockUnsealed() const;

  // The rest need the lock.
  template <typename Step>
  void Commit(const Step& step);
  void Gather(std::string_view times, std::string_view record);
  void Add(std::string_view times, std::string_view record, int64_t now);
  void WriteChunk(bool seals);
  void WritePart(format::Kind kind, std::string_view stored);

  const ProcessMark process_;
  const std::shared_ptr<const format::Signer> signer_;
  const Clock mono_now_;
  const std::string origin_;

  mutable std::mutex mutex_;
  Output output_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> zstd_;
  format::Tree tree_;
  SignedCheckpoint latest_;
  // The records that wait for a chunk, framed; how many; and when the first came.
  std::string raw_;
  uint32_t waiting_ = 0;
  int64_t waiting_since_ = 0;
  uint64_t written_ = 0;
  // Kept from chunk to chunk, for its memory.
  std::string stored_;
  bool sealed_ = false;
  bool failed_ = false;
  std::string failure_;
};

}  // namespace evpack::writer
