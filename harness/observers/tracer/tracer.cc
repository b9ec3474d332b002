#include "harness/observers/tracer/tracer.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "harness/observers/tracer/calls.h"
#include "harness/observers/tracer/programs.h"
#include "harness/system/parcel.h"

namespace evpack::harness {
namespace {

using tracing::Answer;
using tracing::Programs;

// These are newer than some systems' headers: Linux 5.19 and 6.6.
constexpr unsigned kWaitKillable = 1U << 5;
constexpr auto kSetListenerFlags = SECCOMP_IOW(4, __u64);
constexpr uint64_t kSyncWakeUp = 1;

// How late the record of a program that makes no watched call can be.
constexpr std::chrono::milliseconds kSettleInterval{20};

std::vector<tracing::Watch> AllWatches() {
  std::vector<tracing::Watch> all;
  for (const auto group :
       {tracing::FileWatches(), tracing::NetworkWatches(), tracing::PrivilegeWatches()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

std::vector<tracing::Watch> WithEveryOpen(std::vector<tracing::Watch> watches) {
  for (tracing::Watch& watch : watches) {
    if (tracing::IsOpen(watch.number)) watch.only = {};
  }
  return watches;
}

}  // namespace

class Tracer::Server {
 public:
  Server(Sink sink, Reading reading) : sink_(std::move(sink)), reading_(std::move(reading)) {
    std::array<int, 2> ends{};
    if (!finish_ || getrandom(&pass_, sizeof pass_, 0) != sizeof pass_ ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      FailErrno("cannot start the tracer");
    }
    inbox_.Reset(ends[0]);
    outbox_.Reset(ends[1]);
    filter_ = tracing::BuildFilter(reading_ ? WithEveryOpen(watches_) : watches_, pass_);
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    thread_ = std::thread([this] { Run(); });
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  bool Install() noexcept {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
    const sock_fprog program{static_cast<uint16_t>(filter_.size()), filter_.data()};
    const auto load = [&](unsigned flags) {
      return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                      SECCOMP_FILTER_FLAG_NEW_LISTENER | flags, &program));
    };
    // With this flag, a signal cannot interrupt a call that we have begun to examine.
    int listener = load(kWaitKillable);
    if (listener < 0 && errno == EINVAL) listener = load(0);
    if (listener < 0) return false;
    Parcel parcel;
    parcel.Carry(listener);
    const bool sent = syscall(SYS_sendmsg, outbox_.get(), &parcel.message, 0, pass_) == 1;
    close(listener);
    return sent;
  }

  void Begin() { begun_ = true; }

  uint64_t Finish() {
    if (thread_.joinable()) {
      eventfd_write(finish_.get(), 1);
      thread_.join();
    }
    return dropped_;
  }

 private:
  void Run() {
    try {
      if (ReceiveListener()) Serve();
      programs_.Settle();
    } catch (const std::exception&) {
      ++dropped_;
    }
    listener_.Reset();
    inbox_.Reset();
  }

  // Returns the events of `fd`, or nothing once it is time to finish.
  std::optional<int> Wait(const Fd& fd, int timeout_ms) const {
    std::array<pollfd, 2> fds{{{fd.get(), POLLIN, 0}, {finish_.get(), POLLIN, 0}}};
    if (poll(fds.data(), fds.size(), timeout_ms) < 0 && errno != EINTR) FailErrno("poll");
    if (fds[1].revents != 0) return std::nullopt;
    return fds[0].revents;
  }

  bool ReceiveListener() {
    std::optional<int> events = 0;
    while (events == 0) events = Wait(inbox_, -1);
    if (!events) return false;
    Parcel parcel;
    if (recvmsg(inbox_.get(), &parcel.message, MSG_CMSG_CLOEXEC) != 1) FailErrno("recvmsg");
    const int listener = parcel.Carried();
    if (listener < 0) Fail("no room for the listener");
    listener_.Reset(listener);
    // Caller and tracer then take turns on one core. Older kernels refuse, and are only slower.
    ioctl(listener, kSetListenerFlags, kSyncWakeUp);
    return true;
  }

  void Serve() {
    auto settled = std::chrono::steady_clock::now();
    while (const auto events =
               Wait(listener_, programs_.expecting() ? int{kSettleInterval.count()} : -1)) {
      if (*events & POLLIN) {
        ServeOne();
      } else if (*events & POLLHUP) {
        return;  // No process is left under the filter.
      }
      const auto now = std::chrono::steady_clock::now();
      if (now - settled < kSettleInterval) continue;
      programs_.Settle();
      settled = now;
    }
  }

  void ServeOne() {
    seccomp_notif notice{};
    if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) {
      if (errno == ENOENT || errno == EINTR) return;  // The caller was interrupted.
      FailErrno("receive");
    }
    const auto watch = std::ranges::find(watches_, notice.data.nr, &tracing::Watch::number);
    if (watch == watches_.end()) Fail("call {} is not watched", notice.data.nr);
    const bool is_exec = watch->number == SYS_execve || watch->number == SYS_execveat;
    if (is_exec && begun_) recording_ = true;
    tracing::Call call{.tid = static_cast<pid_t>(notice.pid), .name = watch->name};
    std::ranges::copy(notice.data.args, call.args.begin());

    Answer answer;
    std::optional<Programs::Exec> exec;
    bool missed = false;
    try {
      if (recording_) call.process = programs_.Identify(call.tid);
      const bool wanted = watch->only.bits == 0 || (call.args[watch->only.arg] & watch->only.bits);
      if (wanted && (recording_ || watch->always)) watch->examine(call, answer);
      if (answer.program) exec = programs_.Prepare(call.tid, *answer.program);
    } catch (const tracing::Unreadable& unreadable) {
      if (answer.error == 0) answer.error = unreadable.error;
      missed = unreadable.error == 0;
    }
    // Records come first, so that a sink which stops the run does so before the call takes effect.
    if (recording_ && !answer.records.empty() && StillWaits(notice.id)) {
      for (v1::Record& record : answer.records) Yield(record);
    }
    if (recording_ && reading_ && answer.error == 0 && tracing::IsOpen(watch->number)) {
      const std::optional<FileId> file = tracing::FileToRead(watch->number, call);
      if (file && StillWaits(notice.id)) reading_(*file, call.process);
    }
    // If the reply does not arrive, the call never happened.
    if (!Reply(notice.id, answer.error) || !recording_) return;
    if (missed) ++dropped_;
    if (exec) programs_.Expect(*std::move(exec));
  }

  // If so, the thread that we looked into was the caller throughout.
  bool StillWaits(uint64_t id) const {
    return ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 || errno != ENOENT;
  }

  bool Reply(uint64_t id, int error) const {
    seccomp_notif_resp reply{.id = id, .error = -error};
    if (error == 0) reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0) return true;
    if (errno != ENOENT) FailErrno("reply");
    return false;
  }

  void Yield(v1::Record& record) {
    try {
      sink_(record);
    } catch (const std::exception&) {
      ++dropped_;
    }
  }

  const Sink sink_;
  const Reading reading_;
  const std::vector<tracing::Watch> watches_ = AllWatches();
  // The agent cannot read the filter, and exec wipes this from the child's memory and registers.
  uint64_t pass_ = 0;
  std::vector<sock_filter> filter_;
  const Fd finish_{eventfd(0, EFD_CLOEXEC)};
  Fd outbox_;
  std::atomic<bool> begun_ = false;

  // The thread's own, until it is joined.
  Fd inbox_;
  Fd listener_;
  bool recording_ = false;
  uint64_t dropped_ = 0;
  Programs programs_{[this](v1::Process process) {
    v1::Record record;
    *record.mutable_process() = std::move(process);
    Yield(record);
  }};

  std::thread thread_;
};

Tracer::Tracer(Sink sink, Reading reading)
    : server_(std::make_unique<Server>(std::move(sink), std::move(reading))) {}
Tracer::~Tracer() { Finish(); }
bool Tracer::Install() const noexcept { return server_->Install(); }
void Tracer::Begin() { server_->Begin(); }
uint64_t Tracer::Finish() { return server_->Finish(); }

std::vector<std::string> Tracer::BlindSpots() {
  return {
      "whether a file write succeeded, and changes of owner, times or extended attributes",
      "where a path leads through symbolic links",
      "a written file's other names, by a link or in a folder that is renamed",
      "a path or an address that another thread changes while the call is examined",
      "traffic on the sandbox's own loopback and Unix sockets",
      "calls that a filter refuses outright, such as io_uring and other socket families",
  };
}

}  // namespace evpack::harness
