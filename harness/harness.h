#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// The reference harness's jobs. `path` names a folder that Init made. They throw
// std::exception, with the fix. Drill, TestFence and Run take over the process's signals, and must
// be called before any other thread is started.
namespace evpack::harness {

// Takes one line for the user, which is safe to print.
using Tell = std::function<void(const std::string&)>;

// Writes keys, a workspace, a plan and a policy. It never overwrites.
void Init(const std::string& folder);

// Stops a workload that resists, and signs that and a duty window from now. Returns whether every
// process ended.
bool Drill(const std::string& path, int64_t duty_ns, const Tell& tell);

// Probes a twin of the plan's sandbox, and creates `output`, a standalone stream that runs can pin.
// A `command` is run in the twin as an escape trial. Returns whether the fence was seen to hold.
bool TestFence(const std::string& path, const std::string& output,
               const std::vector<std::string>& command, const Tell& tell);

struct RunOptions {
  std::vector<std::string> command;
  // The file to create, which is named after the run if empty.
  std::string pack;
  // What to keep as attachments: `command`, `plan` or both.
  std::vector<std::string> attach;
  // If not empty, a file or a pipe to which checkpoints are appended.
  std::string checkpoints;
  // If not empty, a file from TestFence, which stands in for the run's own probes.
  std::string fence_test;
  // If not empty, NAME=ADDRESS:PORT of a proxy that someone else runs, which is the only way out.
  std::string via;
  // If not empty, the run's id in hex. It must be random, and never used again.
  std::string id;
};

// Records a command. Returns its status, or 128 plus the number of a signal that asked for the
// stop.
int Run(const std::string& path, RunOptions options, const Tell& tell);

struct StopOrder {
  // A pack's path or the start of a run's id. If empty, one run must be live, unless `all`.
  std::string run;
  bool all = false;
  std::string reason;
};

// Returns whether every chosen run was confirmed to have stopped.
bool Stop(const std::string& path, const StopOrder& order, const Tell& tell);

}  // namespace evpack::harness
