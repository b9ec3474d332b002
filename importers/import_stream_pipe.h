#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace evpack::importers {

// Throws Error unless `path` is a FIFO, or `-` with a pipe or a socket as standard input.
void RequirePipe(const std::string& path);

// While one lives, SIGINT, SIGTERM and SIGHUP end FollowPipe and not the process.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();
};

struct PipeReader {
  std::function<void(std::string_view)> take;
  // Called about each second.
  std::function<void()> tick;
  // Asked while nobody has the pipe open: is its writer known to be gone for good?
  std::function<bool()> writer_exited;
};

enum class PipeEnd {
  kClosed,
  // It is closed, and was once before.
  kReopened,
  kInterrupted,
};

// Opens the pipe and reads it to its end. A writer that closes it has two seconds to open it again.
PipeEnd FollowPipe(const std::string& path, const PipeReader& reader);

}  // namespace evpack::importers
