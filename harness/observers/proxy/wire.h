#pragma once

#include <cstdint>
#include <string>

namespace evpack::harness {

// The lowest `size` bytes of it, of at most 8, with the most significant first.
inline std::string InNetworkOrder(uint64_t number, size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> 8 * size);
  return bytes;
}

// Its length, in that many bytes, and then itself.
inline std::string WithLength(const std::string& bytes, size_t size) {
  return InNetworkOrder(bytes.size(), size) + bytes;
}

}  // namespace evpack::harness
