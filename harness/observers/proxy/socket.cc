#include "harness/observers/proxy/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

constexpr int64_t kLookupTime = kMinute;
constexpr int64_t kConnectTime = 15 * kSecond;

std::vector<Endpoint> Resolve(const std::string& name, uint32_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    rules::Host host;
    if (entry->ai_family == AF_INET) {
      host.kind = rules::Host::Kind::kIpv4;
      std::memcpy(&host.address, &reinterpret_cast<sockaddr_in*>(entry->ai_addr)->sin_addr, 4);
    } else {
      host.kind = rules::Host::Kind::kIpv6;
      std::memcpy(&host.address, &reinterpret_cast<sockaddr_in6*>(entry->ai_addr)->sin6_addr, 16);
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(entry->ai_family, host.address.data(), text.data(), text.size());
    host.text = text.data();
    endpoints.push_back({std::move(host), port});
  }
  return endpoints;
}

Fd ConnectTo(const Endpoint& endpoint, const Latch& stop) {
  const bool ipv4 = endpoint.address.kind == rules::Host::Kind::kIpv4;
  const uint16_t port = htons(static_cast<uint16_t>(endpoint.port));
  sockaddr_in four{.sin_family = AF_INET, .sin_port = port};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = port};
  std::memcpy(&four.sin_addr, endpoint.address.address.data(), sizeof four.sin_addr);
  std::memcpy(&six.sin6_addr, endpoint.address.address.data(), sizeof six.sin6_addr);
  Fd fd(socket(ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) FailErrno("cannot make a socket");
  Prepare(fd.get());
  const int result = ipv4 ? connect(fd.get(), reinterpret_cast<sockaddr*>(&four), sizeof four)
                          : connect(fd.get(), reinterpret_cast<sockaddr*>(&six), sizeof six);
  if (result != 0 && errno != EINPROGRESS) FailErrno("cannot connect");
  Await(fd.get(), POLLOUT, stop, MonoNow() + kConnectTime);
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  errno = error;
  if (error != 0) FailErrno("cannot connect");
  return fd;
}

}  // namespace

void Await(std::span<pollfd> descriptors, const Latch& stop, int64_t deadline) {
  std::array<pollfd, 3> all{{{stop.fd(), POLLIN, 0}}};
  std::ranges::copy(descriptors, all.begin() + 1);
  for (int ready = 0; ready <= 0;) {
    const int64_t left = deadline - MonoNow();
    if (left <= 0) Fail("timed out");
    ready = poll(all.data(), descriptors.size() + 1, static_cast<int>(left / kMillisecond + 1));
    if (ready < 0 && errno != EINTR) FailErrno("cannot wait for a socket");
  }
  if (all[0].revents != 0) Fail("the proxy is closing");
  std::copy_n(all.begin() + 1, descriptors.size(), descriptors.begin());
}

void Await(int fd, short events, const Latch& stop, int64_t deadline) {
  pollfd entry{fd, events, 0};
  Await({&entry, 1}, stop, deadline);
}

void Prepare(int fd) {
  if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0) FailErrno("the proxy cannot use a socket");
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

std::vector<Endpoint> LookUp(const std::string& name, uint32_t port, const Latch& stop) {
  // Nothing interrupts getaddrinfo, and a stop must not wait for it.
  const auto done = std::make_shared<Latch>();
  std::packaged_task<std::vector<Endpoint>()> task([name, port] { return Resolve(name, port); });
  std::future<std::vector<Endpoint>> answer = task.get_future();
  std::thread([done, work = std::move(task)]() mutable {
    work();
    done->Set();
  }).detach();
  Await(done->fd(), POLLIN, stop, MonoNow() + kLookupTime);
  return answer.get();
}

Fd Connect(const std::vector<Endpoint>& endpoints, const Latch& stop) {
  std::string why = "the name does not resolve";
  for (const Endpoint& endpoint : endpoints) {
    if (stop.IsSet()) Fail("the proxy is closing");
    try {
      return ConnectTo(endpoint, stop);
    } catch (const Error& error) {
      why = error.what();
    }
  }
  throw Error(why);
}

}  // namespace evpack::harness
