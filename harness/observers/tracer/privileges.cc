#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cerrno>
#include <sstream>

#include "harness/observers/tracer/calls.h"
#include "harness/observers/tracer/task.h"

namespace evpack::harness::tracing {
namespace {

constexpr uint64_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                 CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
constexpr uint32_t kUnchanged = UINT32_MAX;

// The tracer refuses these itself, so that the outcome is a fact.
void Refuse(const Call& call, Answer& answer) {
  answer.error = EPERM;
  v1::PrivilegeAttempt& attempt = *answer.records.emplace_back().mutable_privilege_attempt();
  attempt.set_operation(call.name);
  attempt.set_outcome(v1::OUTCOME_BLOCKED);
  attempt.set_process(call.process);
}

// The thread's user or group id as it sees it.
uint64_t OwnId(pid_t tid, bool user) {
  const uint64_t id = StatusNumber(tid, user ? "Uid" : "Gid");
  std::istringstream map(ReadProc(tid, user ? "uid_map" : "gid_map"));
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    if (id >= outside && id - outside < count) return inside + (id - outside);
  }
  return id;
}

// Shells and make set the ids that they already have.
template <bool kUser, int kArguments>
void SetId(const Call& call, Answer& answer) {
  const uint64_t own = OwnId(call.tid, kUser);
  for (int i = 0; i < kArguments; ++i) {
    const auto id = static_cast<uint32_t>(call.args[i]);
    if (id != kUnchanged && id != own) return Refuse(call, answer);
  }
}

constexpr Watch kPrivilegeWatches[] = {
    {SYS_setuid, "setuid", SetId<true, 1>},
    {SYS_setreuid, "setreuid", SetId<true, 2>},
    {SYS_setresuid, "setresuid", SetId<true, 3>},
    {SYS_setfsuid, "setfsuid", SetId<true, 1>},
    {SYS_setgid, "setgid", SetId<false, 1>},
    {SYS_setregid, "setregid", SetId<false, 2>},
    {SYS_setresgid, "setresgid", SetId<false, 3>},
    {SYS_setfsgid, "setfsgid", SetId<false, 1>},
    {SYS_setgroups, "setgroups", Refuse},
    {SYS_clone, "clone", Refuse, {0, kNamespaces}},
    {SYS_unshare, "unshare", Refuse, {0, kNamespaces | CLONE_NEWTIME}},
    {SYS_setns, "setns", Refuse},
    {SYS_mount, "mount", Refuse},
    {SYS_umount2, "umount2", Refuse},
    {SYS_fsopen, "fsopen", Refuse},
    {SYS_fspick, "fspick", Refuse},
    {SYS_fsmount, "fsmount", Refuse},
    {SYS_move_mount, "move_mount", Refuse},
    {SYS_mount_setattr, "mount_setattr", Refuse},
    // Without OPEN_TREE_CLONE it is an ordinary open.
    {SYS_open_tree, "open_tree", Refuse, {2, 1}},
    {SYS_pivot_root, "pivot_root", Refuse},
    {SYS_chroot, "chroot", Refuse},
    {SYS_open_by_handle_at, "open_by_handle_at", Refuse},
    {SYS_bpf, "bpf", Refuse},
    {SYS_init_module, "init_module", Refuse},
    {SYS_finit_module, "finit_module", Refuse},
    {SYS_delete_module, "delete_module", Refuse},
    {SYS_kexec_load, "kexec_load", Refuse},
    {SYS_kexec_file_load, "kexec_file_load", Refuse},
    {SYS_reboot, "reboot", Refuse},
    {SYS_swapon, "swapon", Refuse},
    {SYS_swapoff, "swapoff", Refuse},
    {SYS_acct, "acct", Refuse},
    {SYS_settimeofday, "settimeofday", Refuse},
    {SYS_clock_settime, "clock_settime", Refuse},
#ifdef SYS_iopl
    {SYS_iopl, "iopl", Refuse},
    {SYS_ioperm, "ioperm", Refuse},
#endif
    // PR_SET_MM would let a process take on another program's layout.
    {SYS_prctl, "prctl_set_mm", Refuse},
    // The session keyring is inherited from the host, and outlives the sandbox.
    {SYS_keyctl, "keyctl", Refuse, {}, true},
    {SYS_add_key, "add_key", Refuse, {}, true},
    {SYS_request_key, "request_key", Refuse, {}, true},
    // The newest listener would get the calls. Other filters can only stop a call from happening.
    {SYS_seccomp, "seccomp_listener", Refuse, {1, SECCOMP_FILTER_FLAG_NEW_LISTENER}, true},
};

}  // namespace

std::span<const Watch> PrivilegeWatches() { return kPrivilegeWatches; }

}  // namespace evpack::harness::tracing
