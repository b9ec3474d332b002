#include "rules/product.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "rules/dimensions.h"
#include "rules/host.h"

namespace evpack::rules {
namespace {

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 100;
  return fmt::format("`{}{}`", Printable(text.substr(0, kShown)),
                     text.size() > kShown ? "..." : "");
}

void CheckPathPrefix(std::string_view path) {
  if (!path.starts_with('/')) Fail("the path {} must start with `/`", Quoted(path));
  if (path.size() > kMaxPathPrefixSize) {
    Fail("the path {} is longer than {} bytes; shorten it", Quoted(path), kMaxPathPrefixSize);
  }
  if (path.find_first_of("*?#") != std::string_view::npos) {
    Fail("the path {} is a plain prefix, with no wildcard or query; write {}", Quoted(path),
         Quoted(path.substr(0, path.find_first_of("*?#"))));
  }
  if (std::ranges::any_of(path, [](unsigned char c) { return c <= ' ' || c >= 0x7f; })) {
    Fail("the path {} has a byte that a URL cannot; percent-encode it", Quoted(path));
  }
  if (path.find("/./") != std::string_view::npos || path.find("/../") != std::string_view::npos) {
    Fail("the path {} has a `.` or `..` segment; write the path that it leads to", Quoted(path));
  }
}

Diagram ReadPaths(const v1::Destinations& product) {
  if (product.paths().empty()) return Whole();
  const std::vector<std::string_view> prefixes(product.paths().begin(), product.paths().end());
  std::ranges::for_each(prefixes, CheckPathPrefix);
  return PathsStartingWith(prefixes);
}

Diagram ReadMethods(const v1::Destinations& product) {
  Diagram paths = ReadPaths(product);
  if (product.methods().empty()) return AnyKey(std::move(paths));
  std::vector<Interval> intervals;
  for (const std::string& method : product.methods()) {
    if (!IsMethod(method) || method.find_first_of("*|") != std::string::npos) {
      Fail("{} is not an HTTP method; write one such as `GET`, or list none for all",
           Quoted(method));
    }
    intervals.push_back(Only(UpperMethod(method), paths));
  }
  return FromIntervals(std::move(intervals));
}

uint32_t ReadPort(std::string_view text, std::string_view range) {
  uint32_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error != std::errc() || end != text.data() + text.size() || port < 1 || port > kMaxPort) {
    Fail("{} is not a port; write one from 1 to 65535, or a range such as `8000-8999`",
         Quoted(range));
  }
  if (text[0] == '0') Fail("the port {} has a leading zero; write `{}`", Quoted(text), port);
  return port;
}

using PortRange = std::pair<uint32_t, uint32_t>;

std::vector<PortRange> ReadPorts(const v1::Destinations& product) {
  if (product.ports().empty()) return {{1, kMaxPort}};
  std::vector<PortRange> ranges;
  for (const std::string_view range : product.ports()) {
    const size_t dash = range.find('-');
    const uint32_t first = ReadPort(range.substr(0, dash), range);
    const uint32_t last =
        dash == std::string_view::npos ? first : ReadPort(range.substr(dash + 1), range);
    if (first > last) Fail("the ports {} run backwards; write `{}-{}`", Quoted(range), last, first);
    ranges.emplace_back(first, last);
  }
  return ranges;
}

bool Holds(const v1::Destinations& product, v1::Protocol protocol) {
  if (product.protocols().empty()) {
    return protocol == v1::PROTOCOL_TCP || (product.methods().empty() && product.paths().empty());
  }
  return std::ranges::find(product.protocols(), protocol) != product.protocols().end();
}

// What follows a name, and what follows an address.
std::pair<Diagram, Diagram> ReadServices(const v1::Destinations& product) {
  for (const int protocol : product.protocols()) {
    if (protocol < v1::PROTOCOL_TCP || protocol > v1::PROTOCOL_DNS) {
      Fail("protocol {} is not known; name TCP, UDP, DNS or OTHER, or none for all", protocol);
    }
  }
  const Diagram methods = ReadMethods(product);
  const bool tcp = Holds(product, v1::PROTOCOL_TCP);
  const bool udp = Holds(product, v1::PROTOCOL_UDP);
  bool has_lookup_port = false;
  std::vector<Interval> intervals;
  for (const auto& [first, last] : ReadPorts(product)) {
    if (tcp) intervals.push_back(Ports(v1::PROTOCOL_TCP, first, last, methods));
    if (udp) intervals.push_back(Ports(v1::PROTOCOL_UDP, first, last, Whole()));
    has_lookup_port |= first <= kLookupPort && kLookupPort <= last;
  }
  if (product.ports().empty() && Holds(product, v1::PROTOCOL_OTHER)) {
    intervals.push_back(Ports(v1::PROTOCOL_OTHER, 0, 0, Whole()));
  }
  if (!has_lookup_port || !Holds(product, v1::PROTOCOL_DNS)) {
    const Diagram services = FromIntervals(std::move(intervals));
    return {services, services};
  }
  Diagram after_address = FromIntervals(intervals);
  intervals.push_back(Ports(v1::PROTOCOL_DNS, kLookupPort, kLookupPort, Whole()));
  return {FromIntervals(std::move(intervals)), std::move(after_address)};
}

}  // namespace

bool IsMethod(std::string_view text) {
  constexpr std::string_view kToken =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  return !text.empty() && text.size() <= kMaxMethodSize &&
         text.find_first_not_of(kToken) == std::string_view::npos;
}

std::string UpperMethod(std::string_view method) {
  std::string upper(method);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return upper;
}

Diagram ReadProduct(const v1::Destinations& product) {
  static const std::array kEveryHost = {ParseHostPattern("**"), ParseHostPattern("0.0.0.0/0"),
                                        ParseHostPattern("::/0")};
  const auto [after_name, after_address] = ReadServices(product);
  std::vector<Interval> intervals;
  for (const std::string& host : product.hosts()) {
    AddHosts(ParseHostPattern(host), after_name, after_address, intervals);
  }
  if (product.hosts().empty()) {
    for (const HostPattern& hosts : kEveryHost) {
      AddHosts(hosts, after_name, after_address, intervals);
    }
  }
  return FromIntervals(std::move(intervals));
}

Diagram ReadProducts(const google::protobuf::RepeatedPtrField<v1::Destinations>& products,
                     Combiner& combiner) {
  std::vector<Diagram> diagrams;
  diagrams.reserve(products.size());
  for (const v1::Destinations& product : products) diagrams.push_back(ReadProduct(product));
  return combiner.Union(std::move(diagrams));
}

Diagram ProductOf(std::initializer_list<const char*> hosts,
                  std::initializer_list<v1::Protocol> protocols) {
  v1::Destinations product;
  for (const char* host : hosts) product.add_hosts(host);
  for (const v1::Protocol protocol : protocols) product.add_protocols(protocol);
  return ReadProduct(product);
}

}  // namespace evpack::rules
