#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace evpack::format {

using Digest = std::array<char, 32>;

// Hashes bytes as they come.
class Hasher {
 public:
  Hasher();

  void Add(std::string_view bytes);
  // Of all so far.
  Digest Sum() const;

 private:
  // Room for the state of either library.
  alignas(uint64_t) std::array<char, 112> state_;
};

// The hash of the pieces laid end to end.
Digest Sha256(std::initializer_list<std::string_view> pieces);

inline std::string_view View(const Digest& digest) { return {digest.data(), digest.size()}; }

}  // namespace evpack::format
