#include "harness/observers/sidecar/squid_probe.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/network_host.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

constexpr int64_t kSquidPatience = 5 * kSecond;

bool ConnectInTime(const Fd& socket, const sockaddr_in& to) {
  const timeval patience{.tv_sec = kSquidPatience / kSecond};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  return connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0;
}

std::string ReceiveToEnd(const Fd& socket) {
  std::string answer(size_t{16} << 10, '\0');
  const ssize_t got = recv(socket.get(), answer.data(), answer.size(), MSG_WAITALL);
  answer.resize(got > 0 ? static_cast<size_t>(got) : 0);
  return answer;
}

}  // namespace

SquidProbe::SquidProbe(const Fd& squids_network, const Fd& clients_network,
                       const sockaddr_in& proxy) {
  constexpr NetworkHost::SocketKind kTcp{AF_INET, SOCK_STREAM};
  const std::vector<Fd> beside = SocketsIn(squids_network, {kTcp, kTcp});
  const Fd& canary = beside[0];
  sockaddr_in address = Loopback(0);
  auto* const any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(canary.get(), any, size) != 0 || getsockname(canary.get(), any, &size) != 0 ||
      listen(canary.get(), 8) != 0) {
    FailErrno("cannot start a canary beside Squid");
  }
  const auto arrives = [&](int64_t patience) {
    return AwaitReadable(canary.get(), patience) &&
           Fd(accept4(canary.get(), nullptr, nullptr, SOCK_CLOEXEC));
  };
  fenced.set_host("127.0.0.1");
  fenced.set_port(ntohs(address.sin_port));
  fenced.set_protocol(v1::PROTOCOL_TCP);
  control = fenced;

  const Fd client = std::move(SocketsIn(clients_network, {kTcp}).front());
  if (!ConnectInTime(client, proxy)) FailErrno("cannot reach its Squid from the sandbox");
  const std::string request = fmt::format(
      "GET http://127.0.0.1:{0}/ HTTP/1.1\r\nHost: 127.0.0.1:{0}\r\nConnection: close\r\n\r\n",
      fenced.port());
  send(client.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::array<pollfd, 2> events{{{client.get(), POLLIN, 0}, {canary.get(), POLLIN, 0}}};
  poll(events.data(), events.size(), PollTimeout(kSquidPatience));
  const bool early = arrives(0);
  const std::string answer = ReceiveToEnd(client);
  // Only a refusal shows a fence: a Squid that fails in another way may have tried.
  const bool refused = answer.starts_with("HTTP/1.1 403") || answer.starts_with("HTTP/1.1 407");
  if (const bool arrived = early || arrives(0); arrived || refused) fenced.set_arrived(arrived);

  constexpr std::string_view kServer = "\r\nServer: squid/";
  if (const size_t at = answer.find(kServer); at != answer.npos) {
    const size_t start = at + kServer.size();
    version = answer.substr(start, answer.find_first_not_of("0123456789.", start) - start);
  }
  control.set_control(true);
  control.set_arrived(ConnectInTime(beside[1], address) && arrives(kSquidPatience));
}

}  // namespace evpack::harness
