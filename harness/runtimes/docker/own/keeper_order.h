#pragma once

#include <sys/socket.h>

#include "harness/system/parcel.h"

// What evpack and a keeper say to each other, while that holds its container back.
namespace evpack::harness {

// Asks for a Parcel with a socket of the container's network. With no family, it lets the container
// go.
struct KeeperOrder {
  int family = AF_UNSPEC;
  int type = 0;
};

}  // namespace evpack::harness
