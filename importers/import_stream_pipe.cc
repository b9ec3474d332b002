#include "importers/import_stream_pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace evpack::importers {
namespace {

constexpr int64_t kGrace = 2 * kSecond;
constexpr int kPollMs = 50;
// More than a pipe holds, so that one read empties it.
constexpr size_t kBufferSize = size_t{1} << 20;
constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};

volatile std::sig_atomic_t stop_asked = 0;
std::array<struct sigaction, kStopSignals.size()> earlier_actions;

// Returns the bytes read, 0 if nobody has the pipe open, or nothing if there are none yet.
std::optional<size_t> ReadPipe(int fd, std::vector<char>& buffer, bool closed,
                               const std::string& path) {
  // Until a FIFO has had a writer, it does not wake `poll`. After the last, it does at once.
  pollfd wanted{closed ? -1 : fd, POLLIN, 0};
  const int ready = poll(&wanted, 1, kPollMs);
  if (ready < 0 && errno != EINTR) FailErrno("{}: cannot wait", path);
  if (ready <= 0 && !closed) return std::nullopt;
  const ssize_t got = read(fd, buffer.data(), buffer.size());
  if (got >= 0) return got;
  if (errno != EAGAIN && errno != EINTR) FailErrno("{}: cannot read", path);
  return std::nullopt;
}

}  // namespace

void RequirePipe(const std::string& path) {
  struct stat status {};
  if ((path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) != 0) {
    FailErrno("{}: --follow needs a pipe, as mkfifo makes", path);
  }
  if (!S_ISFIFO(status.st_mode) && !(path == "-" && S_ISSOCK(status.st_mode))) {
    Fail("{}: not a pipe; make one with mkfifo, or import a finished file without --follow", path);
  }
}

StopSignals::StopSignals() {
  stop_asked = 0;
  struct sigaction action {};
  action.sa_handler = [](int /*number*/) { stop_asked = 1; };
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    sigaction(kStopSignals.at(i), nullptr, &earlier_actions.at(i));
    const bool nohup = kStopSignals.at(i) == SIGHUP && earlier_actions.at(i).sa_handler == SIG_IGN;
    if (!nohup) sigaction(kStopSignals.at(i), &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    sigaction(kStopSignals.at(i), &earlier_actions.at(i), nullptr);
  }
}

PipeEnd FollowPipe(const std::string& path, const PipeReader& reader) {
  const bool named = path != "-";
  const Fd pipe(named ? open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : dup(STDIN_FILENO));
  if (!pipe) FailErrno("{}: cannot open", path);
  std::vector<char> buffer(kBufferSize);
  PipeEnd end = PipeEnd::kClosed;
  bool closed = false;
  int64_t last_open = MonoNow();
  int64_t last_tick = last_open;
  for (bool last = false; !last;) {
    // What was written before a signal is still read.
    last = stop_asked != 0;
    const std::optional<size_t> got = ReadPipe(pipe.get(), buffer, closed, path);
    if (got == 0) {
      if (reader.writer_exited() || MonoNow() - last_open > kGrace) return end;
    } else {
      if (closed) end = PipeEnd::kReopened;
      if (got) reader.take({buffer.data(), *got});
      last_open = MonoNow();
    }
    closed = got == 0;
    if (MonoNow() - last_tick >= kSecond) {
      reader.tick();
      last_tick = MonoNow();
    }
  }
  return PipeEnd::kInterrupted;
}

}  // namespace evpack::importers
