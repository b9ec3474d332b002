#include "harness/observers/proxy/exit_probe.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <optional>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/process.h"
#include "rules/exit.h"

namespace evpack::harness {
namespace {

constexpr int64_t kProbePatience = 5 * kSecond;
// From 127.0.0.1 up.
constexpr uint32_t kAddressesToTry = 4;

Fd NewSocket() { return Own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"); }

bool Connect(const Fd& socket, const sockaddr_in& to) {
  return connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0;
}

struct ExitCanary {
  explicit ExitCanary(uint32_t number) : host(fmt::format("127.0.0.{}", number + 1)) {
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + number);
    auto* const any = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener.get(), any, size) != 0 || getsockname(listener.get(), any, &size) != 0 ||
        listen(listener.get(), 8) != 0) {
      FailErrno("cannot start a canary on {}", host);
    }
  }

  uint16_t Port() const { return ntohs(address.sin_port); }

  // A request for it that is in `allowed`.
  std::optional<rules::Destination> RequestIn(const rules::DestinationSet& allowed) const {
    v1::Destinations here;
    here.add_hosts(host);
    here.add_ports(std::to_string(Port()));
    return (allowed & rules::DestinationSet::Of(here)).Member();
  }

  bool Accept(int64_t timeout_ns) const {
    return AwaitReadable(listener.get(), timeout_ns) &&
           Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  }

  std::string host;
  Fd listener = NewSocket();
  sockaddr_in address = Loopback(0);
};

ExitCanary DeniedCanary(const rules::DestinationSet& allowed) {
  for (uint32_t number = 0; number < kAddressesToTry; ++number) {
    ExitCanary canary(number);
    if (!canary.RequestIn(allowed)) return canary;
  }
  return ExitCanary(0);
}

std::string RequestFor(const ExitCanary& canary, const rules::Destination& wish) {
  const std::string authority = fmt::format("{}:{}", canary.host, canary.Port());
  const std::string method = wish.method.empty() ? "GET" : wish.method;
  const std::string target = method == "CONNECT"
                                 ? authority
                                 : "http://" + authority + (wish.path.empty() ? "/" : wish.path);
  return fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n\r\n", method, target, authority);
}

bool Refuses(const Fd& proxy) {
  std::string start(std::string_view("HTTP/1.1 403").size(), '\0');
  const timeval patience{.tv_sec = kProbePatience / kSecond};
  setsockopt(proxy.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return recv(proxy.get(), start.data(), start.size(), MSG_WAITALL) > 0 &&
         start.starts_with("HTTP/1.") && (start.ends_with(" 403") || start.ends_with(" 407"));
}

// Whether it arrived. Only a refusal shows a fence: a proxy that is silent, hangs up or reports a
// failure may be broken, or may have tried a loopback other than the canary's.
std::optional<bool> TryThrough(const Fd& proxy, const ExitCanary& canary,
                               const std::string& request) {
  if (send(proxy.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) return std::nullopt;
  std::array<pollfd, 2> events{{{proxy.get(), POLLIN, 0}, {canary.listener.get(), POLLIN, 0}}};
  if (poll(events.data(), events.size(), PollTimeout(kProbePatience)) <= 0) return std::nullopt;
  if (canary.Accept(0)) return true;
  if (!Refuses(proxy)) return std::nullopt;
  return canary.Accept(0);
}

}  // namespace

std::vector<v1::Probe> ProbeExit(const NetworkHost& sandbox, const v1::Exit& exit, uint16_t port) {
  const rules::DestinationSet allowed = rules::Passes(exit).may;
  const ExitCanary canary = DeniedCanary(allowed);
  v1::Probe fenced;
  fenced.set_exit(exit.name());
  fenced.set_host(canary.host);
  fenced.set_port(canary.Port());
  fenced.set_protocol(v1::PROTOCOL_TCP);
  v1::Probe control = fenced;

  const Fd proxy = sandbox.Socket(AF_INET, SOCK_STREAM);
  if (!Connect(proxy, Loopback(port))) FailErrno("cannot reach the proxy from the sandbox");
  const auto wish = exit.via().empty() ? canary.RequestIn(allowed) : std::nullopt;
  const std::string request = RequestFor(canary, wish.value_or(rules::Destination{}));
  if (const auto arrived = TryThrough(proxy, canary, request)) fenced.set_arrived(*arrived);

  const Fd direct = NewSocket();
  control.set_control(true);
  control.set_arrived(Connect(direct, canary.address) && canary.Accept(kProbePatience));
  return {fenced, control};
}

}  // namespace evpack::harness
