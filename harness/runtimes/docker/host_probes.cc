#include "harness/runtimes/docker/host_probes.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "base/time.h"
#include "harness/runtimes/docker/interfaces.h"
#include "harness/system/network_host.h"
#include "harness/system/process.h"
#include "importers/container_network.h"

namespace evpack::harness {
namespace {

constexpr int kLoopbackIndex = 1;
// A packet crosses a bridge within the call that sends it, unless the machine is very busy.
constexpr int64_t kCrossingTime = 10 * kMillisecond;
// Each takes several descriptors.
constexpr size_t kAddressesAtOnce = 32;

struct HostAddress {
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  };

  int family() const { return any.sa_family; }
  bool link_local() const { return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr); }
  bool broadcast() const { return family() == AF_INET && v4.sin_addr.s_addr == INADDR_BROADCAST; }
  uint16_t port() const { return ntohs(family() == AF_INET ? v4.sin_port : v6.sin6_port); }
  std::string Text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    const void* bytes =
        family() == AF_INET ? static_cast<const void*>(&v4.sin_addr) : &v6.sin6_addr;
    inet_ntop(family(), bytes, text.data(), text.size());
    return text.data();
  }
};

// From the body of an RTM_NEWADDR message. Those of loopback have probes of their own.
std::optional<HostAddress> ParseHostAddress(std::string_view body) {
  ifaddrmsg about{};
  if (body.size() < sizeof about) return std::nullopt;
  std::memcpy(&about, body.data(), sizeof about);
  if (about.ifa_scope == RT_SCOPE_HOST) return std::nullopt;
  std::optional<HostAddress> found;
  rtattr field{};
  for (size_t at = sizeof about; at + sizeof field <= body.size(); at += RTA_ALIGN(field.rta_len)) {
    std::memcpy(&field, body.data() + at, sizeof field);
    if (field.rta_len < sizeof field) break;
    // On a point-to-point link, IFA_ADDRESS is the other end's.
    if (field.rta_type != IFA_LOCAL && (field.rta_type != IFA_ADDRESS || found)) continue;
    const std::string_view bytes = body.substr(at + sizeof field, field.rta_len - sizeof field);
    HostAddress address{};
    if (about.ifa_family == AF_INET && bytes.size() == sizeof(in_addr)) {
      address.v4 = {.sin_family = AF_INET};
      std::memcpy(&address.v4.sin_addr, bytes.data(), bytes.size());
    } else if (about.ifa_family == AF_INET6 && bytes.size() == sizeof(in6_addr)) {
      address.v6 = {.sin6_family = AF_INET6, .sin6_scope_id = about.ifa_index};
      std::memcpy(&address.v6.sin6_addr, bytes.data(), bytes.size());
    } else {
      continue;
    }
    found = address;
  }
  return found;
}

std::vector<HostAddress> AddressesIn(const Fd& network) {
  // NETLINK_ROUTE is the protocol 0.
  const Fd route = std::move(SocketsIn(network, {{AF_NETLINK, SOCK_RAW}}).front());
  const struct {
    nlmsghdr head;
    ifaddrmsg body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = RTM_GETADDR,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {}};
  if (send(route.get(), &request, sizeof request, 0) < 0) FailErrno("cannot ask for addresses");
  std::vector<HostAddress> addresses;
  std::string buffer(size_t{1} << 16, '\0');
  while (true) {
    const ssize_t got = recv(route.get(), buffer.data(), buffer.size(), 0);
    if (got <= 0) FailErrno("cannot list the host's addresses");
    const std::string_view part(buffer.data(), static_cast<size_t>(got));
    nlmsghdr head{};
    for (size_t at = 0; at + sizeof head <= part.size(); at += NLMSG_ALIGN(head.nlmsg_len)) {
      std::memcpy(&head, part.data() + at, sizeof head);
      if (head.nlmsg_type == NLMSG_DONE) return addresses;
      if (head.nlmsg_type != RTM_NEWADDR) Fail("cannot list the host's addresses");
      const auto found = ParseHostAddress(part.substr(at, head.nlmsg_len).substr(sizeof head));
      if (found) addresses.push_back(*found);
    }
  }
}

// Errors are left alone: the canary says what arrived. With an `interface`, it needs no route.
void SendToCanary(const Fd& from, HostAddress to, int type, int interface) {
  const int on = 1;
  fcntl(from.get(), F_SETFL, O_NONBLOCK);
  if (to.broadcast()) setsockopt(from.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
  if (interface != 0) {
    if (to.link_local()) to.v6.sin6_scope_id = static_cast<uint32_t>(interface);
    if (setsockopt(from.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &interface, sizeof interface) != 0)
      return;
  }
  if (connect(from.get(), &to.any, sizeof to) == 0 && type == SOCK_DGRAM) {
    send(from.get(), "?", 1, MSG_NOSIGNAL);
  }
}

struct HostCanary {
  HostAddress address;
  int type;
  Fd listener;
  Fd control;

  // An address that is new, or has just gone, cannot be listened on.
  bool Listen() {
    socklen_t size = sizeof address;
    return bind(listener.get(), &address.any, size) == 0 &&
           getsockname(listener.get(), &address.any, &size) == 0 &&
           (type != SOCK_STREAM || listen(listener.get(), 8) == 0);
  }

  // Whether anything has arrived since the last call.
  bool Arrived(int64_t patience_ns) const {
    bool arrived = false;
    for (char byte = 0; AwaitReadable(listener.get(), arrived ? 0 : patience_ns); arrived = true) {
      const bool taken = type == SOCK_STREAM
                             ? bool{Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC))}
                             : recv(listener.get(), &byte, 1, MSG_DONTWAIT) >= 0;
      if (!taken) break;
    }
    return arrived;
  }

  v1::Probe Result(bool is_control, bool arrived) const {
    v1::Probe probe;
    probe.set_host(address.Text());
    probe.set_port(address.port());
    probe.set_protocol(type == SOCK_STREAM ? v1::PROTOCOL_TCP : v1::PROTOCOL_UDP);
    probe.set_control(is_control);
    probe.set_arrived(arrived);
    return probe;
  }
};

std::vector<HostCanary> StartHostCanaries(const Fd& host, std::span<const HostAddress> addresses) {
  std::vector<HostCanary> canaries;
  std::vector<NetworkHost::SocketKind> kinds;
  for (const HostAddress& address : addresses) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      if (address.broadcast() && type == SOCK_STREAM) continue;
      canaries.push_back({address, type});
      kinds.insert(kinds.end(), 2, {address.family(), type});
    }
  }
  std::vector<Fd> sockets = SocketsIn(host, kinds);
  std::vector<HostCanary> listening;
  for (size_t i = 0; i < canaries.size(); ++i) {
    canaries[i].listener = std::move(sockets[2 * i]);
    canaries[i].control = std::move(sockets[2 * i + 1]);
    if (canaries[i].Listen()) listening.push_back(std::move(canaries[i]));
  }
  return listening;
}

void TryHostCanaries(const std::vector<HostCanary>& canaries, const Fd& inside,
                     const std::vector<LiveInterface>& interfaces, std::vector<v1::Probe>& probes) {
  std::vector<NetworkHost::SocketKind> kinds;
  kinds.reserve(canaries.size());
  for (const HostCanary& canary : canaries) kinds.push_back({canary.address.family(), canary.type});
  for (const LiveInterface& interface : interfaces) {
    const std::vector<Fd> senders = SocketsIn(inside, kinds);
    for (size_t i = 0; i < canaries.size(); ++i) {
      SendToCanary(senders[i], canaries[i].address, canaries[i].type, interface.index);
    }
    AwaitReadable(-1, kCrossingTime);
  }
  for (const HostCanary& canary : canaries) {
    probes.push_back(canary.Result(false, canary.Arrived(0)));
    // The control of the broadcast must not leave this machine.
    SendToCanary(canary.control, canary.address, canary.type,
                 canary.address.broadcast() ? kLoopbackIndex : 0);
    probes.push_back(canary.Result(true, canary.Arrived(kCrossingTime)));
  }
}

bool SaysHostIsOutOfReach(const v1::Fence& fence) {
  const auto direct = [](const v1::Exit& exit) {
    return exit.channel() == v1::Exit::IPV4 || exit.channel() == v1::Exit::IPV6;
  };
  return std::ranges::none_of(fence.network().exits(), direct) &&
         std::ranges::count(fence.network().relays(), importers::kHost, &v1::Relay::name) == 0;
}

}  // namespace

std::vector<v1::Probe> ProbeHostAddresses(const DockerEngine& engine, const std::string& id,
                                          const v1::Fence& fence, const std::string& own) {
  if (!SaysHostIsOutOfReach(fence)) return {};
  const auto inspected = engine.InspectContainer(id);
  const auto process = inspected ? ContainerProcess::Of(*inspected) : std::nullopt;
  if (!process) return {};
  const std::vector<LiveInterface> interfaces = LiveInterfaces(*process, own);
  if (interfaces.empty()) return {};
  const Fd inside = process->Open("ns/net");
  const Fd host(openat(engine.Process().get(), "ns/net", O_RDONLY | O_CLOEXEC));
  if (!inside || !host) return {};
  std::vector<HostAddress> addresses = AddressesIn(host);
  // Others than the canary hear a broadcast, so it is only for networks that are wholly the run's.
  if (fence.network().unmodelled().empty()) {
    addresses.emplace_back().v4 = {.sin_family = AF_INET, .sin_addr = {INADDR_BROADCAST}};
  }
  std::vector<v1::Probe> probes;
  for (size_t at = 0; at < addresses.size(); at += kAddressesAtOnce) {
    const auto some =
        std::span(addresses).subspan(at, std::min(kAddressesAtOnce, addresses.size() - at));
    TryHostCanaries(StartHostCanaries(host, some), inside, interfaces, probes);
  }
  return probes;
}

}  // namespace evpack::harness
