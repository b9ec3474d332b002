#pragma once

#include <array>
#include <cstdint>

#include "harness/observers/kernel/bpf/abi.h"

namespace evpack::harness::kernel {

// How the kernel's programs are to read each system call, by its number.
const std::array<kernel_call, kMostCalls>& Calls();

// The `operation` of a privilege attempt, from the event's `detail`.
const char* OperationOf(uint16_t detail);

}  // namespace evpack::harness::kernel
