// Paths, writes and the reads of decoys.
#pragma once

#include "state.h"

enum {
  kMostSegments = 80,
  kLongestSegment = 256,
  kWorkingDirectory = -100,
  kTypeBits = 0170000,
  kRegularFile = 0100000,
  // Of open(2), and of the kernel's `f_mode`.
  kOpenWriting = 01 | 02 | 0100 | 01000,
  kOpenTruncating = 01000,
  kModeRead = 1,
  kModeWrite = 2,
  kModeCreated = 0x100000,
};

// Puts the path of a `struct path` into the draft, from the root of its mount namespace. Returns 1
// if it is in no mounted tree, as a pipe or a file in memory is, and -1 if it is too long.
__noinline int Walk(__u32 slot, __u64 address) {
  struct draft* draft = Draft(slot);
  if (!draft) return -1;
  const struct path* path = (const struct path*)address;
  struct dentry* entry = BPF_CORE_READ(path, dentry);
  struct mount* mount = MountOf(path);
  struct dentry* root = BPF_CORE_READ(mount, mnt.mnt_root);
  for (int step = 0; step < kMostSegments; ++step) {
    if (entry == root) {
      struct mount* above = BPF_CORE_READ(mount, mnt_parent);
      if (above == mount) return 0;
      entry = BPF_CORE_READ(mount, mnt_mountpoint);
      mount = above;
      root = BPF_CORE_READ(mount, mnt.mnt_root);
      continue;
    }
    // The size is kept in the map, where the verifier does not follow each of its values.
    const __u64 size = *(volatile __u16*)&draft->event.base_size;
    if (size >= kLongestPath - kLongestSegment) break;
    const long added = bpf_probe_read_kernel_str(draft->text + size, kLongestSegment,
                                                 BPF_CORE_READ(entry, d_name.name));
    if (added < 0) break;
    draft->event.base_size = size + added;
    struct dentry* parent = BPF_CORE_READ(entry, d_parent);
    if (parent == entry) return 1;
    entry = parent;
  }
  NoteUnseen(draft->run, kUnseenPath);
  return -1;
}

// Puts into the draft where a name that starts with `first` is looked up. Returns as Walk does.
static __always_inline int WalkBase(__u32 slot, int directory, char first) {
  struct fs_struct* fs = BPF_CORE_READ(bpf_get_current_task_btf(), fs);
  if (first == '/') return Walk(slot, (__u64)&fs->root);
  if (directory == kWorkingDirectory) return Walk(slot, (__u64)&fs->pwd);
  struct file* file = FileAt(directory);
  return file ? Walk(slot, (__u64)&file->f_path) : 1;
}

static __always_inline char* NameIn(struct draft* draft) {
  return draft->text + (draft->event.base_size & (kLongestPath - 1));
}

// Sends the call's draft as a write to a name in the caller's memory, of at most `longest` bytes.
__noinline int SendNamedWrite(int directory, __u64 name, __u64 longest) {
  struct draft* draft = Draft(kSlotCall);
  char first = 0;
  if (!draft || longest > kLongestPath) return 0;
  const int opened = draft->event.opened_size > 0;
  draft->event.base_size = draft->event.opened_size;
  long size = bpf_probe_read_user(&first, 1, (void*)name);
  if (size == 0) {
    if (WalkBase(kSlotCall, directory, first) != 0 && !opened) return 0;
    size = bpf_probe_read_user_str(NameIn(draft), longest, (void*)name);
  }
  if (size <= 0 && opened) size = 1;
  // A call that failed before it read the name has done nothing.
  if (size <= 0) {
    if (draft->event.result == 0) NoteUnseen(draft->run, kUnseenPath);
    return 0;
  }
  draft->event.name_size = size - 1;
  return Send(kSlotCall, kEventWrite);
}

// After an open that gave a descriptor. The file itself says where it is, and what may be done.
// Returns 1 for a write, 0 for none, and -1 if the descriptor is closed already.
__noinline int ExamineOpened(__u32 fd, __u64 flags) {
  struct draft* draft = Draft(kSlotCall);
  struct kernel_run* run = draft ? Recorded(draft->run) : 0;
  if (!draft || !run) return 0;
  struct file* file = FileAt(fd);
  if (!file) return -1;
  const __u32 mode = BPF_CORE_READ(file, f_mode);
  if (run->has_decoys && (mode & kModeRead)) {
    struct kernel_decoy key = {BPF_CORE_READ(file, f_inode, i_ino),
                               BPF_CORE_READ(file, f_inode, i_sb, s_dev), draft->run};
    __u32* number = bpf_map_lookup_elem(&decoys, &key);
    if (number) {
      draft->event.value = *number;
      Send(kSlotCall, kEventDecoy);
    }
  }
  if (!(mode & (kModeWrite | kModeCreated)) && !(flags & kOpenTruncating)) return 0;
  if ((BPF_CORE_READ(file, f_inode, i_mode) & kTypeBits) != kRegularFile) return 0;
  if (Walk(kSlotCall, (__u64)&file->f_path) != 0) return 0;
  draft->event.opened_size = draft->event.base_size;
  return 1;
}
