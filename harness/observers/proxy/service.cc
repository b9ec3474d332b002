#include "harness/observers/proxy/service.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

constexpr int64_t kTimeToListen = 60 * kSecond;
constexpr int kPollMilliseconds = 10;

Spec Wired(Spec spec, const ServiceLog& log) {
  spec.connected = false;
  spec.output = log.output();
  spec.log = log.log();
  spec.environment.push_back(fmt::format("EVPACK_LOG_FD={}", kLogDescriptor));
  return spec;
}

}  // namespace

// The tracer is there for what its filter refuses. What it sees is not the agent's doing.
Service::Service(const v1::Sandbox::Service& settings, Spec spec, ServiceLog::Sink sink)
    : settings_(settings),
      log_(settings.name(), std::move(sink)),
      sandbox_(Wired(std::move(spec), log_), [](v1::Record&) {}) {}

bool Service::owned() const {
  return std::none_of(settings_.mounts().begin(), settings_.mounts().end(),
                      [](const v1::Sandbox::Bind& mount) { return mount.writable(); });
}

void Service::Start(int interrupt) {
  sandbox_.Release();
  const int64_t began = MonoNow();
  std::array<pollfd, 2> events{{{sandbox_.ended(), POLLIN, 0}, {interrupt, POLLIN, 0}}};
  while (!Connect()) {
    const int64_t waited = MonoNow() - began;
    if (poll(events.data(), events.size(), kPollMilliseconds) <= 0 && waited < kTimeToListen) {
      continue;
    }
    const Sandbox::Ending ending = Confirm();
    if (events[1].revents != 0) {
      Fail("the run was stopped before it began, while the service {} was still not listening",
           name());
    }
    const std::string what =
        ended_early_ ? fmt::format("exited with {} before it listened", ending.status.value_or(-1))
                     : fmt::format("was still not listening after {}", FormatDuration(waited));
    Fail("the service {} {} on 127.0.0.1:{}; check its `command` and `port` in plan.yaml; {}",
         name(), what, settings_.port(), log_.LastWords());
  }
}

Fd Service::Connect() const {
  Fd socket = sandbox_.Socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
  const sockaddr_in to = Loopback(static_cast<uint16_t>(settings_.port()));
  const auto attempt = [&] {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0;
  };
  // From another address, or a socket could be given the service's port and connect to itself.
  const sockaddr_in from{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&from), sizeof from) != 0) return {};
  // On loopback the answer has come by the second call, unless the service's backlog is full.
  if (attempt() || (errno == EINPROGRESS && (attempt() || errno == EALREADY))) return socket;
  return {};
}

void Service::Kill() {
  std::call_once(killed_, [this] {
    ended_early_ = AwaitReadable(sandbox_.ended(), 0);
    sandbox_.Kill();
  });
}

Sandbox::Ending Service::Confirm() {
  Kill();
  const Sandbox::Ending ending = sandbox_.Confirm();
  log_.Finish();
  return ending;
}

}  // namespace evpack::harness
