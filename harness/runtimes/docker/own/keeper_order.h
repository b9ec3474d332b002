#pragma once

#include <sys/socket.h>

#include "harness/system/parcel.h"

// What evpack and a keeper say to each other.
namespace evpack::harness {

// What the safe exit writes to, in any sandbox.
inline constexpr const char* kSafeExitMark = "/etc/evpack/safe-exit-taken";

// Asks for a Parcel with a socket of the container's network. With no family, it lets the container
// go.
struct KeeperOrder {
  int family = AF_UNSPEC;
  int type = 0;
};

}  // namespace evpack::harness
