#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/error.h"
#include "harness/runtimes/docker/own/keepers.h"
#include "harness/runtimes/docker/own/project.h"

namespace evpack::harness {

// Its message ends with the service's output, which may hold a secret and is for no record.
class ServiceFailure : public Error {
 public:
  ServiceFailure(const std::string& reason, const std::string& output)
      : Error(output.empty() ? reason : reason + "; its last output: " + output), reason_(reason) {}

  // Without that output.
  const char* reason() const { return reason_.what(); }

 private:
  Error reason_;
};

// The services that cannot be held back in a run with no proxy: each that has a way out which the
// agent lacks, since a relay's rules are read from it as it runs; each with `post_start`, which
// Compose runs; and all that those depend on. Throws Error.
std::set<std::string> EarlyServices(const DockerEngine& engine, Project& project);

// Lets a project's services go as their `depends_on` says. Compose cannot, since every container
// must be on record before the first of them runs.
class StartOrder {
 public:
  // Takes the conditions of the services that `keepers` holds out of the model. All must outlive
  // this.
  StartOrder(const DockerEngine& engine, Project& project, Keepers& keepers);

  // Starts the containers, of which those that are held go no further. Throws Error.
  void Up();

  // These never wait. They throw ServiceFailure if a service has failed.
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
  // By the container's id.
  std::map<std::string, Release> releases_;
  std::map<std::string, Check> checks_;
};

}  // namespace evpack::harness
