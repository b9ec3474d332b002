#pragma once

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "harness/runtimes/docker/engine.h"
#include "harness/system/latch.h"

namespace evpack::harness {

// A piece of a container's output, as an engine sends it when there is no terminal.
struct OutputFrame {
  bool is_error = false;
  std::string bytes;
};

// Takes the first one out of `stream`, if it is whole.
std::optional<OutputFrame> TakeFrame(std::string& stream);

// A command in a running container, with our standard streams, as `docker exec -i` has it. A
// thread of its own passes them on, so a slow reader holds up nothing else.
class Execution {
 public:
  // `engine` must outlive this. `variables` are added to the container's. Throws Error.
  Execution(const DockerEngine& engine, const std::string& container,
            const std::vector<std::string>& command, const std::vector<std::string>& variables);
  ~Execution() { Finish(); }

  // Readable once the command has ended, and all its output is passed on.
  int ended() const { return ended_.fd(); }
  // Stops passing. Returns the command's status, if it was seen to end.
  std::optional<int> Finish();

 private:
  // Each returns false if it is not to go on.
  bool PassStreams();
  bool Show(const OutputFrame& frame);
  void AwaitStatus();

  const DockerEngine& engine_;
  const std::string id_;
  EngineCall call_;
  const Latch ended_;
  const Latch quit_;
  std::optional<int> status_;
  std::thread thread_;
};

}  // namespace evpack::harness
