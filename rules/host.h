#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Host names and addresses, each reduced to one spelling.
namespace evpack::rules {

inline constexpr size_t kMaxNameSize = 253;
// What follows a wildcard. It leaves room for more names than any list could exclude one by one.
inline constexpr size_t kMaxSuffixSize = 240;

struct Host {
  enum class Kind : uint8_t { kName, kIpv4, kIpv6 };

  Kind kind = Kind::kName;
  // A lower-case ASCII name with no trailing dot, a dotted quad, or an IPv6 address in the form of
  // RFC 5952 with no brackets.
  std::string text;
  // In network order. An IPv4 address fills the first four bytes.
  std::array<uint8_t, 16> address{};

  bool operator==(const Host&) const = default;
};

// `kind` is not kName. An IPv4-mapped address becomes the IPv4 address.
Host AddressHost(Host::Kind kind, std::array<uint8_t, 16> address);

// Reads any bytes as the URL standard reads a host, with IPv6 brackets optional, less one trailing
// dot, and with IPv4-mapped addresses as IPv4. It refuses what programs disagree on (`010.0.0.1`,
// zone ids, percent escapes), and names that have anything but letters, digits, `-` and `_` in
// labels of 1 to 63 bytes.
std::optional<Host> ParseHost(std::string_view text);

// Whether a NAT64 gateway would take this IPv6 address for an IPv4 one (RFC 6052, RFC 8215).
bool IsNat64(const Host& host);

struct HostPattern {
  enum class Kind : uint8_t {
    kName,
    // `*.example.com`, or `*`.
    kOneLabel,
    // `**.example.com`, or `**`.
    kAnyLabels,
    // A CIDR range, or one address.
    kRange,
  };

  Kind kind = Kind::kName;
  // The name, what follows the wildcard (which may be nothing), or the range's first address.
  Host host;
  // The leading bits that a range's addresses share.
  unsigned bits = 0;

  bool operator==(const HostPattern&) const = default;
};

// Stricter than ParseHost, since a person wrote it: IPv4 is a dotted quad, and a range starts at
// its first address. Throws Error with the fix.
HostPattern ParseHostPattern(std::string_view text);

// The spelling that ParseHostPattern reads back as `pattern`.
std::string ToString(const HostPattern& pattern);

}  // namespace evpack::rules
