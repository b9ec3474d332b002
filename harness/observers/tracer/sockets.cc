#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>

#include "base/text.h"
#include "harness/observers/tracer/calls.h"
#include "harness/observers/tracer/task.h"

namespace evpack::harness::tracing {
namespace {

constexpr uint16_t kDnsPort = 53;
constexpr size_t kDnsHeaderSize = 12;
constexpr size_t kLongestQuestion = kDnsHeaderSize + 256;

// Bytes in the caller's memory.
struct Remote {
  uint64_t address = 0;
  uint64_t size = 0;
};

struct Endpoint {
  std::string host;
  uint16_t port = 0;
  // Loopback, or the unspecified address, which leads there.
  bool local = false;
};

bool IsLocal(const void* ipv4) {
  uint32_t address = 0;
  std::memcpy(&address, ipv4, sizeof address);
  return address == INADDR_ANY || ntohl(address) >> 24 == IN_LOOPBACKNET;
}

std::optional<Endpoint> ToEndpoint(const sockaddr_storage& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.ss_family == AF_INET) {
    sockaddr_in ipv4{};
    std::memcpy(&ipv4, &address, sizeof ipv4);
    inet_ntop(AF_INET, &ipv4.sin_addr, text.data(), text.size());
    return Endpoint{text.data(), ntohs(ipv4.sin_port), IsLocal(&ipv4.sin_addr)};
  }
  if (address.ss_family != AF_INET6) return std::nullopt;
  sockaddr_in6 ipv6{};
  std::memcpy(&ipv6, &address, sizeof ipv6);
  const in6_addr* const host = &ipv6.sin6_addr;
  inet_ntop(AF_INET6, host, text.data(), text.size());
  return Endpoint{text.data(), ntohs(ipv6.sin6_port),
                  IN6_IS_ADDR_LOOPBACK(host) || IN6_IS_ADDR_UNSPECIFIED(host) ||
                      (IN6_IS_ADDR_V4MAPPED(host) && IsLocal(&host->s6_addr[12]))};
}

sockaddr_storage ReadAddress(pid_t tid, Remote name) {
  sockaddr_storage address{};
  ReadMemory(tid, name.address, &address,
             std::min<size_t>(static_cast<socklen_t>(name.size), sizeof address));
  return address;
}

Fd Socket(const Call& call) { return BorrowDescriptor(call.tid, static_cast<int>(call.args[0])); }

// Unspecified for what is no IP socket.
v1::Protocol ProtocolOf(const Fd& socket) {
  const auto option = [&](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    return getsockopt(socket.get(), SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
  };
  const int family = option(SO_DOMAIN);
  if (family != AF_INET && family != AF_INET6) return v1::PROTOCOL_UNSPECIFIED;
  const int protocol = option(SO_PROTOCOL);
  if (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP) return v1::PROTOCOL_TCP;
  return protocol == IPPROTO_UDP ? v1::PROTOCOL_UDP : v1::PROTOCOL_OTHER;
}

void Block(const Call& call, const Endpoint& to, v1::Protocol protocol, Answer& answer) {
  if (protocol == v1::PROTOCOL_UNSPECIFIED) return;
  const bool lookup = protocol == v1::PROTOCOL_DNS;
  answer.error = lookup ? ECONNREFUSED : ENETUNREACH;
  // One call asks for a name's IPv4 and IPv6 addresses.
  if (lookup && !answer.records.empty() && answer.records.back().request().host() == to.host)
    return;
  v1::Request& request = *answer.records.emplace_back().mutable_request();
  request.set_host(to.host);
  request.set_port(to.port);
  request.set_protocol(protocol);
  request.set_outcome(v1::OUTCOME_BLOCKED);
  request.set_process(call.process);
  request.set_label(lookup ? "no resolver" : "no route");
}

std::string NameAskedFor(pid_t tid, Remote payload) {
  if (payload.size <= kDnsHeaderSize) return "";
  std::string query(std::min<uint64_t>(payload.size, kLongestQuestion), '\0');
  ReadMemory(tid, payload.address, query.data(), query.size());
  return QueriedName(query);
}

// Whether a UDP socket in the caller's network namespace is bound to the DNS port.
bool HasResolver(pid_t tid) {
  const std::string table = ReadProc(tid, "net/udp") + ReadProc(tid, "net/udp6");
  return std::ranges::any_of(Split(table, '\n'), [](std::string_view line) {
    // A row starts with its number, a colon, and the local address as ADDRESS:PORT.
    const auto pieces = Split(line, ':');
    return pieces.size() > 2 && pieces[2].starts_with("0035 ");
  });
}

std::optional<Endpoint> Peer(const Fd& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (getpeername(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) return {};
  return ToEndpoint(address);
}

void Send(const Call& call, Remote name, Remote payload, Answer& answer) {
  std::optional<Endpoint> to;
  if (name.address != 0 && name.size != 0) {
    sockaddr_storage address = ReadAddress(call.tid, name);
    // UDP over IPv4 takes an address with no family for its own.
    if (address.ss_family == AF_UNSPEC) address.ss_family = AF_INET;
    to = ToEndpoint(address);
    if (to && !to->local) return Block(call, *to, ProtocolOf(Socket(call)), answer);
    if (!to || to->port != kDnsPort) return;
  }
  const std::string host = NameAskedFor(call.tid, payload);
  if (host.empty()) return;
  const Fd socket = Socket(call);
  if (!to) to = Peer(socket);
  if (to && to->port == kDnsPort && ProtocolOf(socket) == v1::PROTOCOL_UDP &&
      !HasResolver(call.tid)) {
    Block(call, {host, kDnsPort}, v1::PROTOCOL_DNS, answer);
  }
}

void SendMessage(const Call& call, uint64_t address, Answer& answer) {
  const auto message = ReadValue<msghdr>(call.tid, address);
  iovec first{};
  if (message.msg_iovlen > 0) {
    first = ReadValue<iovec>(call.tid, reinterpret_cast<uintptr_t>(message.msg_iov));
  }
  Send(call, {reinterpret_cast<uintptr_t>(message.msg_name), message.msg_namelen},
       {reinterpret_cast<uintptr_t>(first.iov_base), first.iov_len}, answer);
}

void Connect(const Call& call, Answer& answer) {
  const auto to = ToEndpoint(ReadAddress(call.tid, {call.args[1], call.args[2]}));
  if (to && !to->local) Block(call, *to, ProtocolOf(Socket(call)), answer);
}

void Sendto(const Call& call, Answer& answer) {
  Send(call, {call.args[4], call.args[5]}, {call.args[1], call.args[2]}, answer);
}

void Sendmsg(const Call& call, Answer& answer) { SendMessage(call, call.args[1], answer); }

void Sendmmsg(const Call& call, Answer& answer) {
  const auto count = std::min<uint32_t>(static_cast<uint32_t>(call.args[2]), UIO_MAXIOV);
  for (uint32_t i = 0; i < count; ++i)
    SendMessage(call, call.args[1] + i * sizeof(mmsghdr), answer);
}

constexpr Watch kNetworkWatches[] = {
    {SYS_connect, "connect", Connect},
    {SYS_sendto, "sendto", Sendto},
    {SYS_sendmsg, "sendmsg", Sendmsg},
    {SYS_sendmmsg, "sendmmsg", Sendmmsg},
};

}  // namespace

std::string QueriedName(std::string_view query) {
  if (query.size() <= kDnsHeaderSize) return "";
  if ((query[2] & 0xF8) != 0 || query[4] != 0 || query[5] != 1) return "";
  std::vector<std::string> labels;
  for (size_t at = kDnsHeaderSize; at < query.size();) {
    const auto size = static_cast<uint8_t>(query[at]);
    if (size == 0) return Join(labels, ".");
    if (size > 63) break;
    labels.emplace_back(query.substr(at + 1, size));
    at += size + 1;
  }
  return "";
}

std::span<const Watch> NetworkWatches() { return kNetworkWatches; }

}  // namespace evpack::harness::tracing
