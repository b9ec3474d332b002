#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <string>

#include "base/file.h"
#include "harness/observers/tracer/tracer.h"
#include "harness/runtimes/bubblewrap/spec.h"
#include "harness/system/process.h"

namespace evpack::harness {

// One bwrap process. The sandbox's init is a shell that holds the command back until Release, and
// exits if we die first. (bwrap's own --block-fd starts the command then, and bwrap's own init
// shows the host's bwrap program, on a writable mount, as /proc/1/exe.)
class Bubblewrap {
 public:
  // Returns once the sandbox is built. Throws Error, with the fix, if it cannot be. The sandbox
  // dies with the calling thread. `afterwards` is for the Watchdog, and may be null.
  Bubblewrap(const Spec& spec, const Tracer& tracer, std::array<Fd, 3> streams,
             const std::function<void()>& afterwards);
  Bubblewrap(const Bubblewrap&) = delete;
  Bubblewrap& operator=(const Bubblewrap&) = delete;
  ~Bubblewrap() { Abandon(); }

  const std::string& version() const { return version_; }
  // The sandbox's first process, as the host numbers it.
  pid_t init() const { return init_; }
  const Fd& pidfd() const { return pidfd_; }

  void Release();
  // The command's status as a shell reports it. Call it once, after init has exited.
  int Wait();

 private:
  void AwaitGate(const Fd& info);
  void Abandon();

  Watchdog watchdog_;
  const bool tidies_;
  std::string version_;
  Fd gate_;
  pid_t monitor_ = -1;
  pid_t init_ = -1;
  Fd pidfd_;
};

}  // namespace evpack::harness
