#pragma once

#include <poll.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "harness/system/latch.h"
#include "rules/host.h"

// The proxy's sockets. None blocks, and every wait can be ended from another thread.
namespace evpack::harness {

struct Endpoint {
  // An IPv4-mapped address from a lookup stays an IPv6 one.
  rules::Host address;
  uint32_t port = 0;
};

// Waits for an event on one or two descriptors. Throws Error once `stop` is set, or MonoNow passes
// `deadline`. So do the functions below that take these.
void Await(std::span<pollfd> descriptors, const Latch& stop, int64_t deadline);
void Await(int fd, short events, const Latch& stop, int64_t deadline);

// Makes a socket non-blocking, and prompt with small writes.
void Prepare(int fd);

// Empty if the name does not resolve.
std::vector<Endpoint> LookUp(const std::string& name, uint32_t port, const Latch& stop);
// Tries each in turn. Throws Error if none answers.
Fd Connect(const std::vector<Endpoint>& endpoints, const Latch& stop);

}  // namespace evpack::harness
