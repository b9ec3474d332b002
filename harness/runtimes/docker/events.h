#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// The engine's word of all that can change the fence of a container once it is created.
class EngineEvents {
 public:
  struct Event {
    enum Kind { kJoined, kLeft, kMounted, kStarted };

    Kind kind = kStarted;
    // Its id.
    std::string container;
    // The id of the network that it joined or left, or the name of the volume that it mounted.
    std::string object;
  };

  // From now on. Throws Error.
  explicit EngineEvents(const DockerEngine& engine);

  // Readable when there is something to take, and -1 once the stream is lost.
  int fd() const { return stream_ ? stream_->fd() : -1; }
  // It never waits.
  std::vector<Event> Take();

 private:
  std::optional<EngineCall> stream_;
  std::string partial_;
};

}  // namespace evpack::harness
