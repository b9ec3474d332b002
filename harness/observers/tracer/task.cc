#include "harness/observers/tracer/task.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstring>

#include "base/text.h"

namespace evpack::harness::tracing {
namespace {

constexpr uint64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
constexpr int kPidfdThread = O_EXCL;           // PIDFD_THREAD, since Linux 6.9
constexpr size_t kSmallestPage = 4096;

uint64_t Number(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::optional<std::string> ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return std::string(target.data(), size);
}

}  // namespace

std::string ReadProc(pid_t tid, std::string_view name) {
  const Fd file(open(fmt::format("/proc/{}/{}", tid, name).c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer;
  for (ssize_t size = 0; file && (size = read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), size);
  }
  return text;
}

std::optional<TaskState> ReadState(pid_t tid) {
  const std::string text = ReadProc(tid, "stat");
  // The second field is a name that the agent chooses, in brackets.
  const size_t name_end = text.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = Split(std::string_view(text).substr(name_end + 2), ' ');
  if (fields.size() < 49) return std::nullopt;
  // Numbered as in proc_pid_stat(5).
  const auto field = [&](size_t number) { return Number(fields[number - 3]); };
  return TaskState{.parent = static_cast<pid_t>(field(4)),
                   .started = field(22),
                   .dead = fields[0] == "Z" || fields[0] == "X",
                   .forked = (field(9) & kForkedWithoutExec) != 0,
                   .layout = {field(26), field(27), field(28), field(48), field(51)}};
}

uint64_t StatusNumber(pid_t tid, std::string_view field) {
  const std::string text = ReadProc(tid, "status");
  const std::string label = fmt::format("\n{}:\t", field);
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : Number(std::string_view(text).substr(at + label.size()));
}

void ReadMemory(pid_t tid, uint64_t address, void* out, size_t size) {
  const iovec local{out, size};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process.
  const iovec remote{reinterpret_cast<void*>(address), size};
  const ssize_t copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);
  if (copied == static_cast<ssize_t>(size)) return;
  // Some memory is hidden from us and not from the call, so a fault must not be let through.
  throw Unreadable{copied >= 0 || errno == EFAULT ? EFAULT : 0};
}

std::string ReadPath(pid_t tid, uint64_t address) {
  std::string path;
  std::array<char, 256> piece;
  while (path.size() < PATH_MAX) {
    // The page after the string's last may be unmapped.
    const size_t size = std::min(piece.size(), kSmallestPage - address % kSmallestPage);
    ReadMemory(tid, address, piece.data(), size);
    const size_t length = strnlen(piece.data(), size);
    path.append(piece.data(), length);
    if (length < size) return path;
    address += size;
  }
  throw Unreadable{ENAMETOOLONG};
}

Fd BorrowDescriptor(pid_t tid, int fd) {
  Fd task(static_cast<int>(syscall(SYS_pidfd_open, tid, kPidfdThread)));
  if (!task) task.Reset(static_cast<int>(syscall(SYS_pidfd_open, StatusNumber(tid, "Tgid"), 0)));
  if (!task) throw Unreadable{};
  Fd copy(static_cast<int>(syscall(SYS_pidfd_getfd, task.get(), fd, 0)));
  if (!copy) throw Unreadable{errno == EBADF ? EBADF : 0};
  return copy;
}

std::string DescriptorPath(pid_t tid, int fd) {
  auto path = ReadLink(fd == AT_FDCWD ? fmt::format("/proc/{}/cwd", tid)
                                      : fmt::format("/proc/{}/fd/{}", tid, fd));
  // An undumpable process's `fd` directory belongs to root, but the owner of its user namespace
  // may still copy its descriptors.
  if (!path && fd != AT_FDCWD) {
    path = ReadLink(fmt::format("/proc/self/fd/{}", BorrowDescriptor(tid, fd).get()));
  }
  if (!path) throw Unreadable{};
  return *std::move(path);
}

}  // namespace evpack::harness::tracing
