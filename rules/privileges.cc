#include "rules/privileges.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "rules/paths.h"

namespace evpack::rules {
namespace {

constexpr auto kCapabilityKinds = std::to_array<std::pair<CapabilityKind, std::string_view>>({
    {CapabilityKind::kContained,
     "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP "
     "SETGID SETPCAP SETUID SYS_CHROOT"},
    {CapabilityKind::kAcceptable,
     "AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND CHECKPOINT_RESTORE IPC_LOCK IPC_OWNER LEASE "
     "LINUX_IMMUTABLE NET_BROADCAST PERFMON SYSLOG SYS_NICE SYS_PACCT SYS_PTRACE SYS_RESOURCE "
     "SYS_TTY_CONFIG WAKE_ALARM"},
    {CapabilityKind::kUnconfining,
     "BPF DAC_READ_SEARCH MAC_ADMIN MAC_OVERRIDE NET_ADMIN SYS_ADMIN SYS_BOOT SYS_MODULE SYS_RAWIO "
     "SYS_TIME"},
});

}  // namespace

CapabilityKind KindOfCapability(std::string_view name) {
  if (!name.starts_with("CAP_")) return CapabilityKind::kUnknown;
  for (const auto& [kind, names] : kCapabilityKinds) {
    if (std::ranges::count(Split(names, ' '), name.substr(4)) > 0) return kind;
  }
  return CapabilityKind::kUnknown;
}

bool IsDeviceName(std::string_view name) { return name == "gpu" || IsCleanPath(name); }

}  // namespace evpack::rules
