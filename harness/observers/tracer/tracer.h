#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// Watches one process tree from outside, through a seccomp filter with user notification, and
// yields `process`, `file_write`, `request` and `privilege_attempt` records. The filter also
// refuses what namespaces do not confine. It needs Linux 5.9 and no privilege.
//
//   Tracer tracer(sink);
//   if (fork() == 0) {
//     if (!tracer.Install()) _exit(126);
//     ... dup2, close, then exec bwrap ...
//   }
//   ... read the fence back, probe it, write `start` ...
//   tracer.Begin();
//   ... release the command, wait for it or stop it, see that no process is left ...
//   const uint64_t dropped = tracer.Finish();
//   ... write `stop_confirmation` and `source_end` ...
//
// The filter goes on before bubblewrap so that the sandbox's init is under it too: the agent could
// otherwise attach to that process and act through it unseen.
class Tracer {
 public:
  // Gets a record with only its body set, which it may change or move from. It is called on the
  // tracer's own thread while the agent's call waits (for a `process`, just after the exec), so it
  // must be quick and do its own locking. If it throws, the record counts as dropped.
  using Sink = std::function<void(v1::Record&)>;

  // Builds the filter and starts the thread, which blocks all signals. Throws Error.
  explicit Tracer(Sink sink, Reading reading = nullptr);
  ~Tracer();

  // Puts the calling process and all its descendants under the filter, and sets no_new_privs. Call
  // it once, in a forked child, before that child closes or renumbers any descriptor. It is
  // async-signal-safe and leaves nothing open across exec. On failure, errno says why.
  [[nodiscard]] bool Install() const noexcept;

  // Recording starts with the next exec, which is the `process` with parent 0. Until then calls go
  // through unrecorded, so bubblewrap can build the sandbox and a probe meets the real network.
  void Begin();

  // Yields what is pending, ends the thread and returns `SourceEnd.dropped`. The sink is never
  // called afterwards. Call it once the processes are gone: a survivor's watched calls fail with
  // ENOSYS from then on, as they do if this process dies. A second call returns the same number.
  uint64_t Finish();

  // For `Source.blind_spots`.
  static std::vector<std::string> BlindSpots();

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace evpack::harness
