#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// The engine's word of all that can change the fence of a container once it is created.
class EngineEvents {
 public:
  struct Event {
    enum Kind { kJoined, kLeft, kMounted, kStarted, kCommand, kCopy };

    Kind kind = kStarted;
    // Its id.
    std::string container;
    // The id of the network that it joined or left, or the name of the volume that it mounted.
    // Podman gives a network's name. It reports no mounts, nor the networks joined at a start.
    std::string object;
    int64_t wall_ns = 0;
    // The container is a probe or a drill of some `evpack`.
    bool ours = false;
    // With its arguments, if the engine names it. It may hold a secret.
    std::string command;
  };

  // From now on. `engine` must outlive this. Throws Error. With `entries`, it also gives the
  // commands that are run in containers and, but for Podman, the copies into them.
  explicit EngineEvents(const DockerEngine& engine, bool entries = false);

  // Readable when there is something to take, and -1 once the stream is lost.
  int fd() const { return stream_ ? stream_->fd() : -1; }
  // It never waits.
  std::vector<Event> Take();
  // Podman's stream follows a log, and may lag behind what has been done. This asks for the rest,
  // which the next Take then gives.
  void CatchUp();

 private:
  void Parse(const std::string& line, std::vector<Event>& events);

  const DockerEngine& engine_;
  std::string request_;
  // For Podman: what CatchUp got, and the events that were given, which it gets again.
  std::string late_;
  std::set<std::string> given_;
  std::optional<EngineCall> stream_;
  std::string partial_;
};

}  // namespace evpack::harness
