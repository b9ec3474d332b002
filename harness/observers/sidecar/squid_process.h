#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/observers/sidecar/socket_table.h"

namespace evpack::harness {

// A running Squid that is all that listens in its container, as this machine's /proc shows it.
struct SquidProcess {
  // Nothing if the container runs no Squid. Throws Error, with the reason, if it runs one that
  // cannot be seen or is not alone. It waits a little for a Squid that does not listen yet.
  static std::optional<SquidProcess> In(const DockerEngine& engine, const std::string& id);

  // What each of its descriptors leads to, as in `socket:[7]`. Empty once it is exiting.
  std::map<int, std::string> Descriptors() const;
  // The inodes of its TCP sockets, by descriptor.
  std::map<int, uint64_t> TcpSockets() const;
  // A copy of one, which is invalid if the descriptor is now something else.
  Fd Borrow(int descriptor, uint64_t inode) const;
  // Whether it is alive, and has done all that it can do for now.
  bool IsIdle() const;

  // These throw Error. The absolute path of its configuration, in the container.
  std::string ConfigPath() const;
  // The wall time by which it had read that, give or take milliseconds.
  int64_t ConfiguredAt() const;

  std::string container;
  // The container's first process, and the one that serves.
  ContainerProcess first;
  ContainerProcess server;
  Fd pidfd;
  SocketTable sockets;
  // Its ports, and the inodes of all that is exposed. It opens new ones when it is reconfigured.
  std::vector<SocketTable::Entry> listeners;
  std::set<uint64_t> exposed;
};

}  // namespace evpack::harness
