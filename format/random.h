#pragma once

#include <cstddef>
#include <string>

namespace evpack::format {

// Must come before any use of libsodium's keys, guarded memory or randomness. Any thread may call
// it at any time. Throws Error.
void InitSodium();

// From the system's secure generator.
std::string RandomBytes(size_t size);

}  // namespace evpack::format
