// The maps, who belongs to a run, and how an event leaves the kernel.
#pragma once

// clang-format off
#include <linux/bpf.h>
#include <linux/errno.h>
#include "kernel_types.h"
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include "abi.h"
// clang-format on

enum { kMostRuns = 4096, kMostCgroupLevels = 12 };

#define EVPACK_HASH(name, key_type, value_type, size) \
  struct {                                            \
    __uint(type, BPF_MAP_TYPE_HASH);                  \
    __uint(map_flags, BPF_F_NO_PREALLOC);             \
    __uint(max_entries, size);                        \
    __type(key, key_type);                            \
    __type(value, value_type);                        \
  } name SEC(".maps")

EVPACK_HASH(containers, __u64, struct kernel_container, 4 * kMostRuns);
EVPACK_HASH(runs, __u32, struct kernel_run, kMostRuns);
EVPACK_HASH(decoys, struct kernel_decoy, __u32, 4 * kMostRuns);

// Each run has a ring of its own, so that a stalled reader costs no other run an event.
struct {
  __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
  __uint(max_entries, kMostRuns);
  __uint(key_size, sizeof(__u32));
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 65536);
      });
} rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, kMostCalls);
  __type(key, __u32);
  __type(value, struct kernel_call);
} calls SEC(".maps");

// A task of the agent's. Its children inherit this, whatever cgroup they are put in.
struct member {
  __u64 cgroup;
  __u64 program;
  // Its real, effective, saved and file-system ids, for the user and then for the group.
  __u32 ids[8];
  __u32 run;
  __u8 knows_ids;
  // Its current call has begun a TCP connection.
  __u8 connecting;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct member);
} members SEC(".maps");

// One program may interrupt another, so each has its own draft.
enum slot { kSlotCall, kSlotExec, kSlotFork, kSlotState, kSlotSend, kSlotReceive, kSlots };

struct draft {
  struct kernel_event event;
  char text[2 * kLongestPath];
  __u32 run;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, kSlots);
  __type(key, __u32);
  __type(value, struct draft);
} drafts SEC(".maps");

// The id of the watched cgroup that is this one or holds it, or 0.
static __always_inline __u64 WatchedAbove(struct cgroup* cgroup) {
  for (int level = 0; level < kMostCgroupLevels; ++level) {
    struct cgroup_subsys_state* parent = cgroup->self.parent;
    if (!parent) break;
    __u64 id = cgroup->kn->id;
    if (bpf_map_lookup_elem(&containers, &id)) return id;
    cgroup = parent->cgroup;
  }
  return 0;
}

static __always_inline struct kernel_container* Container(__u64 key) {
  return key ? bpf_map_lookup_elem(&containers, &key) : 0;
}

// Null unless the run is being recorded.
static __always_inline struct kernel_run* Recorded(__u32 id) {
  struct kernel_run* run = bpf_map_lookup_elem(&runs, &id);
  return run && run->recording ? run : 0;
}

static __always_inline void NoteUnseen(__u32 id, enum kernel_unseen what) {
  struct kernel_run* run = Recorded(id);
  if (run) run->unseen[what] = 1;
}

// Null unless the task is known to be the agent's in a run that goes on.
static __always_inline struct member* Known(struct task_struct* task) {
  struct member* member = bpf_task_storage_get(&members, task, 0, 0);
  if (!member) return 0;
  struct kernel_container* container = Container(member->cgroup);
  return container && container->run == member->run ? member : 0;
}

static __always_inline struct member* Enrol(struct task_struct* task, __u64 cgroup, __u32 run) {
  struct member* member = bpf_task_storage_get(&members, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (member) {
    *member = (struct member){.cgroup = cgroup, .run = run};
  } else {
    NoteUnseen(run, kUnseenTask);
  }
  return member;
}

static __always_inline struct mount* MountOf(const struct path* path) {
  struct mount* inner = (void*)BPF_CORE_READ(path, mnt);
  return (void*)inner - __builtin_preserve_field_info(inner->mnt, BPF_FIELD_BYTE_OFFSET);
}

// As Known, and also for a task that was in its container before we were.
static __always_inline struct member* Member(struct task_struct* task) {
  struct member* member = Known(task);
  if (member) return member;
  struct kernel_container* container = Container(WatchedAbove(task->cgroups->dfl_cgrp));
  if (!container) return 0;
  if (task->start_time > container->since) {
    struct mount* mount = MountOf(&BPF_CORE_READ(task, mm, exe_file)->f_path);
    if (BPF_CORE_READ(mount, mnt_ns, ns.inum) != container->mount_namespace) return 0;
  }
  return Enrol(task, container->cgroup, container->run);
}

static __always_inline struct draft* Draft(__u32 slot) {
  return bpf_map_lookup_elem(&drafts, &slot);
}

// Starts the slot's draft. Null unless the run is being recorded.
static __always_inline struct draft* Start(__u32 slot, __u32 run, __u64 cgroup, __u64 process) {
  struct draft* draft = Draft(slot);
  if (!draft || !Recorded(run)) return 0;
  draft->event = (struct kernel_event){.cgroup = cgroup, .process = process};
  draft->run = run;
  return draft;
}

// Functions that are not static are verified once, however many call them.
__noinline int Send(__u32 slot, __u32 kind) {
  struct draft* draft = Draft(slot);
  if (!draft) return 0;
  struct kernel_run* run = Recorded(draft->run);
  void* ring = bpf_map_lookup_elem(&rings, &draft->run);
  __u64 size = (draft->event.base_size + draft->event.name_size) & (2 * kLongestPath - 1);
  if (!run || !ring) return 0;
  draft->event.kind = kind;
  draft->event.time = bpf_ktime_get_ns();
  if (bpf_ringbuf_output(ring, draft, sizeof draft->event + size, 0) != 0) {
    __sync_fetch_and_add(kind == kEventAnswer ? &run->dropped_answers : &run->dropped, 1);
  }
  return 0;
}

// The open file of the current task's with that number, or null.
static __always_inline struct file* FileAt(__u32 fd) {
  struct fdtable* table = bpf_get_current_task_btf()->files->fdt;
  struct file* file = 0;
  if (fd < table->max_fds) bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
  return file;
}
