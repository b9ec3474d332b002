#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <initializer_list>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "harness/observers/tracer/calls.h"

namespace evpack::harness::tracing {
namespace {

constexpr uint64_t kLongestLookup = 512;

void Check(int result) {
  if (result >= 0) return;
  errno = -result;
  FailErrno("cannot build the system call filter, which needs Linux 5.9 and libseccomp 2.5");
}

void Add(scmp_filter_ctx filter, uint32_t action, int number,
         std::initializer_list<scmp_arg_cmp> conditions = {}) {
  Check(seccomp_rule_add_array(filter, action, number, conditions.size(), conditions.begin()));
}

// The kernel ignores the upper half of an `int`, so a comparison must too.
scmp_arg_cmp IntIs(unsigned arg, uint32_t value) {
  return {arg, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
}

void AddWatch(scmp_filter_ctx filter, const Watch& watch, uint64_t pass) {
  const auto notify = [&](std::initializer_list<scmp_arg_cmp> conditions) {
    Add(filter, SCMP_ACT_NOTIFY, watch.number, conditions);
  };
  if (watch.number == SYS_sendmsg) {
    notify({{3, SCMP_CMP_NE, pass, 0}});
  } else if (watch.number == SYS_sendto) {
    notify({{4, SCMP_CMP_NE, 0, 0}});
    // How the C library sends a lookup on a connected socket.
    notify({{2, SCMP_CMP_LE, kLongestLookup, 0}, IntIs(3, MSG_NOSIGNAL)});
  } else if (watch.number == SYS_prctl) {
    notify({IntIs(0, PR_SET_MM)});
  } else if (watch.only.bits == 0) {
    notify({});
  } else {
    for (uint64_t bit = 1; bit != 0; bit <<= 1) {
      if (watch.only.bits & bit) notify({{watch.only.arg, SCMP_CMP_MASKED_EQ, bit, bit}});
    }
  }
}

void AddRefusals(scmp_filter_ctx filter) {
  // Not every family is confined by a network namespace: AF_VSOCK reaches the hypervisor.
  for (const int number : {SYS_socket, SYS_socketpair}) {
    Add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), number, {{0, SCMP_CMP_GT, AF_NETLINK, 0}});
    for (uint64_t family = 0; family < AF_NETLINK; ++family) {
      if (family == AF_UNIX || family == AF_INET || family == AF_INET6) continue;
      Add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), number, {{0, SCMP_CMP_EQ, family, 0}});
    }
  }
  // A filter sees neither a ring's operations nor clone3's flags. Programs fall back on ENOSYS.
  for (const int number :
       {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register, SYS_clone3}) {
    Add(filter, SCMP_ACT_ERRNO(ENOSYS), number);
  }
  // These type into the terminal of whoever started the run.
  for (const uint32_t request : {TIOCSTI, TIOCLINUX}) {
    Add(filter, SCMP_ACT_ERRNO(EPERM), SYS_ioctl, {IntIs(1, request)});
  }
}

// Loading through libseccomp allocates, which a forked child of a threaded process must not do.
std::vector<sock_filter> Export(scmp_filter_ctx filter) {
  const Fd file(memfd_create("filter", MFD_CLOEXEC));
  if (!file) FailErrno("cannot hold the system call filter");
  Check(seccomp_export_bpf(filter, file.get()));
  std::vector<sock_filter> program(BPF_MAXINSNS);
  const ssize_t size = pread(file.get(), program.data(), program.size() * sizeof(sock_filter), 0);
  if (size <= 0) FailErrno("cannot read the system call filter back");
  program.resize(size / sizeof(sock_filter));
  return program;
}

}  // namespace

std::vector<sock_filter> BuildFilter(std::span<const Watch> watches, uint64_t pass) {
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                seccomp_release);
  if (!filter) Check(-ENOMEM);
  // 32-bit and x32 calls have other numbers, and would pass every rule.
  Check(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  AddRefusals(filter.get());
  for (const Watch& watch : watches) AddWatch(filter.get(), watch, pass);
  return Export(filter.get());
}

}  // namespace evpack::harness::tracing
