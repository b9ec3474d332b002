#include "harness/runtimes/bubblewrap/scratch.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

// The sandbox's own directories and mount points count too.
constexpr uint64_t kFewestScratchFiles = 1024;

// /dev is a second tmpfs. /dev/shm gets a directory of the root that /dev hides, and which a mount
// of the root without what is mounted on it shows.
bool PutSharedMemoryOnRoot() {
  constexpr const char* kBareRoot = "/dev/.root";
  constexpr const char* kHidden = "/dev/.root/dev/shm";
  return mkdir(kBareRoot, 0700) == 0 && mount("/", kBareRoot, nullptr, MS_BIND, nullptr) == 0 &&
         mkdir(kHidden, 0700) == 0 && chmod(kHidden, 01777) == 0 &&
         mount(kHidden, "/dev/shm", nullptr, MS_BIND, nullptr) == 0 &&
         umount2(kBareRoot, MNT_DETACH) == 0 && rmdir(kBareRoot) == 0;
}

// Whether the plan mounts something at /dev/shm. It refuses mounts that would be in the way.
bool BindsSharedMemory(const Spec& spec) {
  bool bound = false;
  for (const Bind& bind : spec.binds) {
    std::string_view target = bind.target;
    if (target.size() > 1 && target.ends_with('/')) target.remove_suffix(1);
    if (target == "/dev/shm") bound = true;
    if (target == "/" || target == "/dev" || (!bound && rules::IsWithin(target, "/dev/shm"))) {
      Fail(
          "plan.yaml: `sandbox.limits.scratch` cannot be enforced with a mount at {}; give the "
          "mount another `target`, or remove the limit",
          Printable(target));
    }
  }
  return bound;
}

}  // namespace

void LimitScratch(const Fd& mount_namespace, const Spec& spec, uint64_t bytes) {
  const bool bound = BindsSharedMemory(spec);
  // The kernel would round up.
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const std::string options = fmt::format("size={},nr_inodes={}", bytes / page * page,
                                          std::max(bytes / page, kFewestScratchFiles));
  const bool done = RunInNamespace(mount_namespace, [&] {
    constexpr auto kRemount = MS_REMOUNT | MS_NOSUID | MS_NODEV;
    return (bound || PutSharedMemoryOnRoot()) &&
           mount("none", "/dev", nullptr, kRemount | MS_BIND | MS_RDONLY, nullptr) == 0 &&
           mount("none", "/", nullptr, kRemount, options.c_str()) == 0;
  });
  if (done) return;
  Fail(
      "plan.yaml: `sandbox.limits.scratch` cannot be enforced, because the sandbox's root cannot "
      "be resized: {}; raise the limit or remove it",
      std::generic_category().message(errno));
}

}  // namespace evpack::harness
