#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace evpack::harness {

// Those in one of the kernel's masks, as in `CAP_SYS_ADMIN`. One that is unknown has its number.
std::vector<std::string> CapabilityNames(uint64_t mask);

}  // namespace evpack::harness
