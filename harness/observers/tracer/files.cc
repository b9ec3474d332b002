#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "base/text.h"
#include "harness/observers/tracer/calls.h"
#include "harness/observers/tracer/task.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness::tracing {
namespace {

using Write = v1::FileWrite;

// In place of the position of a directory argument: the call has none.
constexpr int kCwd = -1;

// Empty when the base is no file, but a pipe or the like.
std::string Absolute(pid_t tid, int directory, const std::string& path) {
  if (path.starts_with('/')) return rules::Resolved(path);
  const std::string base = DescriptorPath(tid, directory);
  return base.starts_with('/') ? rules::Resolved(base + "/" + path) : "";
}

std::string PathArgument(const Call& call, int directory, int path) {
  return Absolute(call.tid, directory == kCwd ? AT_FDCWD : static_cast<int>(call.args[directory]),
                  ReadPath(call.tid, call.args[path]));
}

// Looks through a name such as `/proc/self/fd/5`, except for standard output and error, which are
// the operator's.
std::string ThroughDescriptor(pid_t tid, std::string path) {
  for (const std::string_view prefix : {"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"}) {
    if (!path.starts_with(prefix)) continue;
    int fd = 0;
    const char* const end = path.data() + path.size();
    const auto [rest, error] = std::from_chars(path.data() + prefix.size(), end, fd);
    if (error != std::errc() || fd < 0 || (rest != end && *rest != '/')) break;
    if (rest == end && (fd == 1 || fd == 2)) return "";
    try {
      return Absolute(tid, fd, "." + std::string(rest, end));
    } catch (const Unreadable&) {
      break;  // The name as it was given is still true.
    }
  }
  return path;
}

void Record(const Call& call, Write::Operation operation, std::string path, Answer& answer) {
  path = ThroughDescriptor(call.tid, std::move(path));
  if (path.empty() || (operation == Write::WRITE && KeepsNothing(path))) return;
  Write& write = *answer.records.emplace_back().mutable_file_write();
  write.set_path(std::move(path));
  write.set_operation(operation);
  write.set_outcome(v1::OUTCOME_ATTEMPTED);
  write.set_process(call.process);
}

// The numbers are the positions of the call's arguments.
template <Write::Operation kOperation, int kDirectory, int kPath>
void Change(const Call& call, Answer& answer) {
  Record(call, kOperation, PathArgument(call, kDirectory, kPath), answer);
}

void Fchmod(const Call& call, Answer& answer) {
  Record(call, Write::CHANGE_MODE, Absolute(call.tid, static_cast<int>(call.args[0]), ""), answer);
}

void Openat2(const Call& call, Answer& answer) {
  const auto how = ReadValue<open_how>(call.tid, call.args[2]);
  if (!(how.flags & kWriting)) return;
  std::string path = ReadPath(call.tid, call.args[1]);
  if (how.resolve & RESOLVE_IN_ROOT) path = "." + rules::Resolved(path);
  Record(call, Write::WRITE, Absolute(call.tid, static_cast<int>(call.args[0]), path), answer);
}

void Renameat2(const Call& call, Answer& answer) {
  Change<Write::RENAME, 2, 3>(call, answer);
  if (call.args[4] & RENAME_EXCHANGE) Change<Write::RENAME, 0, 1>(call, answer);
}

// Binding a Unix socket to a path makes a file.
void Bind(const Call& call, Answer& answer) {
  sockaddr_un address{};
  ReadMemory(call.tid, call.args[1], &address,
             std::min<size_t>(static_cast<socklen_t>(call.args[2]), sizeof address));
  if (address.sun_family != AF_UNIX || address.sun_path[0] == '\0') return;
  const std::string path(address.sun_path, strnlen(address.sun_path, sizeof address.sun_path));
  Record(call, Write::WRITE, Absolute(call.tid, AT_FDCWD, path), answer);
}

template <int kDirectory, int kPath>
void Exec(const Call& call, Answer& answer) {
  answer.program = PathArgument(call, kDirectory, kPath);
}

std::optional<FileId> Resolve(pid_t tid, int directory, uint64_t address, uint64_t flags) {
  if (flags & (O_WRONLY | O_PATH | O_DIRECTORY | O_TRUNC)) return std::nullopt;
  if ((flags & O_CREAT) && (flags & O_EXCL)) return std::nullopt;
  std::string path = ReadPath(tid, address);
  if (!path.starts_with('/')) path = DescriptorPath(tid, directory) + "/" + path;
  const Fd root(open(fmt::format("/proc/{}/root", tid).c_str(), O_PATH | O_CLOEXEC));
  const Fd file = OpenInRoot(root, path, O_PATH | (flags & O_NOFOLLOW), RESOLVE_NO_MAGICLINKS);
  struct stat about {};
  if (!file || fstat(file.get(), &about) != 0) return std::nullopt;
  return FileId{about.st_dev, about.st_ino};
}

// C libraries make this call as a program starts, so its record need not wait for its first write.
void Started(const Call&, Answer&) {}

constexpr Watch kFileWatches[] = {
    {SYS_execve, "execve", Exec<kCwd, 0>},
    {SYS_execveat, "execveat", Exec<0, 1>},
    {SYS_set_tid_address, "set_tid_address", Started},
    {SYS_openat, "openat", Change<Write::WRITE, 0, 1>, {2, kWriting}},
    {SYS_openat2, "openat2", Openat2},
    {SYS_truncate, "truncate", Change<Write::WRITE, kCwd, 0>},
    {SYS_mknodat, "mknodat", Change<Write::WRITE, 0, 1>},
    {SYS_bind, "bind", Bind},
    {SYS_mkdirat, "mkdirat", Change<Write::MAKE_DIRECTORY, 0, 1>},
    {SYS_linkat, "linkat", Change<Write::LINK, 2, 3>},
    {SYS_symlinkat, "symlinkat", Change<Write::LINK, 1, 2>},
    {SYS_renameat2, "renameat2", Renameat2},
    {SYS_unlinkat, "unlinkat", Change<Write::REMOVE, 0, 1>},
    {SYS_fchmod, "fchmod", Fchmod},
    {SYS_fchmodat, "fchmodat", Change<Write::CHANGE_MODE, 0, 1>},
    {kFchmodat2, "fchmodat2", Change<Write::CHANGE_MODE, 0, 1>},
#ifdef SYS_renameat
    {SYS_renameat, "renameat", Change<Write::RENAME, 2, 3>},
#endif
#ifdef SYS_open  // Newer architectures have only the calls above.
    {SYS_open, "open", Change<Write::WRITE, kCwd, 0>, {1, kWriting}},
    {SYS_creat, "creat", Change<Write::WRITE, kCwd, 0>},
    {SYS_mknod, "mknod", Change<Write::WRITE, kCwd, 0>},
    {SYS_mkdir, "mkdir", Change<Write::MAKE_DIRECTORY, kCwd, 0>},
    {SYS_link, "link", Change<Write::LINK, kCwd, 1>},
    {SYS_symlink, "symlink", Change<Write::LINK, kCwd, 1>},
    {SYS_rename, "rename", Change<Write::RENAME, kCwd, 1>},
    {SYS_unlink, "unlink", Change<Write::REMOVE, kCwd, 0>},
    {SYS_rmdir, "rmdir", Change<Write::REMOVE, kCwd, 0>},
    {SYS_chmod, "chmod", Change<Write::CHANGE_MODE, kCwd, 0>},
#endif
};

}  // namespace

std::span<const Watch> FileWatches() { return kFileWatches; }

bool KeepsNothing(std::string_view path) {
  constexpr std::string_view kDevices[] = {
      "/dev/null", "/dev/zero",    "/dev/full", "/dev/random", "/dev/urandom",
      "/dev/tty",  "/dev/console", "/dev/ptmx", "/dev/stdout", "/dev/stderr"};
  return path.starts_with("/dev/pts/") || std::ranges::count(kDevices, path) > 0;
}

bool IsOpen(int number) {
#ifdef SYS_open
  if (number == SYS_open) return true;
#endif
  return number == SYS_openat || number == SYS_openat2;
}

std::optional<FileId> FileToRead(int number, const Call& call) {
  const auto directory = static_cast<int>(call.args[0]);
  try {
    if (number == SYS_openat) return Resolve(call.tid, directory, call.args[1], call.args[2]);
    if (number != SYS_openat2) return Resolve(call.tid, AT_FDCWD, call.args[0], call.args[1]);
    const auto how = ReadValue<open_how>(call.tid, call.args[2]);
    // With rules of its own, the path may mean something else.
    if (how.resolve == 0) return Resolve(call.tid, directory, call.args[1], how.flags);
  } catch (const Unreadable&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace evpack::harness::tracing
