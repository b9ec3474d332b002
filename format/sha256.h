#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

namespace evpack::format {

using Digest = std::array<char, 32>;

// The hash of the pieces laid end to end.
Digest Sha256(std::initializer_list<std::string_view> pieces);

inline std::string_view View(const Digest& digest) { return {digest.data(), digest.size()}; }

}  // namespace evpack::format
