#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "format/keys.h"

namespace evpack::format {

inline constexpr uint32_t kVersion = 1;
inline constexpr uint32_t kKnownFeatures = 0;
inline constexpr size_t kStreamIdSize = 16;

// Every version of the format starts a stream with this header and a checkpoint over it alone.
struct StreamHeader {
  uint32_t version = kVersion;
  // Bits that a reader must understand.
  uint32_t features = 0;
  // It belongs to no run, and plans can pin it.
  bool standalone = false;
  // 16 random bytes: the run's id, or a standalone stream's own.
  std::string id;
  std::string name;
  PublicKey key;

  // `evpack/<id in hex>/<name>`.
  std::string Origin() const;
};

// Throws Error unless `name` is 1 to 64 of a-z, 0-9, `.`, `_` and `-`.
void CheckStreamName(std::string_view name);

// Returns the whole frame.
std::string EncodeHeader(const StreamHeader& header);
// Reads a frame's body, whatever its version and features. Throws Error.
StreamHeader DecodeHeader(std::string_view body);

}  // namespace evpack::format
