#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace evpack::harness::scanning {

inline constexpr size_t kLargestGitIndex = size_t{256} << 20;

// A path as git keeps it, in an index or a tree.
struct Tracked {
  std::string_view path;
  uint32_t mode = 0;
  // The object's name, as raw bytes.
  std::string_view id;
};

// Visits each entry of an index file, as gitformat-index(5) lays it out. `id_size` is 20 for SHA-1
// and 32 for SHA-256. Returns false if the file is malformed. An entry of a split index that
// replaces one of the shared index has an empty path.
bool ForEachInIndex(std::string_view index, size_t id_size,
                    const std::function<void(const Tracked&)>& visit);

// The first four bytes, most significant first.
inline uint32_t BigEndian(std::string_view bytes) {
  uint32_t value = 0;
  for (const char byte : bytes.substr(0, 4)) value = value << 8U | static_cast<uint8_t>(byte);
  return value;
}

// Takes a number off `bytes`, in the encoding that indexes and packs use for offsets.
uint64_t TakeOffset(std::string_view& bytes);

}  // namespace evpack::harness::scanning
