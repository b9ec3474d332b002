#pragma once

#include <array>
#include <thread>
#include <vector>

#include "harness/system/process.h"

namespace evpack::harness {

// Our standard input, output and error, in a form that is safe to give to the agent. Through
// /proc/self/fd it could reopen a file for writing, change its mode, walk from a directory, or
// write into a pipe that a shell reads its script from; and it could aim a socket elsewhere. So all
// but terminals and unnamed output pipes go through a pipe of ours.
//
// SIGPIPE must be blocked, and descriptors 0 to 2 open.
class StandardStreams {
 public:
  // Unless `connected`, the agent reads nothing and its output is thrown away.
  explicit StandardStreams(bool connected);
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  // Waits until all output is delivered, so the processes that write it must be gone.
  ~StandardStreams();

  // The agent's three descriptors. Call it once.
  std::array<Fd, 3> Take() { return std::move(ends_); }
  // The destructor is then to wait only a moment for output that nobody reads.
  void GiveUpOnReaders() { patient_ = false; }

 private:
  Fd Input(Fd from);
  Fd Output(Fd to);

  std::array<Fd, 3> ends_;
  Pipe done_;
  // Each pump of output holds a copy of the writing end.
  Pipe delivered_;
  bool patient_ = true;
  std::jthread input_;
  std::vector<std::jthread> outputs_;
};

}  // namespace evpack::harness
