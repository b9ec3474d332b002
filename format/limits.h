#pragma once

#include <cstddef>

// No writer exceeds these, and a reader refuses what does.
namespace evpack::format {

inline constexpr size_t kMiB = size_t{1} << 20;

inline constexpr size_t kMaxRecord = 8 * kMiB;
inline constexpr size_t kMaxChunkRaw = 16 * kMiB;
// Leaves room for what zstd adds to bytes that do not compress.
inline constexpr size_t kMaxChunkStored = 17 * kMiB;
inline constexpr size_t kMaxAttachment = 64 * kMiB;
// From the end of one checkpoint to the start of the next.
inline constexpr size_t kMaxUnsigned = 128 * kMiB;
inline constexpr size_t kMaxStreams = 1024;

inline constexpr size_t kMaxStreamName = 64;
inline constexpr size_t kMaxKeyName = 128;
inline constexpr size_t kMaxAttachmentName = 4096;
inline constexpr size_t kMaxNote = 1024;

}  // namespace evpack::format
