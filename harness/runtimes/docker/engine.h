#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "harness/runtimes/docker/engine_call.h"

namespace evpack::harness {

// A client for the Docker or Podman engine of this machine, through the unix socket that
// $DOCKER_HOST names or else the usual one. Calls throw Error if the engine does not answer in
// time, or refuses. A `request` is a method and a target, as in "GET /version".
//
// Calls share no connection and take no lock, so any number of threads may make them at once, and
// so may a forked child.
class DockerEngine {
 public:
  using Json = nlohmann::json;

  // What the targets of Podman's own API start with.
  static constexpr const char* kPodmanApi = "/v4.0.0/libpod";

  // Throws Error for any other engine, whose answers may mean something else.
  DockerEngine();

  // With links resolved.
  const std::string& socket() const { return socket_; }
  const std::string& version() const { return version_; }
  bool podman() const { return podman_; }
  // As an enforcer.
  const char* name() const { return podman_ ? "podman" : "docker"; }
  // The folder in /proc of the process that made the socket, if it is to be seen here. Podman may
  // leave any thread, even its first, in a container's namespaces. So this is the folder of a
  // thread that is where most of them are.
  Fd Process() const;

  // Sends a request without waiting, so that several can be under way.
  EngineCall Send(std::string_view request, std::string_view body = "",
                  std::string_view type = "application/json") const;

  // The body of a successful answer.
  std::string Call(std::string_view request, std::string_view body = "",
                   std::string_view type = "application/json") const;
  // The same, for an answer that must be a JSON object.
  Json CallForObject(std::string_view request, std::string_view body = "") const;
  // Nothing if the engine knows no such object.
  std::optional<Json> Inspect(const std::string& target) const;
  // The same for a container's id or name.
  std::optional<Json> FindContainer(const std::string& id) const;
  // The same in Podman's own form: what it tells Docker's clients leaves out a
  // container's runtime, and a network's bridge and routes.
  std::optional<Json> InspectContainer(const std::string& id) const;
  std::optional<Json> InspectNetwork(const std::string& id) const;

  // What the engine says of a path in a container, which may have ended: its `size`, `mtime` and
  // `linkTarget`. Null if there is no such thing.
  Json StatIn(const std::string& container, const std::string& path) const;
  // When the file at that path of a container was last modified, if the engine can tell.
  std::optional<int64_t> ModifiedIn(const std::string& container, std::string path) const;

  // Whether the engine's own resolv.conf is seen to have named no server on loopback since then.
  // Looking takes the engine's user, or root.
  bool ResolverOffLoopbackSince(int64_t wall_ns) const;

  // For one segment of a target, or one value of its query.
  static std::string Escape(std::string_view text);
  // The member at a JSON pointer, or null.
  static const Json& At(const Json& object, const std::string& pointer);
  // The same for text, or empty.
  static std::string TextAt(const Json& object, const std::string& pointer);

 private:
  std::string BodyOf(std::string body, unsigned status, std::string_view request) const;

  std::string socket_;
  std::string version_;
  bool podman_ = false;
};

}  // namespace evpack::harness
