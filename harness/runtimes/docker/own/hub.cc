#include "harness/runtimes/docker/own/hub.h"

#include <arpa/inet.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

// Above those of the devices that a kernel may give each new namespace.
constexpr int kBridgeIndex = 1000;

template <typename Value>
std::string NetlinkBytes(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string NetlinkAttribute(uint16_t type, const std::string& value) {
  const rtattr head{static_cast<uint16_t>(RTA_LENGTH(value.size())), type};
  std::string bytes = NetlinkBytes(head) + value;
  bytes.resize(RTA_ALIGN(bytes.size()));
  return bytes;
}

std::string NetlinkAddress(uint16_t type, const std::string& text) {
  in_addr address{};
  if (inet_pton(AF_INET, text.c_str(), &address) != 1) {
    Fail("`ipv4_address: {}` is no IPv4 address; correct it in the Compose file", Printable(text));
  }
  return NetlinkAttribute(type, NetlinkBytes(address));
}

std::string LinkThatIsUp(int index) {
  return NetlinkBytes(ifinfomsg{.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP});
}

// Sets errno if it fails.
bool AskKernel(const Fd& netlink, uint16_t type, const std::string& body) {
  const nlmsghdr head{.nlmsg_len = static_cast<uint32_t>(NLMSG_LENGTH(body.size())),
                      .nlmsg_type = type,
                      .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE};
  const std::string request = NetlinkBytes(head) + body;
  struct {
    nlmsghdr head;
    nlmsgerr result;
  } answer{};
  if (send(netlink.get(), request.data(), request.size(), 0) < 0 ||
      recv(netlink.get(), &answer, sizeof answer, 0) < 0) {
    return false;
  }
  errno = -answer.result.error;
  return errno == 0;
}

void CheckWiring(bool done) {
  if (!done) FailErrno("cannot wire the project's containers to each other");
}

}  // namespace

std::optional<Hub> Hub::Make() {
  Fd netlink;
  // A network namespace is a thread's, and so none of ours that goes on is moved.
  std::thread([&netlink] {
    if (unshare(CLONE_NEWNET) != 0) return;
    netlink.Reset(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  }).join();
  const std::string bridge =
      LinkThatIsUp(kBridgeIndex) + NetlinkAttribute(IFLA_IFNAME, std::string("hub") + '\0') +
      NetlinkAttribute(IFLA_LINKINFO, NetlinkAttribute(IFLA_INFO_KIND, "bridge"));
  if (!netlink || !AskKernel(netlink, RTM_NEWLINK, bridge)) return std::nullopt;
  return Hub(std::move(netlink));
}

void Hub::PlugIn(const NetworkHost& container, const Plug& plug) {
  const Fd network(ioctl(container.Socket(AF_INET, SOCK_DGRAM).get(), SIOCGSKNS));
  CheckWiring(static_cast<bool>(network));
  const std::string name = std::string(kHubInterface) + '\0';
  const std::string far_end = NetlinkBytes(ifinfomsg{}) + NetlinkAttribute(IFLA_IFNAME, name) +
                              NetlinkAttribute(IFLA_NET_NS_FD, NetlinkBytes(network.get()));
  const std::string pair =
      NetlinkAttribute(IFLA_INFO_KIND, "veth") +
      NetlinkAttribute(IFLA_INFO_DATA, NetlinkAttribute(VETH_INFO_PEER, far_end));
  CheckWiring(AskKernel(netlink_, RTM_NEWLINK,
                        LinkThatIsUp(0) +
                            NetlinkAttribute(IFLA_IFNAME, fmt::format("port{}", ports_++) + '\0') +
                            NetlinkAttribute(IFLA_MASTER, NetlinkBytes(kBridgeIndex)) +
                            NetlinkAttribute(IFLA_LINKINFO, pair)));

  // The kernel goes by the rights of a netlink socket's maker, so the keeper's would not do.
  const Fd inside = std::move(SocketsIn(network, {{AF_NETLINK, SOCK_RAW}}).front());
  ifreq interface {};
  name.copy(interface.ifr_name, name.size());
  CheckWiring(ioctl(inside.get(), SIOCGIFINDEX, &interface) == 0);
  const int index = interface.ifr_ifindex;
  // With a link-local address, the kernel would send packets that are not the agent's doing. This
  // fails where it has no IPv6.
  const std::string no_address =
      NetlinkAttribute(IFLA_INET6_ADDR_GEN_MODE, NetlinkBytes(uint8_t{IN6_ADDR_GEN_MODE_NONE}));
  AskKernel(inside, RTM_NEWLINK,
            NetlinkBytes(ifinfomsg{.ifi_index = index}) +
                NetlinkAttribute(IFLA_AF_SPEC, NetlinkAttribute(AF_INET6, no_address)));
  CheckWiring(AskKernel(inside, RTM_NEWLINK, LinkThatIsUp(index)));
  for (const std::string& address : plug.addresses) {
    const ifaddrmsg head{
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = static_cast<uint32_t>(index)};
    CheckWiring(
        AskKernel(inside, RTM_NEWADDR, NetlinkBytes(head) + NetlinkAddress(IFA_LOCAL, address)));
  }
  // With no other route, a connection to anywhere else fails at once.
  for (const std::string& address : plug.peers) {
    const rtmsg head{.rtm_family = AF_INET,
                     .rtm_dst_len = 32,
                     .rtm_table = RT_TABLE_MAIN,
                     .rtm_protocol = RTPROT_STATIC,
                     .rtm_scope = RT_SCOPE_LINK,
                     .rtm_type = RTN_UNICAST};
    CheckWiring(AskKernel(inside, RTM_NEWROUTE,
                          NetlinkBytes(head) + NetlinkAddress(RTA_DST, address) +
                              NetlinkAttribute(RTA_OIF, NetlinkBytes(index))));
  }
}

}  // namespace evpack::harness
