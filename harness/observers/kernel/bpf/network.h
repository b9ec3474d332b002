// Connections, datagrams and lookups. Whatever leaves is read from the kernel's own sockets and
// packets. Only the address of a call that failed comes from the caller's memory.
#pragma once

#include "state.h"

enum {
  kUnix = 1,
  kIpv4 = 2,
  kIpv6 = 10,
  kNetlink = 16,
  kCrypto = 38,
  kStream = 1,
  kTcp = 6,
  kUdp = 17,
  kMultipathTcp = 262,
  kEstablished = 1,
  kSynSent = 2,
  kTimeWait = 6,
  kNewSynReceived = 12,
  kDnsPort = 53,
  kDnsHeader = 12,
  kLongestQuestion = kDnsHeader + 260,
  kUdpHeader = 8,
  // Docker's resolver, at 127.0.0.11. It listens on another port, to which a rule leads.
  kEngineResolver = 0x7f00000b,
};

// Datagrams from one socket to one place give one event in this time.
#define EVPACK_FLOW_NS 10000000000ULL

struct flow {
  __u64 socket;
  __u32 address[4];
  __u32 run;
  __u32 port;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct flow);
  __type(value, __u64);
} flows SEC(".maps");

// Loopback, or the unspecified address, which leads there.
static __always_inline int IsLocal(const struct kernel_event* event) {
  const __u32* words = (const __u32*)event->address;
  __u32 last = bpf_ntohl(words[0]);
  if (event->family == kIpv6) {
    if (words[0] | words[1]) return 0;
    last = bpf_ntohl(words[3]);
    if (words[2] != bpf_htonl(0xffff)) return words[2] == 0 && last <= 1;
  }
  return last == 0 || last >> 24 == 127;
}

// Starts a draft about a socket of a run's. A packet may be sent while any task is running.
static __always_inline struct draft* StartForSocket(__u32 slot, struct sock* socket) {
  struct kernel_container* container = Container(WatchedAbove(socket->sk_cgrp_data.cgroup));
  if (!container) return 0;
  struct member* member = Known(bpf_get_current_task_btf());
  const __u64 process = member && member->cgroup == container->cgroup ? member->program : 0;
  return Start(slot, container->run, container->cgroup, process);
}

static __always_inline void OnTcpState(struct sock* socket, int before, int now) {
  if ((before == kSynSent) == (now == kSynSent) || socket->sk_protocol != kTcp) return;
  struct draft* draft = StartForSocket(kSlotState, socket);
  if (!draft) return;
  struct kernel_event* event = &draft->event;
  event->family = socket->__sk_common.skc_family;
  event->port = bpf_ntohs(socket->__sk_common.skc_dport);
  if (event->family == kIpv6) {
    bpf_core_read(event->address, 16, &socket->__sk_common.skc_v6_daddr);
  } else {
    *(__u32*)event->address = socket->__sk_common.skc_daddr;
  }
  if (IsLocal(event) && event->port != kDnsPort) return;
  event->detail = kTcp;
  event->value = (__u64)socket;
  if (now == kSynSent) {
    struct member* member = Known(bpf_get_current_task_btf());
    if (member) member->connecting = 1;
  } else if (now != kEstablished) {
    event->result = socket->sk_err ? socket->sk_err : ECANCELED;
  }
  Send(kSlotState, now == kSynSent ? kEventConnecting : kEventAnswer);
}

static __always_inline __u64 LookupKey(__u32 network, __u16 port, __u16 id) {
  return (__u64)network << 32 | (__u32)port << 16 | id;
}

static __always_inline int IsNewFlow(struct draft* draft, struct sock* socket) {
  // A new socket often has the address of the last, and never its inode.
  struct flow flow = {.socket = BPF_CORE_READ(socket, sk_socket, file, f_inode, i_ino),
                      .run = draft->run,
                      .port = draft->event.port};
  __builtin_memcpy(flow.address, draft->event.address, sizeof flow.address);
  __u64 now = bpf_ktime_get_ns();
  __u64* last = bpf_map_lookup_elem(&flows, &flow);
  if (last && now - *last < EVPACK_FLOW_NS) return 0;
  bpf_map_update_elem(&flows, &flow, &now, BPF_ANY);
  return 1;
}

// For all but the packets of TCP connections.
static __always_inline void OnPacketSent(struct sk_buff* packet) {
  struct sock* socket = packet->sk;
  if (!socket) return;
  // In these two states it is less than a `struct sock`.
  const int state = socket->__sk_common.skc_state;
  if (state == kTimeWait || state == kNewSynReceived) return;
  if (socket->sk_type == kStream && socket->sk_protocol == kTcp) return;
  const int family = socket->__sk_common.skc_family;
  const __u32 network = socket->__sk_common.skc_net.net->ns.inum;
  if ((family != kIpv4 && family != kIpv6) || packet->dev->nd_net.net->ns.inum != network) return;
  struct draft* draft = StartForSocket(kSlotSend, socket);
  // The kernel has sockets of its own in each namespace, as for IPv6's neighbour discovery.
  if (!draft || BPF_CORE_READ_BITFIELD_PROBED(socket, sk_kern_sock)) return;

  struct kernel_event* event = &draft->event;
  const unsigned char* head = BPF_CORE_READ(packet, head);
  __u8 header[40] __attribute__((aligned(8))) = {};
  __u16 ports[2] = {};
  bpf_probe_read_kernel(header, sizeof header, head + packet->network_header);
  if (header[0] >> 4 == 6) {
    event->family = kIpv6;
    event->detail = header[6];
    __builtin_memcpy(event->address, header + 24, 16);
  } else {
    if ((header[6] & 0x1f) | header[7]) return;  // It is not the first fragment.
    event->family = kIpv4;
    event->detail = header[9];
    __builtin_memcpy(event->address, header + 16, 4);
  }
  const __u32 transport = packet->transport_header;
  if (event->detail == kUdp || event->detail == kTcp) {
    bpf_probe_read_kernel(ports, sizeof ports, head + transport);
    event->port = bpf_ntohs(ports[1]);
  }
  if (!IsLocal(event) && IsNewFlow(draft, socket)) Send(kSlotSend, kEventDatagram);

  const int to_engine = *(__u32*)event->address == bpf_htonl(kEngineResolver);
  if (event->detail != kUdp || (event->port != kDnsPort && !to_engine)) return;
  __u64 size = (__u32)(packet->tail - transport - kUdpHeader);
  if (size > kLongestQuestion) size = kLongestQuestion;
  bpf_probe_read_kernel(draft->text, size, head + transport + kUdpHeader);
  event->name_size = size;
  event->value = LookupKey(network, ports[0], *(__u16*)draft->text);
  Send(kSlotSend, kEventLookup);
}

// For the answers to lookups.
static __always_inline void OnPacketReceived(struct sk_buff* packet) {
  const __u32 network = packet->dev->nd_net.net->ns.inum;
  struct kernel_container* container = Container(EVPACK_NETWORK_KEY | network);
  if (!container) return;
  const int six = packet->protocol == bpf_htons(0x86dd);
  if (!six && packet->protocol != bpf_htons(0x0800)) return;
  const unsigned char* data = BPF_CORE_READ(packet, data);
  __u8 header[10] = {};
  // The two ports, the length, the checksum; and then the id, the flags and two counts.
  __u16 words[8] = {};
  bpf_probe_read_kernel(header, sizeof header, data);
  if ((six ? header[6] : header[9]) != kUdp) return;
  data += six ? 40 : 4 * (header[0] & 15);
  if (data + sizeof words > BPF_CORE_READ(packet, head) + packet->tail) return;
  bpf_probe_read_kernel(words, sizeof words, data);
  const __u16 flags = bpf_ntohs(words[5]);
  if (words[0] != bpf_htons(kDnsPort) || !(flags & 0x8000)) return;
  struct draft* draft = Start(kSlotReceive, container->run, container->cgroup, 0);
  if (!draft) return;
  draft->event.detail = kUdp;
  draft->event.value = LookupKey(network, words[1], words[4]);
  draft->event.result = (flags & 15) == 0 && words[7] == 0 ? -1 : flags & 15;
  Send(kSlotReceive, kEventAnswer);
}

// Sends the call's draft, if the call failed for want of a way to that address.
__noinline int SendRefused(__u32 fd, __u64 address) {
  struct draft* draft = Draft(kSlotCall);
  if (!draft) return 0;
  struct kernel_event* event = &draft->event;
  const int error = event->result;
  if (error != ENETUNREACH && error != EHOSTUNREACH && error != EADDRNOTAVAIL && error != EACCES &&
      error != EPERM) {
    return 0;
  }
  struct socket* socket = BPF_CORE_READ(FileAt(fd), private_data);
  const int family = BPF_CORE_READ(socket, sk, __sk_common.skc_family);
  __u16 start[2] = {};
  if ((family != kIpv4 && family != kIpv6) || bpf_probe_read_user(start, 4, (void*)address)) {
    return 0;
  }
  event->family = start[0] == kIpv6 ? kIpv6 : kIpv4;
  event->port = bpf_ntohs(start[1]);
  event->detail = BPF_CORE_READ(socket, sk, sk_protocol);
  if (event->detail == kMultipathTcp) event->detail = kTcp;
  if (event->family == kIpv6) {
    bpf_probe_read_user(event->address, 16, (void*)address + 8);
  } else {
    bpf_probe_read_user(event->address, 4, (void*)address + 4);
  }
  return IsLocal(event) ? 0 : Send(kSlotCall, kEventRefused);
}

// After a socket was made.
static __always_inline void CheckSocket(struct task_struct* task, struct member* member,
                                        int family) {
  if (family == kIpv4 || family == kIpv6) {
    if (WatchedAbove(task->cgroups->dfl_cgrp) != member->cgroup) {
      NoteUnseen(member->run, kUnseenCgroup);
    }
  } else if (family != kUnix && family != kNetlink && family != kCrypto) {
    NoteUnseen(member->run, kUnseenFamily);
  }
}
