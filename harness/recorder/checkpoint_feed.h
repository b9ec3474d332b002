#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/harness.h"

namespace evpack::harness {

// Appends checkpoints to a file or a pipe. A thread of its own does the writing, since a write to a
// mount of another machine can hang whatever its flags. With an empty path it does nothing.
class CheckpointFeed {
 public:
  // Touches no file. `pack` is a resolved path, and `tell` must outlive this. Throws Error.
  CheckpointFeed(std::string path, const std::string& pack, const Tell& tell);
  CheckpointFeed(const CheckpointFeed&) = delete;
  CheckpointFeed& operator=(const CheckpointFeed&) = delete;
  ~CheckpointFeed();

  // The host paths that the sandbox must not see: the file, and each link that leads to it.
  const std::vector<std::string>& paths() const { return paths_; }

  // Call once SIGPIPE is blocked. Throws Error if the file cannot be opened.
  void Open();
  // Never waits. A note that is still unwritten gives way to this one, which covers it.
  void Send(std::string note);
  // Waits a short while for the last note to be written.
  void Drain();

 private:
  struct Shared;

  void Warn(const std::string& problem);

  std::string path_;
  const Tell& tell_;
  std::vector<std::string> paths_;
  std::string last_note_;
  int skipped_ = 0;
  // The thread shares it, and may be left behind in a write that never returns.
  std::shared_ptr<Shared> shared_;
};

}  // namespace evpack::harness
