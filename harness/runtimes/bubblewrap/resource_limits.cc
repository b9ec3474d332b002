#include "harness/runtimes/bubblewrap/resource_limits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "harness/runtimes/bubblewrap/scratch.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// The plan's reader has refused what is not a size.
uint64_t BytesAskedFor(const std::string& size) {
  return size.empty() ? 0 : ParseSize(size).value();
}

[[noreturn]] void RefuseWithoutCgroup(std::string_view key, std::string_view reason) {
  Fail(
      "plan.yaml: `sandbox.limits.{}` cannot be enforced, because no cgroup can be made here and "
      "{}; start evpack with `systemd-run {}--scope -p Delegate=yes`, or remove the limit",
      key, reason, geteuid() == 0 ? "" : "--user ");
}

// Lowers the hard limit too, and returns that as the kernel then reports it.
uint64_t LowerRlimit(pid_t pid, decltype(RLIMIT_DATA) resource, uint64_t most) {
  rlimit limit{};
  if (prlimit(pid, resource, nullptr, &limit) == 0) {
    const rlimit lower{std::min<rlim_t>(limit.rlim_cur, most),
                       std::min<rlim_t>(limit.rlim_max, most)};
    if (prlimit(pid, resource, &lower, &limit) == 0 &&
        prlimit(pid, resource, nullptr, &limit) == 0) {
      return limit.rlim_max;
    }
  }
  FailErrno("cannot confine the command: cannot set its resource limits");
}

// Whether a second process in the sandbox's user namespace can start a third under this
// RLIMIT_NPROC. Only trying tells: the machine's root is exempt under any name.
bool ForksUnderRlimit(const Fd& mount_namespace, rlim_t most) {
  std::vector<char> stack(size_t{64} << 10);
  return RunInNamespace(mount_namespace, [&] {
    const rlimit limit{most, most};
    if (setrlimit(RLIMIT_NPROC, &limit) != 0) return false;
    const pid_t child =
        clone([](void*) { return 0; }, stack.data() + stack.size(), SIGCHLD, nullptr);
    if (child > 0) Reap(child);
    return child > 0;
  });
}

uint64_t LimitProcessesByRlimit(pid_t init, const Fd& mount_namespace, uint64_t most) {
  if (ForksUnderRlimit(mount_namespace, 1)) {
    RefuseWithoutCgroup("processes", "RLIMIT_NPROC does not bind root");
  }
  // The recorder, its tracer, the watchdog and bwrap are four already, if they are counted.
  if (!ForksUnderRlimit(mount_namespace, 4)) {
    RefuseWithoutCgroup("processes",
                        "RLIMIT_NPROC counts all of the user's processes before Linux 5.14");
  }
  return LowerRlimit(init, RLIMIT_NPROC, most);
}

uint64_t LimitMemoryByRlimit(pid_t init, uint64_t bytes) {
  constexpr const char* kIgnored = "/sys/module/kernel/parameters/ignore_rlimit_data";
  if (access(kIgnored, R_OK) == 0 && Trim(Reread(OpenToRead(kIgnored), kIgnored)) == "Y") {
    RefuseWithoutCgroup("memory", "the kernel is set to ignore RLIMIT_DATA");
  }
  return LowerRlimit(init, RLIMIT_DATA, bytes);
}

}  // namespace

ResourceLimits::ResourceLimits(const Spec& spec)
    : memory_(BytesAskedFor(spec.limits.memory())),
      processes_(spec.limits.processes()),
      scratch_(BytesAskedFor(spec.limits.scratch())),
      cgroups_(Cgroup::Choose(memory_, processes_)) {}

std::function<void()> ResourceLimits::Tidying() const {
  if (cgroups_.empty()) return nullptr;
  return [this] { RemoveCgroups(); };
}

void ResourceLimits::RemoveCgroups() const {
  for (const Cgroup& cgroup : cgroups_) cgroup.Remove();
}

void ResourceLimits::Impose(pid_t init, const Fd& mount_namespace, const Spec& spec) {
  if (scratch_ > 0) {
    LimitScratch(mount_namespace, spec, scratch_);
    root_ = Own(open(fmt::format("/proc/{}/root", init).c_str(), O_PATH | O_CLOEXEC),
                "open the sandbox's root");
  }
  std::erase_if(cgroups_, [&](const Cgroup& cgroup) { return !cgroup.Enter(init); });
  const v1::Resources held = ReadCgroups();
  if (memory_ > 0 && !held.has_memory()) {
    of_process_.set_process_memory(LimitMemoryByRlimit(init, memory_));
  }
  if (processes_ > 0 && !held.has_processes()) {
    of_process_.set_processes(LimitProcessesByRlimit(init, mount_namespace, processes_));
  }
}

void ResourceLimits::RefuseLoopholes(pid_t init, const v1::Filesystem& filesystem) const {
  const auto device_at = [&](const std::string& path) {
    struct stat about {};
    if (stat(fmt::format("/proc/{}/root{}", init, path).c_str(), &about) != 0) {
      FailErrno("cannot examine {} in the sandbox", Printable(path));
    }
    return about.st_dev;
  };
  for (const v1::Mount& mount : filesystem.mounts()) {
    if (!mount.writable()) continue;
    const bool lifts = !cgroups_.empty() && (mount.type() == "cgroup" || mount.type() == "cgroup2");
    const bool adds = scratch_ > 0 && mount.backing() == v1::Mount::SANDBOX &&
                      device_at(mount.path()) != device_at("/");
    if (!lifts && !adds) continue;
    Fail(
        "plan.yaml: the command could get round `sandbox.limits` through the {} mount at {}; "
        "remove that mount or make it read-only",
        Printable(mount.type()), Printable(mount.path()));
  }
}

v1::Resources ResourceLimits::ReadCgroups() const {
  v1::Resources resources;
  for (const Cgroup& cgroup : cgroups_) {
    if (const auto bytes = cgroup.ReadMemory()) resources.set_memory(*bytes);
    if (const auto count = cgroup.ReadProcesses()) resources.set_processes(*count);
  }
  return resources;
}

void ResourceLimits::Read(v1::Fence& fence) const {
  if (!any()) return;
  v1::Resources& resources = *fence.mutable_resources() = ReadCgroups();
  resources.MergeFrom(of_process_);
  struct statvfs about {};
  if (root_ && fstatvfs(root_.get(), &about) == 0 && about.f_blocks > 0) {
    resources.set_scratch(about.f_blocks * about.f_frsize);
  }
}

}  // namespace evpack::harness
