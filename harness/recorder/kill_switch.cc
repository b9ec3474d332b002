#include "harness/recorder/kill_switch.h"

#include <poll.h>

#include <array>
#include <chrono>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr int64_t kPingPatience = 10 * kSecond;
constexpr std::chrono::seconds kSignerPatience{30};

}  // namespace

KillSwitch::KillSwitch(std::string socket, std::string description)
    : path_(std::move(socket)), socket_(std::in_place, path_, std::move(description)) {}

void KillSwitch::Serve(Handlers handlers) {
  handlers_ = std::move(handlers);
  thread_ = std::thread(&KillSwitch::Run, this);
}

void KillSwitch::SetDeadline(int64_t at_ns, std::string reason) {
  const std::lock_guard lock(mutex_);
  deadline_ns_ = at_ns;
  deadline_reason_ = std::move(reason);
  changed_.Set();
}

void KillSwitch::SetAlarm(int fd, std::string reason) {
  const std::lock_guard lock(mutex_);
  alarm_ = fd;
  alarm_reason_ = std::move(reason);
  changed_.Set();
}

void KillSwitch::Run() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    std::array<pollfd, 4> events{{{socket_->fd(), POLLIN, 0},
                                  {signals_.fd(), POLLIN, 0},
                                  {alarm_, POLLIN, 0},
                                  {changed_.fd(), POLLIN, 0}}};
    // poll does not count the time for which the machine sleeps, and a deadline does.
    const int timeout = PollTimeout(std::min(kSecond, deadline_ns_ - MonoNow()));
    changed_.Clear();
    lock.unlock();
    poll(events.data(), events.size(), timeout);
    lock.lock();
    SettleLocked();
  }
}

void KillSwitch::Settle() {
  const std::lock_guard lock(mutex_);
  if (socket_) SettleLocked();
}

void KillSwitch::SettleLocked() {
  for (StopSocket::Request& request : socket_->Serve()) handlers_.request(std::move(request));
  while (const int number = signals_.Take()) handlers_.signal(number);
  if (MonoNow() >= deadline_ns_) {
    deadline_ns_ = INT64_MAX;
    handlers_.overdue(deadline_reason_);
  }
  if (alarm_ >= 0 && AwaitReadable(alarm_, 0)) {
    alarm_ = -1;
    handlers_.overdue(alarm_reason_);
  }
  served_.notify_all();
}

std::optional<bool> KillSwitch::Ping() const {
  try {
    const std::optional<StopCall> call = StopCall::Connect(path_);
    if (!call) return std::nullopt;
    call->Ping();
    return call->AwaitAnswer(kPingPatience).has_value();
  } catch (const Error&) {
    return false;
  }
}

void KillSwitch::AwaitAnnounced() {
  std::unique_lock lock(mutex_);
  served_.wait_for(lock, kSignerPatience, [this] { return !socket_->ExpectsRequest(); });
}

void KillSwitch::Answer(const std::string& outcome) {
  const std::lock_guard lock(mutex_);
  if (socket_) socket_->Answer(outcome);
}

void KillSwitch::SetStanding(const std::string& outcome) {
  const std::lock_guard lock(mutex_);
  if (socket_) socket_->SetStanding(outcome);
}

void KillSwitch::Close(const std::string& outcome) {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.Set();
  }
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(mutex_);
  if (socket_ && !outcome.empty()) socket_->AnswerEveryone(outcome);
  socket_.reset();
}

}  // namespace evpack::harness
