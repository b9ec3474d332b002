#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "base/file.h"

namespace evpack::harness {

// How another process can kill a sandbox with no help from ours.
struct LastResort {
  // Each gets SIGKILL.
  std::vector<int> pidfds;
  // Each runs in a forked child, which has none of our threads.
  std::vector<std::function<void()>> calls;
  // The descriptors that they need.
  std::vector<int> others;
};

// A process that kills the sandbox unless it is fed in time. It does so too when this object is
// destroyed or our process dies, so no fault of the recorder leaves the agent running.
class DeadMan {
 public:
  // The wait starts now. Throws Error.
  DeadMan(int64_t wait_ns, const LastResort& resort);
  DeadMan(const DeadMan&) = delete;
  DeadMan& operator=(const DeadMan&) = delete;
  ~DeadMan();

  // Starts the wait anew. It never waits itself.
  void Feed() const;
  // Becomes readable just before the process kills, or when it is gone.
  int fd() const { return line_.get(); }

 private:
  Fd line_;
  pid_t child_ = -1;
};

}  // namespace evpack::harness
