#include "harness/observers/kernel/calls.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "harness/observers/tracer/calls.h"

namespace evpack::harness::kernel {
namespace {

using Table = std::array<kernel_call, kMostCalls>;
using v1::FileWrite;

constexpr uint8_t kCwd = kNoDirectory;

// The numbers after the operation are positions of arguments.
void AddFileCalls(Table& table) {
  const auto change = [&](int number, FileWrite::Operation operation, uint8_t directory,
                          uint8_t path, kernel_call_kind kind = kCallChange, uint8_t flags = 0) {
    table[number] = {tracing::kWriting,
                     static_cast<uint8_t>(kind),
                     static_cast<uint8_t>(operation),
                     directory,
                     path,
                     flags};
  };
  change(SYS_openat, FileWrite::WRITE, 0, 1, kCallOpen, 2);
  change(SYS_openat2, FileWrite::WRITE, 0, 1, kCallOpenHow, 2);
  change(SYS_truncate, FileWrite::WRITE, kCwd, 0);
  change(SYS_mknodat, FileWrite::WRITE, 0, 1);
  change(SYS_bind, FileWrite::WRITE, kCwd, 1, kCallBind, 2);
  change(SYS_mkdirat, FileWrite::MAKE_DIRECTORY, 0, 1);
  change(SYS_linkat, FileWrite::LINK, 2, 3);
  change(SYS_symlinkat, FileWrite::LINK, 1, 2);
  change(SYS_renameat2, FileWrite::RENAME, 2, 3, kCallRename, 4);
  change(SYS_unlinkat, FileWrite::REMOVE, 0, 1);
  change(SYS_fchmod, FileWrite::CHANGE_MODE, 0, 0, kCallChangeDescriptor);
  change(SYS_fchmodat, FileWrite::CHANGE_MODE, 0, 1);
  change(tracing::kFchmodat2, FileWrite::CHANGE_MODE, 0, 1);
#ifdef SYS_renameat
  change(SYS_renameat, FileWrite::RENAME, 2, 3);
#endif
#ifdef SYS_open
  change(SYS_open, FileWrite::WRITE, kCwd, 0, kCallOpen, 1);
  // It has no flags, and always writes. No call has a seventh argument, so that reads as 0.
  change(SYS_creat, FileWrite::WRITE, kCwd, 0, kCallOpen, 6);
  table[SYS_creat].bits = 0;
  change(SYS_mknod, FileWrite::WRITE, kCwd, 0);
  change(SYS_mkdir, FileWrite::MAKE_DIRECTORY, kCwd, 0);
  change(SYS_link, FileWrite::LINK, kCwd, 1);
  change(SYS_symlink, FileWrite::LINK, kCwd, 1);
  change(SYS_rename, FileWrite::RENAME, kCwd, 1);
  change(SYS_unlink, FileWrite::REMOVE, kCwd, 0);
  change(SYS_rmdir, FileWrite::REMOVE, kCwd, 0);
  change(SYS_chmod, FileWrite::CHANGE_MODE, kCwd, 0);
#endif
}

// Those that the tracer refuses.
void AddPrivilegeCalls(Table& table) {
  for (const tracing::Watch& watch : tracing::PrivilegeWatches()) {
    table.at(watch.number) = {.bits = watch.only.bits,
                              .kind = kCallPrivilege,
                              .flags = static_cast<uint8_t>(watch.only.arg)};
  }
  for (const int number : {SYS_setuid, SYS_setreuid, SYS_setresuid}) {
    table[number].kind = kCallSetUser;
  }
  for (const int number : {SYS_setgid, SYS_setregid, SYS_setresgid}) {
    table[number].kind = kCallSetGroup;
  }
  table[SYS_setfsuid].kind = kCallSetFileUser;
  table[SYS_setfsgid].kind = kCallSetFileGroup;
  table[SYS_clone].kind = kCallClone;
  table[SYS_clone3].kind = kCallClone3;
  table[SYS_prctl] = {.bits = PR_SET_MM, .kind = kCallPrivilegeIfEqual};
  // A listener of the agent's would blind the tracer, and takes nothing from us.
  table[SYS_seccomp] = {};
}

Table MakeTable() {
  Table table{};
  AddFileCalls(table);
  AddPrivilegeCalls(table);
  table[SYS_socket] = {.kind = kCallSocket};
  table[SYS_connect] = {.kind = kCallConnect, .path = 1};
  table[SYS_sendto] = {.kind = kCallSendTo, .path = 4};
  table[SYS_sendmsg] = table[SYS_sendmmsg] = {.kind = kCallSendMessage, .path = 1};
  table[SYS_io_uring_setup] = table[SYS_io_uring_enter] = {.kind = kCallRing};
  return table;
}

}  // namespace

const Table& Calls() {
  static const Table table = MakeTable();
  return table;
}

const char* OperationOf(uint16_t detail) {
  if (detail == kGainUser) return "setuid";
  if (detail == kGainGroup) return "setgid";
  const auto watches = tracing::PrivilegeWatches();
  const auto watch = std::ranges::find(watches, detail, &tracing::Watch::number);
  return watch == watches.end() ? "clone" : watch->name;
}

}  // namespace evpack::harness::kernel
