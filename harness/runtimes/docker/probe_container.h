#pragma once

#include <string>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "harness/runtimes/docker/engine.h"

// Running the static probe in containers. Everything here throws Error.
namespace evpack::harness {

// A container of our own, whose only program is the probe. Destroying this removes it.
class ProbeContainer {
 public:
  static constexpr const char* kLabel = "evpack.probe";

  // `engine` must outlive this. `settings` are the engine's `HostConfig`.
  ProbeContainer(const DockerEngine& engine, const std::string& image,
                 const DockerEngine::Json& settings, const std::vector<std::string>& arguments);
  ProbeContainer(const ProbeContainer&) = delete;
  ProbeContainer& operator=(const ProbeContainer&) = delete;
  ~ProbeContainer();

  const std::string& id() const { return id_; }
  void Start() const;

 private:
  const DockerEngine& engine_;
  std::string id_;
};

// As ProbeDirectly, from the network of a running container.
std::vector<v1::Probe> ProbeFromContainer(const DockerEngine& engine, const std::string& id);

}  // namespace evpack::harness
