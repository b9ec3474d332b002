#include "harness/observers/sidecar/side_traffic.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "harness/system/network_host.h"

namespace evpack::harness {
namespace {

// Enough for either IP header.
constexpr uint32_t kTappedBytes = 40;

std::string SpokeTo(const rules::Host& address) {
  return fmt::format("its container speaks to {}, on the sandbox's network, past Squid's ports",
                     address.text);
}

// Passes outgoing UDP, and TCP that is no reset and comes from none of the ports. A jump counts the
// instructions that it skips.
std::vector<sock_filter> SideFilter(const std::vector<SocketTable::Entry>& listeners) {
  constexpr uint16_t kIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  constexpr auto kAbout = static_cast<uint32_t>(SKF_AD_OFF);
  constexpr sock_filter kDrop{BPF_RET | BPF_K, 0, 0, 0};
  constexpr sock_filter kPass{BPF_RET | BPF_K, 0, 0, kTappedBytes};
  std::vector<sock_filter> code{
      {BPF_LD | BPF_ABS, 0, 0, kAbout + SKF_AD_PKTTYPE},
      {kIfEqual, 1, 0, PACKET_OUTGOING},
      kDrop,
      // The protocol goes to A, and the length of the IP header to X.
      {BPF_LD | BPF_ABS, 0, 0, kAbout + SKF_AD_PROTOCOL},
      {kIfEqual, 0, 3, ETH_P_IP},
      {BPF_LD | BPF_B | BPF_ABS, 0, 0, 9},
      {BPF_LDX | BPF_B | BPF_MSH, 0, 0, 0},
      {BPF_JMP | BPF_JA, 0, 0, 4},
      {kIfEqual, 1, 0, ETH_P_IPV6},
      kDrop,
      {BPF_LD | BPF_B | BPF_ABS, 0, 0, 6},
      {BPF_LDX | BPF_IMM, 0, 0, 40},
      {kIfEqual, 0, 1, IPPROTO_UDP},
      kPass,
      {kIfEqual, 1, 0, IPPROTO_TCP},
      kDrop,
      // The flags, and then the source port.
      {BPF_LD | BPF_B | BPF_IND, 0, 0, 13},
      {BPF_JMP | BPF_JSET | BPF_K, 0, 1, 0x04},
      kDrop,
      {BPF_LD | BPF_H | BPF_IND, 0, 0, 0},
  };
  for (const SocketTable::Entry& listener : listeners) {
    code.insert(code.end(), {{kIfEqual, 0, 1, listener.port}, kDrop});
  }
  code.push_back(kPass);
  return code;
}

rules::Host DestinationOfPacket(const std::array<uint8_t, kTappedBytes>& packet) {
  using Kind = rules::Host::Kind;
  const bool four = packet[0] >> 4 == 4;
  std::array<uint8_t, 16> bytes{};
  std::copy_n(packet.begin() + (four ? 16 : 24), four ? 4 : 16, bytes.begin());
  return rules::AddressHost(four ? Kind::kIpv4 : Kind::kIpv6, bytes);
}

}  // namespace

SideTraffic::SideTraffic(const SquidProcess& squid, const SandboxSide& side)
    : side_(side),
      taps_(SocketsIn(
          squid.first.Open("ns/net"),
          std::vector(side.interfaces.size(), NetworkHost::SocketKind{AF_PACKET, SOCK_DGRAM}))) {
  std::vector<sock_filter> code = SideFilter(squid.listeners);
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  for (size_t i = 0; i < taps_.size(); ++i) {
    const sockaddr_ll at{.sll_family = AF_PACKET,
                         .sll_protocol = htons(ETH_P_ALL),
                         .sll_ifindex = side.interfaces[i].index};
    if (setsockopt(taps_[i].get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0 ||
        bind(taps_[i].get(), reinterpret_cast<const sockaddr*>(&at), sizeof at) != 0) {
      FailErrno("cannot see what it sends to the sandbox");
    }
  }
  if (const auto open = SideSocket(squid, side)) Fail("{}", *open);
}

std::optional<std::string> SideTraffic::Sent() {
  for (const Fd& tap : taps_) {
    std::array<uint8_t, kTappedBytes> packet{};
    for (ssize_t got = 0; got >= 0 || errno == ENETDOWN;) {
      got = recv(tap.get(), packet.data(), packet.size(), MSG_DONTWAIT);
      if (got <= 0) continue;
      // Podman's name server is at the gateway.
      const rules::Host to = DestinationOfPacket(packet);
      if (side_.IsGateway(to)) continue;
      taps_.clear();
      return SpokeTo(to);
    }
    tpacket_stats counts{};
    socklen_t size = sizeof counts;
    if (getsockopt(tap.get(), SOL_PACKET, PACKET_STATISTICS, &counts, &size) != 0 ||
        counts.tp_drops > 0) {
      Fail("its container sent more to the sandbox's network than could be looked at");
    }
  }
  return std::nullopt;
}

std::optional<std::string> SideSocket(const SquidProcess& squid, const SandboxSide& side) {
  std::vector<SocketTable::Entry> entries = squid.sockets.Tcp();
  std::erase_if(entries, [&](const SocketTable::Entry& entry) {
    return std::ranges::count(squid.listeners, entry.port, &SocketTable::Entry::port) > 0;
  });
  std::ranges::move(squid.sockets.Udp(), std::back_inserter(entries));
  for (const SocketTable::Entry& entry : entries) {
    if (!entry.listens && entry.inode != 0 && side.Holds(entry.remote)) {
      return SpokeTo(entry.remote);
    }
  }
  return std::nullopt;
}

}  // namespace evpack::harness
