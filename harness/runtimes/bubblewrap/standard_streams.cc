#include "harness/runtimes/bubblewrap/standard_streams.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/time.h"

namespace evpack::harness {
namespace {

constexpr size_t kBufferSize = size_t{64} << 10;

Fd Copy(int fd) { return Own(fcntl(fd, F_DUPFD_CLOEXEC, 0), "copy a standard stream"); }

bool IsUnnamedPipe(int fd) {
  struct statfs about {};
  return fstatfs(fd, &about) == 0 && about.f_type == PIPEFS_MAGIC;
}

bool SameFile(int a, int b) {
  struct stat first {};
  struct stat second {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// False once `done` is readable. `done` may be -1.
bool Await(int fd, int16_t events, int done) {
  std::array<pollfd, 2> entries{{{fd, events, 0}, {done, POLLIN, 0}}};
  while (poll(entries.data(), entries.size(), -1) < 0) {
    if (errno != EINTR) return false;
  }
  return entries[1].revents == 0;
}

bool Retry() { return errno == EINTR || errno == EAGAIN; }

// Copies until the end of the input, an error or `done`. Returns the bytes read but not written.
size_t Pump(int from, int to, int done) {
  std::vector<char> buffer(kBufferSize);
  while (Await(from, POLLIN, done)) {
    const ssize_t got = read(from, buffer.data(), buffer.size());
    if (got == 0 || (got < 0 && !Retry())) break;
    for (ssize_t sent = 0; sent < got;) {
      const auto left = static_cast<size_t>(got - sent);
      if (!Await(to, POLLOUT, done)) return left;
      const ssize_t put = write(to, buffer.data() + sent, left);
      if (put < 0 && !Retry()) return left;
      if (put > 0) sent += put;
    }
  }
  return 0;
}

off_t Unread(const Pipe& pipe) {
  int bytes = 0;
  return ioctl(pipe.read.get(), FIONREAD, &bytes) == 0 ? bytes : 0;
}

// Both of these leave what the command did not read for whoever reads the input next, as a shell
// loop over a list of tasks expects.

void FeedFromPipe(int from, Pipe& to, int done) {
  const Fd nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));
  // With room for one buffer, the pipe is writable only when the command has emptied it.
  fcntl(to.write.get(), F_SETPIPE_SZ, 1);
  while (Await(from, POLLIN, done)) {
    ssize_t shown = tee(from, to.write.get(), kBufferSize, SPLICE_F_NONBLOCK);
    if (shown == 0 || (shown < 0 && !Retry())) break;
    if (!Await(to.write.get(), POLLOUT, done)) shown -= Unread(to);
    if (shown <= 0) continue;
    splice(from, nullptr, nothing.get(), nullptr, static_cast<size_t>(shown), SPLICE_F_NONBLOCK);
  }
  to.write.Reset();
}

void FeedFromFile(int from, Pipe& to, int done) {
  const off_t first = lseek(from, 0, SEEK_CUR);
  const auto unsent = static_cast<off_t>(Pump(from, to.write.get(), done));
  to.write.Reset();
  if (first < 0) return;
  Await(done, POLLIN, -1);
  lseek(from, std::max(first, lseek(from, 0, SEEK_CUR) - unsent - Unread(to)), SEEK_SET);
}

}  // namespace

StandardStreams::StandardStreams(bool connected) {
  const Fd nothing = Own(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
  const auto ours = [&](int fd) { return connected ? fd : nothing.get(); };
  ends_[1] = Output(Copy(ours(1)));
  // One pipe for both keeps their order.
  ends_[2] = SameFile(ours(1), ours(2)) ? Copy(ends_[1].get()) : Output(Copy(ours(2)));
  ends_[0] = Input(Copy(ours(0)));
}

StandardStreams::~StandardStreams() {
  ends_ = {};
  done_.write.Reset();
  delivered_.write.Reset();
  if (!patient_ && !AwaitReadable(delivered_.read.get(), 2 * kSecond)) {
    for (std::jthread& pump : outputs_) pump.detach();
  }
}

Fd StandardStreams::Input(Fd from) {
  if (isatty(from.get()) == 1) return from;
  Pipe pipe;
  Fd theirs = Copy(pipe.read.get());
  fcntl(pipe.write.get(), F_SETFL, O_NONBLOCK);
  const auto feed = IsUnnamedPipe(from.get()) ? FeedFromPipe : FeedFromFile;
  input_ = std::jthread([feed, in = std::move(from), out = std::move(pipe),
                         done = done_.read.get()]() mutable { feed(in.get(), out, done); });
  return theirs;
}

Fd StandardStreams::Output(Fd to) {
  if (isatty(to.get()) == 1 || IsUnnamedPipe(to.get())) return to;
  Pipe pipe;
  outputs_.emplace_back([in = std::move(pipe.read), out = std::move(to),
                         busy = Copy(delivered_.write.get())]() mutable {
    if (Pump(in.get(), out.get(), -1) > 0 && errno != EPIPE) {
      std::perror("evpack: cannot pass on the command's output");
    }
    in.Reset();  // If writing failed, the command's writes now fail too.
  });
  return std::move(pipe.write);
}

}  // namespace evpack::harness
