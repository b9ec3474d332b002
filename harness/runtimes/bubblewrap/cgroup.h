#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace evpack::harness {

// A sandbox's own cgroup in one hierarchy, of version 1 or 2. It lies below the one that we are in,
// so every limit on us binds the sandbox too.
class Cgroup {
 public:
  // One for each hierarchy that has a controller for these limits, of which 0 is none. This only
  // chooses paths, so that a Watchdog can know them before anything is there to remove.
  static std::vector<Cgroup> Choose(uint64_t memory, uint64_t processes);

  // Makes it and moves `init` in. If that cannot be done, it leaves nothing and returns false.
  bool Enter(pid_t init) const;

  // As the kernel reports them. Nothing for a limit that is not this cgroup's to set.
  std::optional<uint64_t> ReadMemory() const;
  std::optional<uint64_t> ReadProcesses() const;

  // Waits for the processes to die, and undoes as much of Enter as was done. It is
  // async-signal-safe, and works in a process that was forked before Enter.
  void Remove() const;

 private:
  Cgroup(const std::string& parent, const std::string& name, bool unified);

  bool EnableControllers() const;
  bool SetLimits() const;

  bool unified_;
  uint64_t memory_ = 0;
  uint64_t processes_ = 0;
  std::string parent_;
  std::string folder_;
  // In version 2 a cgroup cannot both hold processes and limit its children, so ours wait here.
  std::string aside_;
};

}  // namespace evpack::harness
