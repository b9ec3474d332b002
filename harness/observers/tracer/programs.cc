#include "harness/observers/tracer/programs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "harness/system/process.h"

namespace evpack::harness::tracing {
namespace {

// The kernel hands out ids in a cycle, which takes far longer than this to come round.
constexpr std::chrono::milliseconds kIdStaysUnique{5};

// Errs towards yes.
bool IsRunnable(pid_t tid, const std::string& path) {
  // Links there mean something else to us than to the caller.
  if (path.starts_with("/proc/") || path.starts_with("/dev/") || path.ends_with(" (deleted)")) {
    return true;
  }
  const Fd root(open(fmt::format("/proc/{}/root", tid).c_str(), O_PATH | O_CLOEXEC));
  if (!root) return true;
  const Fd file = OpenInRoot(root, path, O_PATH);
  if (!file) return errno != ENOENT && errno != ENOTDIR && errno != EACCES;
  struct stat status {};
  return fstat(file.get(), &status) != 0 || (S_ISREG(status.st_mode) && (status.st_mode & 0111));
}

// Any one sign is enough. Without address randomisation the layout can repeat, and after vfork the
// old memory lives on in the parent.
bool Succeeded(const Programs::Exec& exec, const TaskState& now) {
  char byte = 0;
  return now.layout != exec.before.layout || (exec.before.forked && !now.forked) ||
         (exec.memory && pread(exec.memory.get(), &byte, 1, 0) == 0);
}

}  // namespace

uint64_t Programs::Identify(pid_t tid) {
  const pid_t group = Find(tid).group;
  pending_.remove_if(
      [&](const Exec& exec) { return exec.group == group && Resolve(exec, exec.tid == tid); });
  return tasks_[tid].program;
}

Programs::Task& Programs::Find(pid_t tid) {
  const Clock::time_point now = Clock::now();
  Task& task = tasks_[tid];
  if (task.group != 0 && now - task.checked < kIdStaysUnique) return task;
  const auto state = ReadState(tid);
  if (!state) return task;
  if (task.group == 0 || task.started != state->started) {
    task = {};
    const auto group = static_cast<pid_t>(StatusNumber(tid, "Tgid"));
    const uint64_t program = Inherited(group, *state);
    task = {group, state->started, state->layout, program};
  }
  task.checked = now;
  return task;
}

uint64_t Programs::Inherited(pid_t group, const TaskState& state) {
  if (!by_layout_.contains(state.layout)) Settle();
  // Relatives come first, since programs can share a layout where addresses are not randomised.
  for (const pid_t relative : {group, state.parent}) {
    const auto found = tasks_.find(relative);
    if (found != tasks_.end() && found->second.layout == state.layout) return found->second.program;
  }
  if (const auto found = by_layout_.find(state.layout); found != by_layout_.end()) {
    return found->second;
  }
  if (const auto found = tasks_.find(state.parent); found != tasks_.end()) {
    return found->second.program;
  }
  // Everything descends from the first program.
  return std::min<uint64_t>(last_id_, 1);
}

Programs::Exec Programs::Prepare(pid_t tid, std::string path) {
  const Task& task = tasks_[tid];
  const auto state = ReadState(tid);
  const auto leader = task.group == tid ? state : ReadState(task.group);
  if (!state || !leader) throw Unreadable{};
  const bool runnable = IsRunnable(tid, path);
  return {.tid = tid,
          .group = task.group,
          .group_started = leader->started,
          .parent = task.program,
          .path = std::move(path),
          .before = *state,
          .memory = Fd(open(fmt::format("/proc/{}/mem", tid).c_str(), O_RDONLY | O_CLOEXEC)),
          .runnable = runnable};
}

void Programs::Settle() {
  pending_.remove_if([&](const Exec& exec) { return Resolve(exec, false); });
}

bool Programs::Resolve(const Exec& exec, bool returned) {
  auto now = ReadState(exec.tid);
  bool present = now && now->started == exec.before.started && !now->dead;
  if (!present && exec.tid != exec.group) {
    // A thread that succeeds takes over the id of its process.
    now = ReadState(exec.group);
    present = now && now->started == exec.group_started && !now->dead;
  }
  if (!now || !present) {
    if (exec.runnable) Report(exec);
    return true;
  }
  if (now->layout[0] == 0) return false;
  if (!Succeeded(exec, *now)) return returned;
  // The process may have been torn down since its state was read, which also empties its memory.
  if (now->layout == exec.before.layout && !returned && !exec.runnable) return false;
  const uint64_t id = Report(exec);
  tasks_[exec.group] = {exec.group, exec.group_started, now->layout, id, Clock::now()};
  by_layout_[now->layout] = id;
  return true;
}

uint64_t Programs::Report(const Exec& exec) {
  v1::Process process;
  process.set_id(++last_id_);
  process.set_parent(exec.parent);
  process.set_program(exec.path);
  started_(std::move(process));
  return last_id_;
}

}  // namespace evpack::harness::tracing
