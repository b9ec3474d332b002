#pragma once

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
  };

  // From now on. Throws Error.
  explicit Intrusions(const DockerEngine& engine);

  // Readable when there is something to take, and -1 once the stream is lost.
  int fd() const { return stream_ ? stream_->fd() : -1; }
  // It never waits.
  std::vector<Event> Take();

  // The `command` of an inspected container's health check, if it has one.
  static std::optional<std::string> HealthCheckOf(const DockerEngine::Json& container);

 private:
  std::optional<EngineCall> stream_;
  std::string partial_;
};

}  // namespace evpack::harness
