#include "harness/runtimes/docker/interfaces.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/network_host.h"

namespace evpack::harness {

std::vector<LiveInterface> LiveInterfaces(const ContainerProcess& process, const std::string& own) {
  std::vector<std::string> names;
  const std::string table = process.Read("net/dev");
  for (const std::string_view line : Split(table, '\n')) {
    const size_t colon = line.find(':');
    if (colon == line.npos) continue;
    const std::string_view name = Trim(line.substr(0, colon));
    if (name != "lo" && (own.empty() || !name.starts_with(own))) names.emplace_back(name);
  }
  const Fd network = process.Open("ns/net");
  if (names.empty() || !network) return {};
  std::vector<Fd> sockets;
  try {
    sockets = SocketsIn(network, {{AF_INET, SOCK_DGRAM}});
  } catch (const Error&) {
    return {};
  }
  std::vector<LiveInterface> live;
  for (const std::string& name : names) {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    const auto ask = [&](uint32_t what) { return ioctl(sockets[0].get(), what, &request) == 0; };
    if (!ask(SIOCGIFFLAGS) || (request.ifr_flags & IFF_UP) == 0 || !ask(SIOCGIFINDEX)) continue;
    LiveInterface interface { name, request.ifr_ifindex };
    if (!ask(SIOCGIFHWADDR)) continue;
    for (int i = 0; i < IFHWADDRLEN; ++i) {
      const auto byte = static_cast<unsigned char>(request.ifr_hwaddr.sa_data[i]);
      interface.hardware += fmt::format("{}{:02x}", i == 0 ? "" : ":", byte);
    }
    live.push_back(std::move(interface));
  }
  return live;
}

}  // namespace evpack::harness
