#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"
#include "harness/runtimes/docker/own/hub.h"

namespace evpack::harness {

// The names and addresses by which these inspected containers know each other.
std::vector<std::string> HostsAmong(const std::vector<DockerEngine::Json>& containers);

// Moves running containers from the engine's open networks to a Hub, where they keep their
// addresses and their names for each other. Seclusion does that for a project before it starts.
// It needs root. The engine is given nothing that would have to be removed.
class Rewiring {
 public:
  // Changes nothing. `containers` are as inspected, and `engine` must outlive this. Throws Error if
  // they could not be moved.
  Rewiring(const DockerEngine& engine, const std::vector<DockerEngine::Json>& containers);

  // Returns the ids of those that it moved. Their interfaces on the open networks are gone, so no
  // connection through those carries on. Throws Error.
  std::vector<std::string> Apply();

 private:
  struct Moved final : NetworkHost {
    std::vector<Fd> Sockets(const std::vector<SocketKind>& kinds) const override {
      return SocketsIn(network, kinds);
    }

    std::string id;
    Fd network;
    Fd root;
    // The networks that it is to leave.
    std::vector<std::string> open;
    Plug plug;
    // What its /etc/hosts gains.
    std::string hosts;
    // Whether the engine's name server is then of no more use to it.
    bool drops_resolver = false;
  };

  const DockerEngine& engine_;
  std::list<Moved> moved_;
  std::optional<Hub> hub_;
};

}  // namespace evpack::harness
