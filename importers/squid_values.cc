#include "importers/squid_values.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "rules/host.h"
#include "rules/product.h"

namespace evpack::importers::squid {
namespace {

// An address, of which IPv4 takes the low 32 bits.
__extension__ using Number = unsigned __int128;

struct Range {
  bool ipv4 = false;
  Number first = 0;
  Number last = 0;
};

Number LowBits(unsigned count) { return count >= 128 ? ~Number{0} : (Number{1} << count) - 1; }

std::optional<unsigned> Decimal(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<Range> Address(std::string_view text) {
  std::array<uint8_t, 16> bytes{};
  Range range{text.find(':') == std::string_view::npos};
  if (inet_pton(range.ipv4 ? AF_INET : AF_INET6, std::string(text).c_str(), bytes.data()) != 1) {
    return std::nullopt;
  }
  for (size_t i = 0; i < (range.ipv4 ? 4U : 16U); ++i) range.first = range.first << 8 | bytes.at(i);
  range.last = range.first;
  return range;
}

// The bits that `/24` or `/255.255.255.0` leaves free. Squid's versions differ on `/0`.
std::optional<Number> FreeBits(std::string_view mask, unsigned width) {
  if (const auto bits = Decimal(mask)) {
    if (*bits == 0 || *bits > width) return std::nullopt;
    return LowBits(width - *bits);
  }
  const auto dotted = Address(mask);
  if (!dotted || !dotted->ipv4 || width != 32 || dotted->first == 0) return std::nullopt;
  const Number free = ~dotted->first & LowBits(32);
  if ((free & (free + 1)) != 0) return std::nullopt;
  return free;
}

// `FIRST[-LAST][/MASK]`.
std::optional<Range> ParseRange(std::string_view text) {
  const auto parts = Split(text, '/');
  const auto ends = Split(parts[0], '-');
  auto range = Address(ends.front());
  const auto last = Address(ends.back());
  if (parts.size() > 2 || ends.size() > 2 || !range || !last || range->ipv4 != last->ipv4) {
    return std::nullopt;
  }
  const auto free = parts.size() == 1 ? Number{0} : FreeBits(parts[1], range->ipv4 ? 32 : 128);
  if (!free || range->first > last->first) return std::nullopt;
  range->first &= ~*free;
  range->last = last->first | *free;
  // Squid keeps IPv4 addresses in ::ffff:0:0/96, so an IPv6 range there would hold them too.
  const bool mapped = range->first >> 32 <= 0xffff && range->last >> 32 >= 0xffff;
  return mapped ? std::nullopt : range;
}

void AddBlocks(const Range& range, std::vector<std::string>& hosts) {
  const unsigned width = range.ipv4 ? 32 : 128;
  for (Number first = range.first;;) {
    unsigned free = width;
    while ((first & LowBits(free)) != 0 || (first | LowBits(free)) > range.last) --free;
    std::array<uint8_t, 16> bytes{};
    for (unsigned i = 0; i < width / 8; ++i) {
      bytes.at(i) = static_cast<uint8_t>(first >> (width - 8 - 8 * i));
    }
    using Kind = rules::Host::Kind;
    const std::string text = rules::AddressHost(range.ipv4 ? Kind::kIpv4 : Kind::kIpv6, bytes).text;
    hosts.push_back(free == 0 ? text : fmt::format("{}/{}", text, width - free));
    if ((first | LowBits(free)) == range.last) return;
    first += LowBits(free) + 1;
  }
}

void AddSpecial(std::string_view text, std::vector<std::string>& sure,
                std::vector<std::string>& possible) {
  if (Among(text, "all 0/0 0.0.0.0/0 0.0.0.0/0.0.0.0 0.0.0.0-255.255.255.255")) {
    sure.insert(sure.end(), {"0.0.0.0/0", "::/0"});
  } else if (text == "ipv4") {
    // Squid 5.7 does not match 127.0.0.1 with this, whatever its manual says.
    possible.emplace_back("0.0.0.0/0");
  } else if (text == "ipv6") {
    sure.emplace_back("2000::/3");
    possible.emplace_back("::/0");
  } else if (!text.empty()) {
    // A name, which Squid resolves once when it starts, or a spelling with several readings.
    possible.insert(possible.end(), {"0.0.0.0/0", "::/0"});
  }
}

}  // namespace

HostBounds Domains(std::span<const Word> values, Conf& conf) {
  HostBounds bounds;
  for (const Word& value : values) {
    if (value.text.empty()) continue;
    auto& hosts = value.doubt.empty() ? bounds.sure : bounds.possible;
    const bool suffix = value.text.starts_with('.');
    const std::string name = Lower(value.text).substr(suffix ? 1 : 0);
    const auto host = rules::ParseHost(name);
    if (IsPlainName(name)) {
      hosts.push_back(name);
      if (suffix) hosts.push_back("**." + name);
    } else if (host && host->kind == rules::Host::Kind::kIpv4 && host->text == name) {
      hosts.push_back(name);
    } else if (host && host->kind == rules::Host::Kind::kIpv6) {
      bounds.possible.push_back(host->text);
    } else if (name.empty() || (host && host->text == name)) {
      bounds.possible.emplace_back("**");
    } else if (suffix && name.find_first_not_of("0123456789.") == std::string::npos) {
      bounds.possible.emplace_back("0.0.0.0/0");
    } else {
      conf.Warn(value.origin,
                fmt::format("`{}` matches no host: Squid compares it letter for letter; write "
                            "one name, or `.example.com` for a domain and all below it",
                            Printable(value.text)));
    }
  }
  return bounds;
}

// Squid 5 drops a value that overlaps an earlier one, where Squid 6 merges them.
HostBounds Addresses(std::span<const Word> values, Conf& conf) {
  HostBounds bounds;
  // The last address of each range, by family and first address. They are disjoint.
  std::map<std::pair<bool, Number>, Number> kept;
  // Whether an earlier value is not in `kept`, and so may overlap anything.
  bool unknown = false;
  for (const Word& value : values) {
    auto& hosts = value.doubt.empty() && !unknown ? bounds.sure : bounds.possible;
    const auto range = ParseRange(value.text);
    if (!range) {
      AddSpecial(value.text, kept.empty() ? hosts : bounds.possible, bounds.possible);
      unknown = true;
      continue;
    }
    auto near = kept.upper_bound({range->ipv4, range->last});
    if (near == kept.begin() || (--near)->first.first != range->ipv4 ||
        near->second < range->first) {
      kept[{range->ipv4, range->first}] = range->last;
      AddBlocks(*range, hosts);
    } else if (near->first.second > range->first || near->second < range->last) {
      conf.Warn(value.origin, value.text + " overlaps an earlier value, so Squid 5 drops it");
      AddBlocks(*range, bounds.possible);
    }
  }
  return bounds;
}

std::vector<std::string> Ports(std::span<const Word> values) {
  std::vector<std::pair<unsigned, unsigned>> ranges;
  for (const Word& value : values) {
    const auto ends = Split(value.text, '-');
    const auto first = Decimal(ends.front());
    const auto last = Decimal(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last > 65535) {
      Fail("{}: `{}` is no port; write a number up to 65535, or a range such as 8000-8999",
           FileAndLine(value.origin), Printable(value.text));
    }
    if (*last > 0) ranges.emplace_back(std::max(*first, 1U), *last);
  }
  std::ranges::sort(ranges);
  std::vector<std::string> ports;
  for (size_t i = 0; i < ranges.size();) {
    auto [first, last] = ranges[i];
    for (; i < ranges.size() && ranges[i].first <= last; ++i) {
      last = std::max(last, ranges[i].second);
    }
    ports.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return ports;
}

std::vector<std::string> Methods(std::span<const Word> values) {
  std::vector<std::string> methods;
  for (const Word& value : values) {
    // Squid takes the methods that it knows in any letter case.
    const bool known = Among(Lower(value.text),
                             "get post put head connect trace options delete link unlink checkout "
                             "checkin uncheckout mkworkspace version-control report update label "
                             "merge baseline-control mkactivity propfind proppatch mkcol copy move "
                             "lock unlock search pri purge");
    const std::string method = known ? rules::UpperMethod(value.text) : value.text;
    if (rules::IsMethod(method)) methods.push_back(method);
  }
  return methods;
}

}  // namespace evpack::importers::squid
