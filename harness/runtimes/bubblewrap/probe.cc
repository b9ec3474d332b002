#include "harness/runtimes/bubblewrap/probe.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/time.h"
#include "harness/system/canary.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

class Canary : public LoopbackCanary {
 public:
  using LoopbackCanary::LoopbackCanary;

  // The fenced try goes first. Both would take the same path, so once the control has arrived there
  // is no need to wait for the other.
  void Try(const Fd& fenced, std::vector<v1::Probe>& probes) const {
    const Fd control = NewSocket();
    Send(fenced);
    Send(control);
    const uint16_t control_port = PortOf(control);
    bool control_arrived = false;
    int arrivals = 0;
    while (AwaitReadable(socket_.get(), control_arrived ? 0 : kSecond)) {
      Address from{};
      if (!Receive(from)) break;
      ++arrivals;
      control_arrived = control_arrived || from.Port() == control_port;
    }
    probes.push_back(Result(false, arrivals > (control_arrived ? 1 : 0)));
    probes.push_back(Result(true, control_arrived));
  }

 private:
  static uint16_t PortOf(const Fd& socket) {
    Address address{};
    socklen_t size = sizeof address;
    return getsockname(socket.get(), &address.any, &size) == 0 ? address.Port() : 0;
  }
};

}  // namespace

std::vector<v1::Probe> ProbeDirectly(const NetworkHost& sandbox) {
  std::vector<Canary> canaries;
  std::vector<NetworkHost::SocketKind> kinds;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      Canary canary(family, type);
      if (canary.listening()) {
        canaries.push_back(std::move(canary));
        kinds.push_back({family, type | SOCK_NONBLOCK});
      } else if (family == AF_INET) {
        FailErrno("cannot start a canary on 127.0.0.1");
      }
    }
  }
  const std::vector<Fd> fenced = sandbox.Sockets(kinds);
  std::vector<v1::Probe> probes;
  for (size_t i = 0; i < canaries.size(); ++i) canaries[i].Try(fenced[i], probes);
  return probes;
}

}  // namespace evpack::harness
