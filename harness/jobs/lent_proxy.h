#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/jobs/container_proxy.h"
#include "harness/runtimes/docker/rewiring.h"

namespace evpack::harness {

// The plan's proxy, in containers that someone else started.
class LentProxy : public Part {
 public:
  // A container that has a network namespace of its own, or is the first to be named in one.
  struct Client final : NetworkHost {
    std::vector<Fd> Sockets(const std::vector<SocketKind>& kinds) const override {
      return SocketsIn(network, kinds);
    }

    std::string name;
    std::string id;
    Fd network;
  };

  LentProxy(Recorder& recorder, ProxyFittings& fittings, std::list<Client> clients,
            std::vector<std::string> variables, const WatchedContainers& watched);

  // Takes the sandbox, which is among these inspected containers, off its open networks, or warns
  // that it cannot. Throws Error if it fails midway.
  void Seclude(const DockerEngine& engine, std::vector<DockerEngine::Json> containers,
               DockerRuntime& runtime);
  // Opens the exits. Returns the variables with which a command uses them. Throws Error.
  std::map<std::string, std::string> Start(const v1::Plan& plan);

 private:
  Recorder& recorder_;
  const ProxyFittings& fittings_;
  const std::list<Client> clients_;
  const std::vector<std::string> variables_;
  Network& network_;
  std::optional<Rewiring> rewiring_;
};

// Null if the plan has no proxy, or, with a warning, if it cannot be served there. The containers
// then have what they had. Throws Error.
LentProxy* LendProxy(Recorder& recorder, const DockerEngine& engine,
                     const std::vector<std::string>& containers, const WatchedContainers& watched,
                     bool seclude);

}  // namespace evpack::harness
