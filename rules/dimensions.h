#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/fence.pb.h"
#include "rules/diagram.h"
#include "rules/host.h"

// A destination as the four keys of a diagram: host, service (protocol and port), method and path.
// Keys are ordered so that each pattern is an interval. Only TCP is ever cut by method or path.
namespace evpack::rules {

inline constexpr uint32_t kMaxPort = 65535;
inline constexpr uint32_t kLookupPort = 53;

// A name's key lists its labels from the right. Each follows kParent, but for the leftmost, which
// follows kLeaf. So the names one label below a suffix are adjacent, and the deeper ones come next.
inline constexpr char kLeaf = 1;
inline constexpr char kParent = 2;

std::string HostKey(const Host& host);
// The key is an address's, as is every key at which a set's addresses start.
Host AddressAt(std::string_view key);
bool IsAddressKey(std::string_view key);
// The labels of a key that follow kParent, as a name.
std::string ParentAt(std::string_view key);

// The port is ignored for a lookup and for PROTOCOL_OTHER.
std::string ServiceKey(v1::Protocol protocol, uint32_t port);
v1::Protocol ProtocolAt(std::string_view key);
uint32_t PortAt(std::string_view key);

// A method is its own key, and a path's is what follows its first `/`.
std::string_view PathKey(std::string_view path);

// One key, followed by `rest`.
Interval Only(std::string key, Diagram rest);
Diagram Point(std::string key, Diagram rest);
// Addresses lead to `after_address`, and names to `after_name`.
void AddHosts(const HostPattern& pattern, const Diagram& after_name, const Diagram& after_address,
              std::vector<Interval>& intervals);
Interval Ports(v1::Protocol protocol, uint32_t first, uint32_t last, Diagram rest);
// Each prefix starts with `/`, and has no byte 0xff.
Diagram PathsStartingWith(const std::vector<std::string_view>& prefixes);

}  // namespace evpack::rules
