#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "harness/system/network_host.h"

namespace evpack::harness {

// What a container that is plugged into a Hub has beside its loopback.
inline constexpr const char* kHubInterface = "evpack0";

// One container's IPv4 addresses, and those to which it gets a route.
struct Plug {
  std::vector<std::string> addresses;
  std::vector<std::string> peers;
};

// A bridge in a network namespace of its own, where nothing listens and nothing leads on. So what
// is plugged into it reaches the rest of that, and nothing of the host's. It ends with this object.
class Hub {
 public:
  // Nothing unless we may make namespaces and bridges, as root may.
  static std::optional<Hub> Make();

  // Throws Error.
  void PlugIn(const NetworkHost& container, const Plug& plug);

 private:
  explicit Hub(Fd netlink) : netlink_(std::move(netlink)) {}

  // All that keeps the namespace alive.
  Fd netlink_;
  unsigned ports_ = 0;
};

}  // namespace evpack::harness
