#include "rules/host.h"

#include <arpa/inet.h>
#include <idn2.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace evpack::rules {
namespace {

using Address = std::array<uint8_t, 16>;

// IDNA can shrink a name: four bytes of UTF-8 may stand for one letter.
constexpr size_t kMaxSpellingSize = 1024;
constexpr size_t kMaxLabelSize = 63;
constexpr unsigned kMappedBits = 96;
constexpr std::array<uint8_t, 12> kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::string_view kDigits = "0123456789";

template <size_t N>
bool StartsWith(const Address& address, const std::array<uint8_t, N>& prefix) {
  return std::equal(prefix.begin(), prefix.end(), address.begin());
}

bool HasOnly(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// Decimal with no leading zero, which some programs read as octal and others do not.
std::optional<uint32_t> ParseNumber(std::string_view text, int base = 10) {
  if (base == 10 && text.size() > 1 && text[0] == '0') return std::nullopt;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// inet_ntop differs between systems on when to end in a dotted quad.
std::string Ipv6Text(const Address& address) {
  const auto group = [&](size_t i) { return address[2 * i] << 8 | address[2 * i + 1]; };
  size_t gap = 8;
  size_t gap_size = 1;
  for (size_t i = 0, zeros = 0; i < 8; ++i) {
    zeros = group(i) == 0 ? zeros + 1 : 0;
    if (zeros > gap_size) {
      gap_size = zeros;
      gap = i + 1 - zeros;
    }
  }
  std::string text;
  for (size_t i = 0; i < 8; ++i) {
    if (i == gap) {
      text += i == 0 ? "::" : ":";
      i += gap_size - 1;
    } else {
      text += fmt::format("{:x}{}", group(i), i < 7 ? ":" : "");
    }
  }
  return text;
}

// One to four numbers, of which the last fills the bytes that are left.
std::optional<Host> ParseIpv4(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '.');
  if (parts.size() > 4) return std::nullopt;
  Address address{};
  for (size_t i = 0; i < parts.size(); ++i) {
    std::optional<uint32_t> number =
        parts[i].starts_with("0x") ? ParseNumber(parts[i].substr(2), 16) : ParseNumber(parts[i]);
    if (!number) return std::nullopt;
    for (size_t end = i + 1 == parts.size() ? 4 : i + 1; end > i; --end) {
      address[end - 1] = *number & 0xff;
      *number >>= 8;
    }
    if (*number != 0) return std::nullopt;
  }
  return AddressHost(Host::Kind::kIpv4, address);
}

std::optional<Host> ParseIpv6(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  // Some systems' inet_pton takes a zone id, or leading zeros in a closing dotted quad.
  if (!HasOnly(text, "0123456789abcdefABCDEF:.")) return std::nullopt;
  const std::string_view last = text.substr(text.rfind(':') + 1);
  if (last.find('.') != std::string_view::npos && !ParseIpv4(last)) return std::nullopt;
  Address address{};
  if (inet_pton(AF_INET6, std::string(text).c_str(), address.data()) != 1) return std::nullopt;
  return AddressHost(Host::Kind::kIpv6, address);
}

// Empty if IDNA refuses the name.
std::string ToAscii(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return Lower(text);
  // Unicode 15.1 changed what a capital sharp s maps to, so programs disagree on it.
  if (text.find("\xe1\xba\x9e") != std::string_view::npos) return "";
  if (text.find('\0') != std::string_view::npos) return "";
  char* ascii = nullptr;
  const int status =
      idn2_to_ascii_8z(std::string(text).c_str(), &ascii, IDN2_NONTRANSITIONAL | IDN2_NFC_INPUT);
  const std::unique_ptr<char, decltype(&idn2_free)> owner(ascii, idn2_free);
  return status == IDN2_OK ? ascii : "";
}

bool IsName(std::string_view text) {
  size_t label = 0;
  for (const char c : text) {
    if (c == '.' && label > 0) {
      label = 0;
      continue;
    }
    const bool ordinary = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
    if (!ordinary || ++label > kMaxLabelSize) return false;
  }
  return label > 0 && text.size() <= kMaxNameSize;
}

// The URL standard's test for a host that is an IPv4 address or nothing.
bool EndsInNumber(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return last.starts_with("0x") ? HasOnly(last.substr(2), "0123456789abcdef")
                                : HasOnly(last, kDigits);
}

[[noreturn]] void Refuse(std::string_view pattern, std::string_view reason) {
  Fail("the host `{}{}` {}", Printable(pattern.substr(0, kMaxNameSize)),
       pattern.size() > kMaxNameSize ? "..." : "", reason);
}

// `010.0.0.1` as `10.0.0.1`.
std::string WithoutLeadingZeros(std::string_view text) {
  std::vector<std::string> parts;
  for (std::string_view part : Split(text, '.')) {
    while (part.size() > 1 && part[0] == '0') part.remove_prefix(1);
    parts.emplace_back(part);
  }
  return Join(parts, ".");
}

// Why ParseHost refused `text`, as far as a likely slip explains it.
std::string Advice(std::string_view text) {
  if (text.size() > kMaxNameSize) return fmt::format("is longer than {} bytes", kMaxNameSize);
  if (text.find('*') != std::string_view::npos) {
    return "has a misplaced wildcard; start with `*.` for one label or `**.` for one or more";
  }
  if (text.find('%') != std::string_view::npos) return "has a zone id or an escape; remove it";
  if (const auto host = text.starts_with('.') ? ParseHost(text.substr(1)) : std::nullopt;
      host && host->kind == Host::Kind::kName) {
    return fmt::format("starts with a dot; write `**.{}` for the names below it", host->text);
  }
  if (const auto host = ParseIpv4(WithoutLeadingZeros(text));
      host && HasOnly(text, "0123456789.")) {
    return fmt::format("has a leading zero, which some programs read as octal; write `{}`",
                       host->text);
  }
  if (const size_t colon = text.rfind(':');
      colon != std::string_view::npos && ParseHost(text.substr(0, colon))) {
    return "has a port; list that under `ports`";
  }
  return "is not a name or an address; write one such as `example.com`, `*.example.com`, "
         "`192.0.2.1` or `2001:db8::/32`";
}

Host ParseStrictly(std::string_view text, std::string_view pattern) {
  std::optional<Host> host = ParseHost(text);
  if (!host) Refuse(pattern, Advice(text));
  if (host->kind == Host::Kind::kIpv4 && text != host->text &&
      text.find(':') == std::string_view::npos) {
    Refuse(pattern, fmt::format("is an unusual spelling of an address; write `{}` if you mean that",
                                host->text));
  }
  return std::move(*host);
}

unsigned Width(const Host& host) { return host.kind == Host::Kind::kIpv4 ? 32 : 128; }

HostPattern ParseRange(std::string_view pattern, size_t slash) {
  if (pattern.find("://") != std::string_view::npos) {
    Refuse(pattern, "is a URL; write the host alone");
  }
  const std::string_view first = pattern.substr(0, slash);
  const Host host = ParseStrictly(first, pattern);
  if (host.kind == Host::Kind::kName) Refuse(pattern, "has a path; list that under `paths`");
  const bool mapped = host.kind == Host::Kind::kIpv4 && first.find(':') != std::string_view::npos;
  const unsigned least = mapped ? kMappedBits : 0;
  const std::optional<uint32_t> length = ParseNumber(pattern.substr(slash + 1));
  if (!length || *length < least || *length > least + Width(host)) {
    Refuse(pattern, fmt::format("needs a prefix length from {} to {}", least, least + Width(host)));
  }
  const unsigned bits = *length - least;
  Address start = host.address;
  for (unsigned bit = bits; bit < Width(host); ++bit) start[bit / 8] &= ~(0x80U >> bit % 8);
  if (start != host.address) {
    Refuse(pattern, fmt::format("starts inside its range; write `{}/{}`, or `{}` for one address",
                                AddressHost(host.kind, start).text, bits, host.text));
  }
  return {HostPattern::Kind::kRange, host, bits};
}

HostPattern ParseWildcard(std::string_view pattern, HostPattern::Kind kind) {
  const size_t dot = pattern.find('.');
  if (dot == std::string_view::npos) return {kind};
  Host suffix = ParseStrictly(pattern.substr(dot + 1), pattern);
  if (suffix.kind != Host::Kind::kName) {
    Refuse(pattern, "has a wildcard before an address; write a range such as `10.0.0.0/8`");
  }
  if (suffix.text.size() > kMaxSuffixSize) {
    Refuse(pattern, fmt::format("has more than {} bytes after its wildcard", kMaxSuffixSize));
  }
  return {kind, std::move(suffix)};
}

}  // namespace

Host AddressHost(Host::Kind kind, Address address) {
  if (kind == Host::Kind::kIpv6) {
    if (!StartsWith(address, kMapped)) return {kind, Ipv6Text(address), address};
    std::copy_n(address.begin() + kMapped.size(), 4, address.begin());
  }
  std::fill(address.begin() + 4, address.end(), 0);
  return {Host::Kind::kIpv4,
          fmt::format("{}.{}.{}.{}", address[0], address[1], address[2], address[3]), address};
}

std::optional<Host> ParseHost(std::string_view text) {
  if (text.size() > kMaxSpellingSize) return std::nullopt;
  if (text.find(':') != std::string_view::npos) return ParseIpv6(text);
  std::string name = ToAscii(text);
  if (name.ends_with('.')) name.pop_back();
  if (!IsName(name)) return std::nullopt;
  if (EndsInNumber(name)) return ParseIpv4(name);
  return Host{Host::Kind::kName, std::move(name)};
}

bool IsNat64(const Host& host) {
  constexpr std::array<uint8_t, 12> kWellKnown = {0, 0x64, 0xff, 0x9b};
  constexpr std::array<uint8_t, 6> kLocalUse = {0, 0x64, 0xff, 0x9b, 0, 1};
  return host.kind == Host::Kind::kIpv6 &&
         (StartsWith(host.address, kWellKnown) || StartsWith(host.address, kLocalUse));
}

HostPattern ParseHostPattern(std::string_view text) {
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    return ParseRange(text, slash);
  }
  const std::string_view first = text.substr(0, text.find('.'));
  if (first == "*") return ParseWildcard(text, HostPattern::Kind::kOneLabel);
  if (first == "**") return ParseWildcard(text, HostPattern::Kind::kAnyLabels);
  Host host = ParseStrictly(text, text);
  if (host.kind == Host::Kind::kName) return {HostPattern::Kind::kName, std::move(host)};
  const unsigned bits = Width(host);
  return {HostPattern::Kind::kRange, std::move(host), bits};
}

std::string ToString(const HostPattern& pattern) {
  const std::string& text = pattern.host.text;
  if (pattern.kind == HostPattern::Kind::kName) return text;
  if (pattern.kind == HostPattern::Kind::kRange) {
    return pattern.bits == Width(pattern.host) ? text : fmt::format("{}/{}", text, pattern.bits);
  }
  const std::string wildcard = pattern.kind == HostPattern::Kind::kOneLabel ? "*" : "**";
  return text.empty() ? wildcard : wildcard + "." + text;
}

}  // namespace evpack::rules
