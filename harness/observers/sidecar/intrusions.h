#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// The engine's word of what is done to containers from outside.
class Intrusions {
 public:
  struct Event {
    enum Kind { kCommand, kCopy, kStart, kJoin };

    Kind kind = kCommand;
    // Its id.
    std::string container;
    // With its arguments, if the engine names it. It may hold a secret.
    std::string command;
    int64_t wall_ns = INT64_MAX;
  };

  // From now on. `engine` must outlive this. Throws Error.
  explicit Intrusions(const DockerEngine& engine);

  // Readable when there is something to take, and -1 once the stream is lost.
  int fd() const { return stream_ ? stream_->fd() : -1; }
  // It never waits.
  std::vector<Event> Take();
  // Podman's stream can lag. This has the next Take give, again if need be, all since that time.
  void CatchUp(int64_t since_wall_ns);

  // The `command` of an inspected container's health check, if it has one.
  static std::optional<std::string> HealthCheckOf(const DockerEngine::Json& container);

 private:
  const DockerEngine& engine_;
  std::optional<EngineCall> stream_;
  std::string partial_;
  std::string late_;
};

}  // namespace evpack::harness
