#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "harness/observers/sidecar/container_files.h"
#include "harness/observers/sidecar/squid_process.h"

namespace evpack::harness {

// What a Squid adds to its access log from now on. It can be read after the container is gone.
class LogTail {
 public:
  // `path` is a file in the container, or a name for its standard output. Throws Error.
  LogTail(const DockerEngine& engine, const std::string& container, const ContainerFiles& files,
          const std::string& path);

  // The next bytes, or none for now. It never waits, and throws Error if some are lost.
  std::string Take();
  // Waits a little for output that a dead container left with the engine. Returns false once no
  // more can come, and throws Error if the engine does not say so by `until`.
  bool AwaitRest(int64_t until) const;
  // Whether this is still where Squid logs, as it is not after a rotation. Any thread may ask.
  bool IsWrittenBy(const SquidProcess& squid) const;

 private:
  std::string TakeOutput();

  Fd file_;
  std::optional<EngineCall> output_;
  std::atomic<bool> output_ended_ = false;
  // Without a terminal, the engine puts a header before each piece.
  bool framed_ = true;
  std::string frames_;
};

}  // namespace evpack::harness
