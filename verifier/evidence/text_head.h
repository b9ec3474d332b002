#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace evpack::verifier {

// The first 15 bytes of a text, as two numbers that sort as texts do.
class TextHead {
 public:
  // A prefix stands for every text that starts with it.
  TextHead(std::string_view text, bool is_prefix) {
    std::array<uint64_t, 2> halves{};
    if (text.size() >= sizeof halves) {
      std::memcpy(halves.data(), text.data(), sizeof halves);
    } else {
      text.copy(reinterpret_cast<char*>(halves.data()), text.size());
    }
    if constexpr (std::endian::native == std::endian::little) {
      for (uint64_t& half : halves) half = __builtin_bswap64(half);
    }
    high_ = halves[0];
    low_ = (halves[1] & ~kTag) | (is_prefix && text.size() <= kBytes ? kWholePrefix : 0) |
           std::min(text.size(), kBytes);
  }

  // Unless they tie, this is the order of the texts.
  bool Before(const TextHead& other) const {
    // Without a branch, which a search would mispredict.
    const auto bit = [](bool value) { return static_cast<unsigned>(value); };
    return (bit(high_ < other.high_) | (bit(high_ == other.high_) & bit(low_ < other.low_))) != 0;
  }
  bool Ties(const TextHead& other) const {
    return ((high_ ^ other.high_) | ((low_ ^ other.low_) & ~kTag)) == 0;
  }

  // This holds the whole of a prefix, and the other text starts with it.
  bool SurelyStarts(const TextHead& other) const {
    const uint64_t high = high_ ^ other.high_;
    const size_t same_bits =
        high != 0 ? std::countl_zero(high) : 64 + std::countl_zero(low_ ^ other.low_);
    return (low_ & kWholePrefix) != 0 && size() <= std::min(same_bits / 8, other.size());
  }

 private:
  static constexpr size_t kBytes = 15;
  // The last byte says how many of the others are text, and whether they are a whole prefix.
  static constexpr uint64_t kTag = 0xFF;
  static constexpr uint64_t kWholePrefix = 0x10;

  size_t size() const { return low_ & kBytes; }

  uint64_t high_;
  uint64_t low_;
};

}  // namespace evpack::verifier
