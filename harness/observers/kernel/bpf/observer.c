// The programs that run in the kernel. They are on tracepoints, which every kernel with BTF has.
#include "files.h"
#include "network.h"

// The kernel lets only programs under a licence that is compatible with its own read its memory.
char licence[] SEC("license") = "Dual MIT/GPL";

enum {
  kFirstRestart = 512,
  kLastRestart = 516,
  kRenameExchange = 2,
  kLongestSocketPath = 109,
  kBadCallSignal = 31,
  kMayChangeIds = 3 << 6
};

struct arguments {
  __u64 at[8];
};

#if defined(__TARGET_ARCH_x86)
static __always_inline __u32 NumberOf(struct pt_regs* regs) { return regs->orig_ax; }
static __always_inline struct arguments ArgumentsOf(struct pt_regs* regs) {
  return (struct arguments){{regs->di, regs->si, regs->dx, regs->r10, regs->r8, regs->r9}};
}
// 32-bit calls, and those of x32.
static __always_inline int IsForeign(struct task_struct* task, __u32 number) {
  return (task->thread_info.status & 2) || number >> 30 == 1;
}
#else
static __always_inline __u32 NumberOf(struct pt_regs* regs) { return regs->syscallno; }
static __always_inline struct arguments ArgumentsOf(struct pt_regs* regs) {
  return (struct arguments){
      {regs->orig_x0, regs->regs[1], regs->regs[2], regs->regs[3], regs->regs[4], regs->regs[5]}};
}
static __always_inline int IsForeign(struct task_struct* task, __u32 number) {
  return task->thread_info.flags >> 22 & 1;
}
#endif

static __always_inline void NoteIds(struct task_struct* task, struct member* member) {
  const struct cred* cred = task->cred;
  member->ids[0] = cred->uid.val;
  member->ids[1] = cred->euid.val;
  member->ids[2] = cred->suid.val;
  member->ids[3] = cred->fsuid.val;
  member->ids[4] = cred->gid.val;
  member->ids[5] = cred->egid.val;
  member->ids[6] = cred->sgid.val;
  member->ids[7] = cred->fsgid.val;
  member->knows_ids = 1;
}

// All that it holds or can gain.
static __always_inline __u64 CapabilitiesOf(struct task_struct* task) {
  const struct cred* cred = BPF_CORE_READ(task, cred);
  __u64 held = 0;
  __u64 bounds = 0;
  bpf_core_read(&held, sizeof held, &cred->cap_permitted);
  bpf_core_read(&bounds, sizeof bounds, &cred->cap_bset);
  return held | bounds;
}

struct ids {
  __u32 at[4];
};

// Shells and make set ids that they have already, which is no attempt at anything.
__noinline int HasNewId(const struct ids* before, const struct ids* now) {
  if (!before || !now) return 1;
  for (int i = 0; i < 4; ++i) {
    const __u32 id = now->at[i];
    if (id != before->at[0] && id != before->at[1] && id != before->at[2] && id != before->at[3]) {
      return 1;
    }
  }
  return 0;
}

// Whether a call that sets ids was an attempt. setfsuid and setfsgid never say that they failed.
static __always_inline int TriedForId(struct task_struct* task, struct member* member, int kind,
                                      __u32 wanted, long returned, struct kernel_event* event) {
  const int first = kind == kCallSetUser || kind == kCallSetFileUser ? 0 : 4;
  const int knew = member->knows_ids;
  const struct ids before = *(struct ids*)(member->ids + first);
  NoteIds(task, member);
  const struct ids now = *(struct ids*)(member->ids + first);
  if (kind == kCallSetFileUser || kind == kCallSetFileGroup) {
    if (wanted == (__u32)-1 || wanted == (__u32)returned) return 0;
    if (knew && now.at[3] == before.at[3]) event->result = EPERM;
  }
  if (event->result != 0) return 1;
  if (knew) return HasNewId(&before, &now);
  // This is its first call since before the start. Only root can have left its ids behind.
  return now.at[1] != 0 && (CapabilitiesOf(task) & kMayChangeIds);
}

// A filter that answers with SIGSYS leaves the register for the result as it was.
static __always_inline int WasTrapped(struct task_struct* task) {
  return (task->pending.signal.sig[0] & ~task->blocked.sig[0]) >> (kBadCallSignal - 1) & 1;
}

// A call that a seccomp filter refuses ends here too, though it never began.
SEC("tp_btf/sys_exit")
int evpack_call(__u64* context) {
  struct pt_regs* regs = (struct pt_regs*)context[0];
  long returned = context[1];
  struct task_struct* task = bpf_get_current_task_btf();
  __u32 number = NumberOf(regs);
  const int foreign = IsForeign(task, number);
  const struct kernel_call* call = bpf_map_lookup_elem(&calls, &number);
  if (!foreign && (!call || call->kind == kCallIgnored)) return 0;
  struct member* member = Member(task);
  if (!member || (returned <= -kFirstRestart && returned >= -kLastRestart)) return 0;
  if (foreign || !call) {
    NoteUnseen(member->run, kUnseenAbi);
    return 0;
  }
  if (!member->knows_ids && call->kind < kCallSetUser) NoteIds(task, member);
  struct draft* draft = Start(kSlotCall, member->run, member->cgroup, member->program);
  if (!draft) return 0;
  struct kernel_event* event = &draft->event;
  const struct arguments arguments = ArgumentsOf(regs);
  const __u64* at = arguments.at;
  if ((returned == number || returned == at[0]) && WasTrapped(task)) returned = -ENOSYS;
  event->result = returned < 0 ? -returned : 0;
  event->detail = call->operation;

  const int directory =
      call->directory == kNoDirectory ? kWorkingDirectory : at[call->directory & 7];
  const __u64 path = at[call->path & 7];
  __u64 flags = at[call->flags & 7];
  __u64 address = 0;
  int written = -1;
  __u16 start[2] = {};
  const int kind = call->kind;
  switch (kind) {
    case kCallOpenHow:
      bpf_probe_read_user(&flags, sizeof flags, (void*)flags);
      __attribute__((fallthrough));
    case kCallOpen:
      if (returned >= 0) written = ExamineOpened(returned, flags);
      if (written == 0 || (written < 0 && call->bits && !(flags & call->bits))) return 0;
      return SendNamedWrite(directory, path, kLongestPath), 0;
    case kCallRename:
      if (flags & kRenameExchange) SendNamedWrite(at[0], at[1], kLongestPath);
      __attribute__((fallthrough));
    case kCallChange:
      return SendNamedWrite(directory, path, kLongestPath), 0;
    case kCallChangeDescriptor:
      if (WalkBase(kSlotCall, directory, 0) == 0) Send(kSlotCall, kEventWrite);
      return 0;
    case kCallBind:
      // Binding a Unix socket to a path makes a file.
      bpf_probe_read_user(start, sizeof start, (void*)path);
      if (start[0] != kUnix || *(char*)&start[1] == 0 || (__u32)flags <= 2) return 0;
      if ((__u32)flags > kLongestSocketPath) flags = kLongestSocketPath + 1;
      return SendNamedWrite(directory, path + 2, flags - 1), 0;
    case kCallSocket:
      if (returned >= 0) CheckSocket(task, member, at[0]);
      return 0;
    case kCallRing:
      if (returned >= 0) NoteUnseen(member->run, kUnseenRing);
      return 0;
    case kCallSendMessage:
    case kCallSendTo:
    case kCallConnect:
      address = path;
      if (kind == kCallSendMessage && returned < 0) {
        bpf_probe_read_user(&address, sizeof address, (void*)path);
      }
      if (returned < 0 && !member->connecting) SendRefused(at[0], address);
      member->connecting = 0;
      return 0;
    case kCallClone3:
      if (returned != -EPERM) return 0;
      break;
    case kCallClone:
      // One that succeeds is seen at the fork.
      if (returned >= 0) return 0;
      __attribute__((fallthrough));
    case kCallPrivilege:
      if (call->bits && !(flags & call->bits)) return 0;
      break;
    case kCallPrivilegeIfEqual:
      if ((__u32)flags != call->bits) return 0;
      break;
    default:
      if (!TriedForId(task, member, kind, at[0], returned, event)) return 0;
  }
  event->detail = number;
  return Send(kSlotCall, kEventPrivilege), 0;
}

SEC("tp_btf/sched_process_fork")
int evpack_fork(__u64* context) {
  struct task_struct* parent = (struct task_struct*)context[0];
  struct task_struct* child = (struct task_struct*)context[1];
  const struct member* old = Member(parent);
  struct member* born = old ? Enrol(child, old->cgroup, old->run) : 0;
  if (!old || !born) return 0;
  born->program = old->program;
  NoteIds(child, born);
  if (BPF_CORE_READ(child, nsproxy) == BPF_CORE_READ(parent, nsproxy) &&
      BPF_CORE_READ(child, cred, user_ns) == BPF_CORE_READ(parent, cred, user_ns)) {
    return 0;
  }
  struct draft* draft = Start(kSlotFork, old->run, old->cgroup, old->program);
  if (!draft) return 0;
  draft->event.detail = kGainNamespace;
  return Send(kSlotFork, kEventPrivilege), 0;
}

static __always_inline __u32 PidNamespaceOf(struct task_struct* task) {
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const struct upid* own = (void*)pid +
                           __builtin_preserve_field_info(pid->numbers, BPF_FIELD_BYTE_OFFSET) +
                           BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
  return BPF_CORE_READ(own, ns, ns.inum);
}

SEC("tp_btf/sched_process_exec")
int evpack_exec(__u64* context) {
  struct task_struct* task = (struct task_struct*)context[0];
  struct linux_binprm* program = (struct linux_binprm*)context[2];
  struct member* member = Known(task);
  __u64 capabilities = 0;
  if (!member) {
    // The runtime runs itself anew in the cgroup, before it joins the namespaces.
    struct kernel_container* container = Container(WatchedAbove(task->cgroups->dfl_cgrp));
    if (!container || PidNamespaceOf(task) != container->pid_namespace) return 0;
    member = Enrol(task, container->cgroup, container->run);
    if (!member) return 0;
    capabilities = CapabilitiesOf(task);
  }
  const __u32 before[2] = {member->knows_ids ? member->ids[1] : -1,
                           member->knows_ids ? member->ids[5] : -1};
  NoteIds(task, member);
  struct kernel_run* run = Recorded(member->run);
  if (!run) return 0;
  const __u64 parent = member->program;
  member->program = __sync_fetch_and_add(&run->programs, 1) + 1;
  struct draft* draft = Start(kSlotExec, member->run, member->cgroup, member->program);
  if (!draft) return 0;
  draft->event.value = parent;
  draft->event.capabilities = capabilities;
  if (BPF_CORE_READ(program, fdpath)) {
    struct file* file = BPF_CORE_READ(program, file);
    Walk(kSlotExec, (__u64)&file->f_path);
  } else {
    const char* name = BPF_CORE_READ(program, filename);
    char first = 0;
    bpf_probe_read_kernel(&first, 1, name);
    WalkBase(kSlotExec, kWorkingDirectory, first);
    const long size = bpf_probe_read_kernel_str(NameIn(draft), kLongestPath, name);
    if (size > 0) draft->event.name_size = size - 1;
  }
  Send(kSlotExec, kEventProgram);
  // A program with a set-id bit has an effective id that is not its real one.
  draft->event.base_size = draft->event.name_size = 0;
  for (int i = 0; i < 2; ++i) {
    draft->event.detail = kGainUser + i;
    const __u32 effective = member->ids[4 * i + 1];
    if (effective != member->ids[4 * i] && effective != before[i]) Send(kSlotExec, kEventPrivilege);
  }
  return 0;
}

SEC("tp_btf/inet_sock_set_state")
int evpack_tcp(__u64* context) {
  OnTcpState((struct sock*)context[0], context[1], context[2]);
  return 0;
}

SEC("tp_btf/net_dev_queue")
int evpack_send(__u64* context) {
  OnPacketSent((struct sk_buff*)context[0]);
  return 0;
}

SEC("tp_btf/netif_receive_skb")
int evpack_receive(__u64* context) {
  OnPacketReceived((struct sk_buff*)context[0]);
  return 0;
}
