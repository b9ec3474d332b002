#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "harness/runtimes/docker/own/keepers.h"
#include "harness/runtimes/docker/own/project.h"

namespace evpack::harness {

// Lets a project's services go as their `depends_on` says. Compose cannot, since every container
// must be on record before the first of them runs.
class StartOrder {
 public:
  // Takes the conditions of the services that `keepers` holds out of the model. All must outlive
  // this.
  StartOrder(const DockerEngine& engine, Project& project, Keepers& keepers);

  // Starts the containers, of which those that are held go no further. Throws Error.
  void Up();

  // These never wait. They throw Error if a service has failed, with the end of its output.
  // Releases all that may go now, and returns whether none is left.
  bool Advance();
  // Whether it is released, and has passed its health check if it has one.
  bool IsReady(const std::string& service);
  bool IsReleased(const std::string& service) const { return !waits_.contains(service); }
  // The same, for one that has ended in any way.
  void CheckRunning(const std::string& service);

 private:
  struct Release {
    int64_t at_ns = 0;
    // The health checks that failed only because it was held.
    int64_t failures = 0;
  };

  // A health check that we asked for.
  struct Check {
    std::optional<EngineCall> call;
    int64_t next_ns = 0;
  };

  void PromptCheck(const DockerEngine::Json& container);
  DockerEngine::Json Inspect(const std::string& id) const;
  bool Meets(const std::string& service, const std::string& condition);
  bool IsHealthy(const std::string& service, const DockerEngine::Json& container);
  [[noreturn]] void GiveUpOn(const std::string& service, const DockerEngine::Json& container) const;

  const DockerEngine& engine_;
  Project& project_;
  Keepers& keepers_;
  // The `depends_on` of each that is still held.
  std::map<std::string, DockerEngine::Json> waits_;
  std::map<std::string, Release> releases_;
  // By the container's id.
  std::map<std::string, Check> checks_;
};

}  // namespace evpack::harness
