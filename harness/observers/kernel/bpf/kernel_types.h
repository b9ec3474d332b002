// The members of the kernel's structures that the programs read. libbpf finds each one's place in
// the running kernel by its name, so their order here means nothing.
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
  unsigned long di, si, dx, r10, r8, r9, orig_ax;
};
struct thread_info {
  __u32 status;
};
#else
struct pt_regs {
  __u64 regs[31];
  __u64 orig_x0;
  __s32 syscallno;
};
struct thread_info {
  unsigned long flags;
};
#endif

struct kernfs_node {
  __u64 id;
};
struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};
struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
};
struct css_set {
  struct cgroup* dfl_cgrp;
};

struct ns_common {
  unsigned int inum;
};
struct pid_namespace {
  struct ns_common ns;
};
struct mnt_namespace {
  struct ns_common ns;
};
struct upid {
  struct pid_namespace* ns;
};
struct pid {
  unsigned int level;
  struct upid numbers[1];
};

typedef struct {
  __u32 val;
} kuid_t;
typedef struct {
  __u32 val;
} kgid_t;
typedef struct {
  __u64 val;
} kernel_cap_t;
struct cred {
  kuid_t uid, euid, suid, fsuid;
  kgid_t gid, egid, sgid, fsgid;
  kernel_cap_t cap_permitted, cap_bset;
  struct user_namespace* user_ns;
};

struct qstr {
  const unsigned char* name;
};
struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
};
struct vfsmount {
  struct dentry* mnt_root;
};
struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
  struct mnt_namespace* mnt_ns;
};
struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};
struct super_block {
  __u32 s_dev;
};
struct inode {
  unsigned short i_mode;
  unsigned long i_ino;
  struct super_block* i_sb;
};
struct file {
  struct path f_path;
  struct inode* f_inode;
  unsigned int f_mode;
  void* private_data;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct fs_struct {
  struct path root, pwd;
};

typedef struct {
  unsigned long sig[1];
} sigset_t;
struct sigpending {
  sigset_t signal;
};
struct mm_struct {
  struct file* exe_file;
};
struct task_struct {
  struct thread_info thread_info;
  __u64 start_time;
  struct mm_struct* mm;
  struct sigpending pending;
  sigset_t blocked;
  struct css_set* cgroups;
  struct pid* thread_pid;
  struct nsproxy* nsproxy;
  const struct cred* cred;
  struct fs_struct* fs;
  struct files_struct* files;
};
struct linux_binprm {
  struct file* file;
  const char* filename;
  const char* fdpath;
};

struct net {
  struct ns_common ns;
};
typedef struct {
  struct net* net;
} possible_net_t;
struct net_device {
  possible_net_t nd_net;
  unsigned int flags;
};
struct in6_addr {};
struct sock_common {
  __u32 skc_daddr;
  __u16 skc_dport;
  unsigned short skc_family;
  volatile unsigned char skc_state;
  possible_net_t skc_net;
  struct in6_addr skc_v6_daddr;
};
struct sock_cgroup_data {
  struct cgroup* cgroup;
};
struct sock {
  struct sock_common __sk_common;
  struct sock_cgroup_data sk_cgrp_data;
  __u16 sk_type, sk_protocol;
  __u8 sk_kern_sock : 1;
  int sk_err;
  struct socket* sk_socket;
};
struct socket {
  struct file* file;
  struct sock* sk;
};
struct sk_buff {
  struct sock* sk;
  struct net_device* dev;
  unsigned char *head, *data;
  unsigned int tail;
  __u16 network_header, transport_header, protocol;
};

#pragma clang attribute pop
