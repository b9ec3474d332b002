#include "writer/output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/error.h"

namespace evpack::writer {
namespace {

bool SyncFile(int fd) {
  while (fsync(fd) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

// Holds back, in this thread alone, the signals by which a failed write would end the process.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int number : kSignals) sigaddset(&held, number);
    pthread_sigmask(SIG_BLOCK, &held, &mask_);
    sigpending(&pending_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &mask_, nullptr); }

  // One that was pending already is the caller's, and stays.
  void DiscardNew() const {
    sigset_t now;
    sigpending(&now);
    for (int number : kSignals) {
      if (sigismember(&now, number) != 1 || sigismember(&pending_, number) == 1) continue;
      sigset_t one;
      sigemptyset(&one);
      sigaddset(&one, number);
      sigwait(&one, &number);
    }
  }

 private:
  static constexpr int kSignals[] = {SIGPIPE, SIGXFSZ};
  sigset_t mask_;
  sigset_t pending_;
};

}  // namespace

Output::Output(int fd, std::string name) : fd_(fd), name_(std::move(name)) {
  struct stat status = {};
  if (fstat(fd, &status) != 0) FailErrno("{}: cannot write", name_);
  is_socket_ = S_ISSOCK(status.st_mode);
  has_disk_ = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
}

Output Output::Create(const std::string& path) {
  Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd && errno == EEXIST) Fail("{}: already exists; move it away or choose another name", path);
  if (!fd) FailErrno("{}: cannot create", path);
  Output output(fd.get(), path);
  output.owned_ = std::move(fd);
  // Opened now, since the working directory may change. A drop box, which can be written but not
  // read, cannot be synced at all.
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  output.folder_.Reset(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (const int number = errno; !output.folder_ && number != EACCES) {
    // A refusal has no effect, and the empty file would stand in the way of a second try.
    unlink(path.c_str());
    errno = number;
    FailErrno("{}: cannot open its folder", path);
  }
  return output;
}

Output Output::Borrow(int fd) { return {fd, fmt::format("file descriptor {}", fd)}; }

void Output::Write(std::string_view bytes) {
  dirty_ = true;
  const HeldSignals held;
  try {
    WriteFully(bytes);
  } catch (const std::exception&) {
    held.DiscardNew();
    throw;
  }
}

void Output::WriteFully(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = is_socket_ ? send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL)
                                   : write(fd_, bytes.data(), bytes.size());
    if (put > 0) {
      bytes.remove_prefix(static_cast<size_t>(put));
    } else if (put == 0) {
      Fail("{}: cannot write: it takes no more bytes", name_);
    } else if (errno == EAGAIN && (fcntl(fd_, F_GETFL) & O_NONBLOCK) != 0) {
      // On a blocking socket the same error means that the caller's own timeout has passed.
      pollfd room{fd_, POLLOUT, 0};
      if (poll(&room, 1, -1) < 0 && errno != EINTR) FailErrno("{}: cannot write", name_);
    } else if (errno != EINTR) {
      FailErrno("{}: cannot write", name_);
    }
  }
}

void Output::Sync() {
  if (!has_disk_ || !dirty_) return;
  if (!SyncFile(fd_)) FailErrno("{}: cannot sync", name_);
  // Some file systems have no way to sync a folder.
  if (folder_ && !SyncFile(folder_.get()) && errno != EINVAL) {
    FailErrno("{}: cannot sync its folder", name_);
  }
  folder_.Reset();
  dirty_ = false;
}

}  // namespace evpack::writer
