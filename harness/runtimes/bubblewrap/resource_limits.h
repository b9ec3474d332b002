#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "base/file.h"
#include "evpack/v1/fence.pb.h"
#include "harness/runtimes/bubblewrap/cgroup.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

// Enforces `Spec::limits` on a sandbox's first process, and so on all that it starts and nothing
// else. Without limits it makes no system call.
class ResourceLimits {
 public:
  explicit ResourceLimits(const Spec& spec);
  ResourceLimits(const ResourceLimits&) = delete;
  ResourceLimits& operator=(const ResourceLimits&) = delete;
  // The sandbox must have been killed.
  ~ResourceLimits() { RemoveCgroups(); }

  // What a Watchdog must do after it has killed the sandbox, or null.
  std::function<void()> Tidying() const;

  // Call it before the command is released. Throws Error, with the fix, for a limit that nothing
  // here can enforce.
  void Impose(pid_t init, const Fd& mount_namespace, const Spec& spec);
  // Throws Error if one of these mounts of the sandbox is a way round a limit.
  void RefuseLoopholes(pid_t init, const v1::Filesystem& filesystem) const;

  // Adds what the kernel reports, if any limit was asked for. The limits of a process are those
  // read by Impose, which can only be lowered.
  void Read(v1::Fence& fence) const;

  bool any() const { return memory_ > 0 || processes_ > 0 || scratch_ > 0; }

 private:
  v1::Resources ReadCgroups() const;
  void RemoveCgroups() const;

  // As asked for. 0 is none.
  const uint64_t memory_;
  const uint64_t processes_;
  const uint64_t scratch_;
  std::vector<Cgroup> cgroups_;
  v1::Resources of_process_;
  Fd root_;
};

}  // namespace evpack::harness
