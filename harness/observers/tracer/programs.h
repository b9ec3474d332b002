#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <unordered_map>

#include "base/file.h"
#include "evpack/v1/activity.pb.h"
#include "harness/observers/tracer/task.h"

namespace evpack::harness::tracing {

// Knows which program each thread runs.
//
// Forks and exits are not watched, because a signal can make a watched call fail with EINTR and
// shells do not expect that of them. A new thread is recognised by its layout instead, which still
// names its program when its parent has gone or has become something else.
class Programs {
 public:
  // A call to exec whose result is not known yet.
  struct Exec {
    pid_t tid = 0;
    pid_t group = 0;
    uint64_t group_started = 0;
    uint64_t parent = 0;
    std::string path;
    TaskState before;
    // Reads as empty once the memory that the caller had is gone.
    Fd memory;
    // The file could be run. This decides when the caller is gone before the result is seen.
    bool runnable = false;
  };

  explicit Programs(std::function<void(v1::Process)> started) : started_(std::move(started)) {}

  // The `Process.id` of a thread that waits in a watched call, or 0 before the first program.
  uint64_t Identify(pid_t tid);

  // Describes the exec in which an identified thread waits. Throws Unreadable.
  Exec Prepare(pid_t tid, std::string path);
  // The exec was let through.
  void Expect(Exec exec) { pending_.push_back(std::move(exec)); }

  bool expecting() const { return !pending_.empty(); }
  // Reports the expected programs that have started by now.
  void Settle();

 private:
  using Clock = std::chrono::steady_clock;
  struct Task {
    pid_t group = 0;
    uint64_t started = 0;
    Layout layout{};
    uint64_t program = 0;
    Clock::time_point checked;
  };

  Task& Find(pid_t tid);
  uint64_t Inherited(pid_t group, const TaskState& state);
  // Whether the result is now known. `returned` says that the caller has made another call.
  bool Resolve(const Exec& exec, bool returned);
  uint64_t Report(const Exec& exec);

  std::function<void(v1::Process)> started_;
  std::unordered_map<pid_t, Task> tasks_;
  std::map<Layout, uint64_t> by_layout_;
  std::list<Exec> pending_;
  uint64_t last_id_ = 0;
};

}  // namespace evpack::harness::tracing
