#include "harness/system/process.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

// The number that `text` starts with, or 0.
template <typename Integer>
Integer Leading(std::string_view text, int base = 10) {
  Integer value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

int CallInChild(void* body) { return (*static_cast<std::function<bool()>*>(body))() ? 0 : errno; }

// Tells the watchdog what to kill: a process group, or else the process whose pidfd is attached.
struct WatchOrder {
  WatchOrder() = default;
  WatchOrder(const WatchOrder&) = delete;
  WatchOrder& operator=(const WatchOrder&) = delete;

  pid_t group = 0;
  iovec data{&group, sizeof group};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

// Takes orders until every other end of `lifeline` is closed, and carries out the last.
void KeepWatch(int lifeline) {
  pid_t group = 0;
  int pidfd = -1;
  while (true) {
    WatchOrder order;
    const ssize_t got = recvmsg(lifeline, &order.message, 0);
    // A reset says that our greeting went unread, and comes ahead of orders that still wait.
    if (got < 0 && (errno == EINTR || errno == ECONNRESET)) continue;
    if (got <= 0) break;
    group = order.group;
    if (const cmsghdr* const header = CMSG_FIRSTHDR(&order.message)) {
      std::memcpy(&pidfd, CMSG_DATA(header), sizeof pidfd);
    }
  }
  if (group > 1) kill(-group, SIGKILL);
  if (pidfd >= 0) SendSignal(pidfd, SIGKILL);
}

}  // namespace

Fd Own(int fd, std::string_view what) {
  if (fd < 0) FailErrno("cannot {}", what);
  return Fd(fd);
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailErrno("cannot make a pipe");
  read.Reset(ends[0]);
  write.Reset(ends[1]);
}

SocketPair::SocketPair(int type, std::string_view what) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) FailErrno("cannot {}", what);
  ours.Reset(ends[0]);
  theirs.Reset(ends[1]);
}

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Fd MemoryFile(std::string_view content) {
  Fd file = Own(memfd_create("evpack", MFD_CLOEXEC), "make a file in memory");
  WriteAll(file.get(), content, "a file in memory");
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string Reread(const Fd& file, std::string_view name) {
  // A pipe has no start to go back to, and is read from where it is.
  if (lseek(file.get(), 0, SEEK_SET) < 0 && errno != ESPIPE) FailErrno("{}: cannot rewind", name);
  std::string bytes;
  std::array<char, 16384> buffer;
  while (const size_t got = ReadSome(file.get(), buffer.data(), buffer.size(), name)) {
    bytes.append(buffer.data(), got);
  }
  return bytes;
}

int PollTimeout(int64_t ns) {
  return static_cast<int>((std::clamp<int64_t>(ns, 0, kDay) + kMillisecond - 1) / kMillisecond);
}

bool AwaitReadable(int fd, int64_t timeout_ns) {
  const int64_t until = Plus(MonoNow(), timeout_ns);
  pollfd entry{fd, POLLIN, 0};
  while (true) {
    const int ready = poll(&entry, 1, PollTimeout(until - MonoNow()));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

int Reap(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return ECHILD;
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool CloseFrom(int first) { return syscall(SYS_close_range, first, ~0U, 0) == 0; }

Fd OpenInRoot(const Fd& root, const std::string& path, uint64_t flags, uint64_t resolve) {
  // The kernel gives up on a `..` if anything on the machine was renamed or mounted meanwhile.
  constexpr int kMostTries = 256;
  const open_how how{.flags = flags | O_CLOEXEC, .resolve = resolve | RESOLVE_IN_ROOT};
  for (int tries = 1;; ++tries) {
    Fd file(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
    if (file || errno != EAGAIN || tries == kMostTries) return file;
  }
}

std::string_view StatusField(std::string_view status, std::string_view key) {
  for (const std::string_view line : Split(status, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':')) {
      return Trim(line.substr(key.size() + 1));
    }
  }
  return {};
}

std::vector<LiveProcess> ProcessesIn(const Fd& pid_namespace) {
  struct stat wanted {};
  if (fstat(pid_namespace.get(), &wanted) != 0) FailErrno("cannot identify a pid namespace");
  std::vector<LiveProcess> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = Leading<pid_t>(entry.path().filename().native());
    struct stat its {};
    if (pid == 0 || stat((entry.path() / "ns/pid").c_str(), &its) != 0) continue;
    if (its.st_ino != wanted.st_ino || its.st_dev != wanted.st_dev) continue;
    std::string status;
    try {
      status = ReadFile(entry.path() / "status", 1 << 20);
    } catch (const Error&) {
      continue;  // It has just gone.
    }
    const auto field = [&](std::string_view key) { return StatusField(status, key); };
    // A process whose first thread has exited looks like a zombie while its other threads run.
    if (field("State").starts_with('Z') && field("Threads") == "1") continue;
    found.push_back({pid, Leading<pid_t>(field("PPid")), Leading<pid_t>(field("NSsid")),
                     (Leading<uint64_t>(field("SigIgn"), 16) >> (SIGTERM - 1) & 1) != 0});
  }
  return found;
}

bool RunInNamespace(const Fd& name_space, std::function<bool()> action) {
  const Fd owner(ioctl(name_space.get(), NS_GET_USERNS));
  if (!owner) return false;
  std::function<bool()> body = [&] {
    // The kernel answers EINVAL if the owner is our own user namespace.
    return (setns(owner.get(), CLONE_NEWUSER) == 0 || errno == EINVAL) &&
           setns(name_space.get(), 0) == 0 && action();
  };
  std::vector<char> stack(size_t{128} << 10);
  const pid_t child = clone(CallInChild, stack.data() + stack.size(), CLONE_FILES | SIGCHLD, &body);
  if (child < 0) return false;
  const int number = Reap(child);
  errno = number;
  return number == 0;
}

Watchdog::Watchdog(const std::function<void()>& afterwards) {
  SocketPair ends(SOCK_SEQPACKET, "start the watchdog");
  lifeline_ = std::move(ends.ours);
  child_ = fork();
  if (child_ < 0) FailErrno("cannot start the watchdog");
  if (child_ > 0) return;

  // In a session of its own, it outlives a signal to our whole process group.
  setsid();
  dup2(ends.theirs.get(), 0);
  if (!CloseFrom(1)) _exit(1);
  send(0, "", 1, MSG_NOSIGNAL);
  KeepWatch(0);
  if (afterwards) afterwards();
  _exit(0);
}

// The child's copy of the lifeline keeps the watchdog waiting for this, even if we are dead by now.
bool Watchdog::Enrol() const {
  // The child stays in our process group until the watchdog says that it has left it.
  char greeting = 0;
  ssize_t got = 0;
  while ((got = read(lifeline_.get(), &greeting, 1)) < 0 && errno == EINTR) continue;
  if (got != 1) return false;
  const pid_t group = setsid();
  return group > 0 && send(lifeline_.get(), &group, sizeof group, MSG_NOSIGNAL) > 0;
}

void Watchdog::Follow(const Fd& pidfd) const {
  WatchOrder order;
  const int number = pidfd.get();
  cmsghdr* const header = CMSG_FIRSTHDR(&order.message);
  header->cmsg_len = CMSG_LEN(sizeof number);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &number, sizeof number);
  if (sendmsg(lifeline_.get(), &order.message, MSG_NOSIGNAL) < 0) {
    FailErrno("cannot reach the watchdog");
  }
}

void Watchdog::Finish() {
  Trigger();
  if (child_ > 0) Reap(std::exchange(child_, -1));
}

Fd OpenProcess(pid_t pid) {
  return Own(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)), "open a pidfd");
}

bool SendSignal(int pidfd, int signal) {
  return syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0) == 0;
}

}  // namespace evpack::harness
