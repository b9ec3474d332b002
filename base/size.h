#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace evpack {

// Bytes, from a number and a unit in any letter case, as in "512MiB" or "1.5G". kB, MB, GB and TB
// are powers of 1000; KiB to TiB, and K, M, G and T, are powers of 1024. It fits an int64_t.
std::optional<uint64_t> ParseSize(std::string_view text);

}  // namespace evpack
