#include "harness/recorder/stop_path.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr std::string_view kPing = "ping";
constexpr std::string_view kAnnouncement = "stop: ";
constexpr size_t kLargestMessage = size_t{64} << 10;
constexpr size_t kMostCallers = 64;

Fd NewStopSocket() {
  return Own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket");
}

// Calls bind or connect. An address holds 107 bytes, so it goes by a descriptor of the folder.
template <typename Call>
bool AtPath(Call call, const Fd& socket, const std::string& path) {
  const size_t slash = path.rfind('/');
  const Fd folder(open(path.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}{}", folder.get(), path.substr(slash))
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// If the other end has gone, the missing answer says so.
void Send(const Fd& socket, std::string_view message) {
  send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

// Nothing if no message has come yet, and empty if none will.
std::optional<std::string> Receive(const Fd& socket) {
  std::array<char, kLargestMessage> message;
  ssize_t got = recv(socket.get(), message.data(), message.size(), 0);
  // A run that ended with our message unread may still have answered.
  if (got < 0 && errno == ECONNRESET) got = recv(socket.get(), message.data(), message.size(), 0);
  if (got < 0 && errno == EAGAIN) return std::nullopt;
  return std::string(message.data(), got < 0 ? 0 : static_cast<size_t>(got));
}

}  // namespace

StopSignals::StopSignals() {
  // A closed standard stream would lend its number to the pack or a key.
  for (int fd = 0; fd < 3; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) Own(open("/dev/null", O_RDWR), "open /dev/null").Release();
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT}) sigaddset(&signals, number);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Not under nohup.
  fd_ = Own(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals");
  for (const int number : {SIGPIPE, SIGTSTP, SIGTTOU, SIGXFSZ}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

int StopSignals::Take() const {
  signalfd_siginfo about{};
  return read(fd_.get(), &about, sizeof about) > 0 ? static_cast<int>(about.ssi_signo) : 0;
}

std::string StopReasonFor(int signal) {
  return fmt::format("SIG{} to the harness", sigabbrev_np(signal));
}

std::optional<StopCall> StopCall::Connect(const std::string& path) {
  Fd socket = NewStopSocket();
  if (AtPath(connect, socket, path)) return StopCall(std::move(socket));
  if (errno == ECONNREFUSED || errno == ENOENT) return std::nullopt;
  FailErrno("{}: cannot connect", path);
}

void StopCall::Ping() const { Send(socket_, kPing); }

void StopCall::Announce(const std::string& reason) const {
  Send(socket_, std::string(kAnnouncement) + reason);
}

void StopCall::Stop(const std::string& signed_stream) const { Send(socket_, signed_stream); }

std::optional<std::string> StopCall::AwaitAnswer(int64_t timeout_ns) const {
  AwaitReadable(socket_.get(), timeout_ns);
  std::optional<std::string> answer = Receive(socket_);
  if (answer && answer->empty()) answer.reset();
  return answer;
}

pid_t StopCall::Recorder() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

StopSocket::StopSocket(std::string path, std::string description)
    : path_(std::move(path)),
      description_(std::move(description)),
      listener_(NewStopSocket()),
      events_(Own(epoll_create1(EPOLL_CLOEXEC), "make an epoll descriptor")) {
  // It gets its name once it listens, so a socket that refuses a call is surely a dead run's.
  const std::string early = path_ + ".new";
  if (!Watch(listener_) || !AtPath(bind, listener_, early) ||
      listen(listener_.get(), SOMAXCONN) != 0 || std::rename(early.c_str(), path_.c_str()) != 0) {
    const int number = errno;
    unlink(early.c_str());
    errno = number;
    FailErrno("{}: cannot listen for stop requests", path_);
  }
}

StopSocket::~StopSocket() { unlink(path_.c_str()); }

bool StopSocket::Watch(const Fd& socket) const {
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(events_.get(), EPOLL_CTL_ADD, socket.get(), &event) == 0;
}

std::vector<StopSocket::Request> StopSocket::Serve() {
  for (size_t i = 0; i < kMostCallers; ++i) {
    Fd caller(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!caller) break;
    // One that cannot be watched is heard at the next call of this.
    Watch(caller);
    silent_.push_back(std::move(caller));
  }
  std::vector<Request> requests;
  for (Fd& caller : std::exchange(silent_, {})) Hear(std::move(caller), silent_, requests);
  for (Fd& caller : std::exchange(announced_, {})) Hear(std::move(caller), announced_, requests);
  return requests;
}

void StopSocket::Hear(Fd caller, std::vector<Fd>& if_silent, std::vector<Request>& requests) {
  std::optional<std::string> message = Receive(caller);
  if (!message) {
    if_silent.push_back(std::move(caller));
    if (if_silent.size() > kMostCallers) if_silent.erase(if_silent.begin());
  } else if (*message == kPing) {
    Send(caller, description_ + standing_);
  } else if (message->starts_with(kAnnouncement)) {
    requests.push_back({message->substr(kAnnouncement.size()), true});
    announced_.push_back(std::move(caller));
  } else if (!message->empty()) {
    requests.push_back({std::move(*message)});
    // It would stay readable for ever if it hung up.
    epoll_ctl(events_.get(), EPOLL_CTL_DEL, caller.get(), nullptr);
    waiting_.push_back(std::move(caller));
  }
}

void StopSocket::Answer(const std::string& outcome) {
  for (const Fd& caller : std::exchange(waiting_, {})) Send(caller, outcome);
}

void StopSocket::SetStanding(const std::string& outcome) { standing_ = '\0' + outcome; }

void StopSocket::AnswerEveryone(const std::string& outcome) {
  unlink(path_.c_str());
  Serve();
  for (const Fd& caller : silent_) Send(caller, outcome);
  for (const Fd& caller : announced_) Send(caller, outcome);
  Answer(outcome);
}

}  // namespace evpack::harness
