#pragma once

#include <vector>

#include "base/file.h"

namespace evpack::harness {

// A sandbox in whose network the harness can listen and connect. That is all that a proxy or a
// probe needs of a runtime.
class NetworkHost {
 public:
  // As socket(2) takes them.
  struct SocketKind {
    int family;
    int type;
  };

  // Sockets of ours in the sandbox's network namespace. Several cost no more than one. Any thread
  // may call it. Throws Error.
  virtual std::vector<Fd> Sockets(const std::vector<SocketKind>& kinds) const = 0;
  Fd Socket(int family, int type) const { return std::move(Sockets({{family, type}}).front()); }

 protected:
  ~NetworkHost() = default;
};

// As NetworkHost::Sockets, for one who may join that network namespace.
std::vector<Fd> SocketsIn(const Fd& network, const std::vector<NetworkHost::SocketKind>& kinds);

}  // namespace evpack::harness
