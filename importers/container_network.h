#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "importers/container.h"

// Where a container's network leads.
namespace evpack::importers {

// A policy names the host by this, since the engine picks the gateway's address.
inline constexpr const char* kHost = "docker-host";

struct ContainerEngine {
  // From `--as`. Throws Error.
  explicit ContainerEngine(const FenceQuery& query);

  // False if its version is not known.
  bool Before(const Version& other) const { return version && *version < other; }

  bool podman() const { return name == "podman"; }

  std::string name = "docker";
  std::optional<Version> version;
  std::string version_text;
  // Whether the host is known to drop packets whose source it has no route to.
  bool filters_sources = false;
  // The version of Podman's name server, if it is known.
  std::optional<Version> aardvark;
};

// Sets `raw_senders` of each network.
void NoteRawSenders(Containers& all, const ContainerEngine& engine);

// The exits of one container.
class Routes {
 public:
  // `fence` must outlive this. With a `doubt`, no route is sure.
  Routes(v1::Fence& fence, std::string prefix, std::string doubt)
      : fence_(fence), prefix_(std::move(prefix)), doubt_(std::move(doubt)) {}

  void Open(v1::Exit::Channel channel, const v1::Origin& origin, const std::string& unsure = "");
  void OpenAll(const v1::Origin& origin, const std::string& unsure);

 private:
  v1::Fence& fence_;
  std::string prefix_;
  std::string doubt_;
  std::map<v1::Exit::Channel, v1::Exit*> exits_;
};

v1::Relay& AddRelay(v1::Fence& fence, const std::string& name, v1::Relay::Kind kind,
                    const v1::Origin& origin);

bool ReachesHost(const ContainerNetwork& network, const ContainerEngine& engine);

// Adds what a container reaches by being on the network, which it joins at `origin`.
std::vector<Warning> AddNetwork(const ContainerNetwork& network, const v1::Origin& origin,
                                const ContainerEngine& engine, Routes& routes, v1::Fence& fence);

}  // namespace evpack::importers
