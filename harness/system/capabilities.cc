#include "harness/system/capabilities.h"

#include <fmt/core.h>

#include "base/text.h"

namespace evpack::harness {
namespace {

// By number; see capabilities(7).
constexpr std::string_view kCapabilities =
    "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE "
    "NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO "
    "SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME "
    "SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG "
    "WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";

}  // namespace

std::vector<std::string> CapabilityNames(uint64_t mask) {
  const auto known = Split(kCapabilities, ' ');
  std::vector<std::string> names;
  for (size_t bit = 0; bit < 64; ++bit) {
    if ((mask >> bit & 1) == 0) continue;
    names.push_back(bit < known.size() ? fmt::format("CAP_{}", known[bit])
                                       : fmt::format("CAP_{}", bit));
  }
  return names;
}

}  // namespace evpack::harness
