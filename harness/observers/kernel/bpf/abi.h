// What the kernel's programs and their reader agree on. It is both C and C++.
#pragma once

#include <linux/types.h>

enum {
  kMostCalls = 512,
  kLongestPath = 4096,
  // In the place of the position of a directory argument: the call has none.
  kNoDirectory = 255,
  kRingBytes = 8 << 20,
};

// Among the keys of `containers`, it marks a network namespace's inode. The rest are cgroup ids.
#define EVPACK_NETWORK_KEY (1ULL << 63)

struct kernel_container {
  __u64 cgroup;
  // A task that is younger, descends from none that is known, and runs no file of the container's
  // is the runtime's, until it starts a program in the container's pid namespace.
  __u64 since;
  __u32 mount_namespace;
  __u32 pid_namespace;
  __u32 run;
};

// What was done that the programs cannot follow.
enum kernel_unseen {
  kUnseenRing,
  kUnseenAbi,
  kUnseenFamily,
  kUnseenCgroup,
  kUnseenPath,
  kUnseenTask,
  kUnseenKinds,
};

struct kernel_run {
  __u64 programs;
  // Acts, and answers to them, for which the ring had no room.
  __u64 dropped;
  __u64 dropped_answers;
  __u32 owner_pid;
  __u32 owner_pid_namespace;
  __u8 recording;
  __u8 has_decoys;
  __u8 unseen[kUnseenKinds];
};

struct kernel_decoy {
  __u64 inode;
  __u32 device;
  __u32 run;
};

enum kernel_call_kind {
  kCallIgnored,
  kCallOpen,
  kCallOpenHow,
  kCallChange,
  kCallChangeDescriptor,
  kCallRename,
  kCallBind,
  kCallSocket,
  kCallConnect,
  kCallSendTo,
  kCallSendMessage,
  kCallRing,
  kCallPrivilege,
  kCallPrivilegeIfEqual,
  kCallClone,
  kCallClone3,
  // These come last.
  kCallSetUser,
  kCallSetGroup,
  kCallSetFileUser,
  kCallSetFileGroup,
};

// How to read one system call. `directory`, `path` and `flags` are positions of its arguments.
struct kernel_call {
  // If not 0, the call counts only with one of these in its `flags`.
  __u64 bits;
  __u8 kind;
  // A FileWrite.Operation.
  __u8 operation;
  __u8 directory;
  __u8 path;
  __u8 flags;
};

// Privileges that come with a new task or a new program.
enum kernel_gain { kGainNamespace = kMostCalls, kGainUser, kGainGroup };

enum kernel_event_kind {
  // `value` is the parent.
  kEventProgram,
  // `detail` is the operation.
  kEventWrite,
  // `detail` is the call's number, or a kernel_gain.
  kEventPrivilege,
  // `value` is its number.
  kEventDecoy,
  // For the next five, `detail` is the IP protocol. The kernel itself refused this one.
  kEventRefused,
  kEventDatagram,
  // These await an answer with the same `value`. A lookup's name is its DNS message.
  kEventConnecting,
  kEventLookup,
  // `result` is an errno, or else a DNS message's response code, or -1 if that has no record.
  kEventAnswer,
};

// It is followed by `base_size` bytes, which are the segments of a path from its last to its first,
// each ended by a NUL; and then by `name_size` bytes, which are a path below that. Of a file that
// was opened, the first `opened_size` of the former are instead where it really is.
struct kernel_event {
  // On the monotonic clock.
  __u64 time;
  __u64 cgroup;
  __u64 process;
  __u64 value;
  // Of a program that the runtime has let in: all that it holds or can gain.
  __u64 capabilities;
  // An errno, or 0.
  __s32 result;
  __u16 kind;
  __u16 detail;
  __u16 base_size;
  __u16 name_size;
  __u16 opened_size;
  __u16 port;
  __u16 family;
  __u8 address[16];
};
