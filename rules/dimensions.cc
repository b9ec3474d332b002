#include "rules/dimensions.h"

#include <algorithm>
#include <utility>

namespace evpack::rules {
namespace {

// These sort after every name. The gap between them takes the carry from a family's last address.
constexpr char kIpv4 = 4;
constexpr char kIpv6 = 6;

// The key that a suffix's descendants start with.
std::string SuffixKey(std::string_view name) {
  std::string key;
  key.reserve(name.size() + 2);
  while (!name.empty()) {
    const size_t dot = name.rfind('.');
    key += kParent;
    key += name.substr(dot + 1);
    name = name.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  return key;
}

// Adds one at the last of the `bits` leading bits of an address.
std::string EndOfRange(std::string key, unsigned bits) {
  const unsigned last = bits + 7;
  unsigned carry = 0x80U >> last % 8;
  for (size_t i = last / 8; carry != 0; --i) {
    carry += static_cast<uint8_t>(key[i]);
    key[i] = static_cast<char>(carry & 0xff);
    carry >>= 8;
  }
  return key;
}

// Three bytes of port, so that a range can end after the last.
std::string RawServiceKey(v1::Protocol protocol, uint32_t port) {
  return {static_cast<char>(protocol), static_cast<char>(port >> 16), static_cast<char>(port >> 8),
          static_cast<char>(port)};
}

}  // namespace

std::string HostKey(const Host& host) {
  if (host.kind == Host::Kind::kName) {
    std::string key = SuffixKey(host.text);
    key[key.rfind(kParent)] = kLeaf;
    return key;
  }
  const bool ipv4 = host.kind == Host::Kind::kIpv4;
  std::string key(1, ipv4 ? kIpv4 : kIpv6);
  return key.append(host.address.begin(), host.address.begin() + (ipv4 ? 4 : 16));
}

Host AddressAt(std::string_view key) {
  std::array<uint8_t, 16> address{};
  std::ranges::copy(key.substr(1, address.size()), address.begin());
  return AddressHost(key[0] == kIpv4 ? Host::Kind::kIpv4 : Host::Kind::kIpv6, address);
}

bool IsAddressKey(std::string_view key) { return key[0] >= kIpv4; }

std::string ParentAt(std::string_view key) {
  std::string name;
  while (key.size() > 1 && key[0] == kParent) {
    const auto* end = std::find_if(key.data() + 1, key.data() + key.size(),
                                   [](char c) { return c <= kParent + 1; });
    const std::string label(key.data() + 1, end);
    name.insert(0, name.empty() ? label : label + ".");
    key.remove_prefix(label.size() + 1);
  }
  return name;
}

std::string ServiceKey(v1::Protocol protocol, uint32_t port) {
  if (protocol == v1::PROTOCOL_DNS) return RawServiceKey(protocol, kLookupPort);
  return RawServiceKey(protocol, protocol == v1::PROTOCOL_OTHER ? 0 : port);
}

v1::Protocol ProtocolAt(std::string_view key) { return static_cast<v1::Protocol>(key[0]); }

uint32_t PortAt(std::string_view key) {
  return static_cast<uint8_t>(key[2]) << 8 | static_cast<uint8_t>(key[3]);
}

std::string_view PathKey(std::string_view path) { return path.substr(1); }

Interval Only(std::string key, Diagram rest) {
  std::string end = key + '\0';
  return {std::move(key), std::move(end), std::move(rest)};
}

Diagram Point(std::string key, Diagram rest) {
  return FromIntervals({Only(std::move(key), std::move(rest))});
}

void AddHosts(const HostPattern& pattern, const Diagram& after_name, const Diagram& after_address,
              std::vector<Interval>& intervals) {
  if (pattern.kind == HostPattern::Kind::kName) {
    intervals.push_back(Only(HostKey(pattern.host), after_name));
    return;
  }
  if (pattern.kind != HostPattern::Kind::kRange) {
    const std::string suffix = SuffixKey(pattern.host.text);
    const char end = pattern.kind == HostPattern::Kind::kOneLabel ? kLeaf + 1 : kParent + 1;
    intervals.push_back({suffix + kLeaf, suffix + end, after_name});
    return;
  }
  std::string start = HostKey(pattern.host);
  std::string end = EndOfRange(start, pattern.bits);
  // ::ffff:0:0/96 spells IPv4 addresses, so no IPv6 range holds it.
  static const std::string mapped =
      kIpv6 + std::string(10, '\0') + "\xff\xff" + std::string(4, '\0');
  if (start < mapped && mapped < end) {
    intervals.push_back({std::move(start), mapped, after_address});
    start = EndOfRange(mapped, 96);
  }
  if (start < end) intervals.push_back({std::move(start), std::move(end), after_address});
}

Interval Ports(v1::Protocol protocol, uint32_t first, uint32_t last, Diagram rest) {
  return {RawServiceKey(protocol, first), RawServiceKey(protocol, last + 1), std::move(rest)};
}

Diagram PathsStartingWith(const std::vector<std::string_view>& prefixes) {
  std::vector<Interval> intervals;
  for (const std::string_view prefix : prefixes) {
    if (prefix == "/") return Whole();
    std::string end(PathKey(prefix));
    end.back() = static_cast<char>(static_cast<uint8_t>(end.back()) + 1);
    intervals.push_back({std::string(PathKey(prefix)), std::move(end), Whole()});
  }
  return FromIntervals(std::move(intervals));
}

}  // namespace evpack::rules
