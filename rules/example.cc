// Picks and words one member of a DestinationSet.
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "rules/destination_set.h"
#include "rules/diagram.h"
#include "rules/dimensions.h"
#include "rules/host.h"
#include "rules/product.h"

namespace evpack::rules {
namespace {

// The least key of a diagram that is not empty.
const std::string& LeastKey(const Diagram& diagram) {
  return *diagram->steps[diagram->steps[0].rest ? 0 : 1].start;
}

// a, b, ... z, aa, ab, ...
std::string Word(size_t number) {
  std::string word;
  for (++number; number > 0; number = (number - 1) / 26) {
    word.insert(word.begin(), static_cast<char>('a' + (number - 1) % 26));
  }
  return word;
}

// What makes a member ordinary, the weightiest first.
std::vector<Diagram> Preferences() {
  const auto on_port = [](uint32_t port) {
    return AnyKey(FromIntervals({Ports(v1::PROTOCOL_TCP, port, port, Whole()),
                                 Ports(v1::PROTOCOL_UDP, port, port, Whole())}));
  };
  std::vector<Diagram> preferences = {ProductOf({"**"}, {}), ProductOf({}, {v1::PROTOCOL_TCP}),
                                      on_port(443), on_port(80)};
  for (const char* method : {"GET", "POST", "PUT", "DELETE", "PATCH", "HEAD"}) {
    preferences.push_back(AnyKey(AnyKey(Point(method, Whole()))));
  }
  preferences.push_back(AnyKey(AnyKey(AnyKey(Point("", Whole())))));
  return preferences;
}

bool HasHost(const Diagram& hosts, std::string_view text) {
  const std::optional<Host> host = ParseHost(text);
  return host && host->kind == Host::Kind::kName && Find(hosts, HostKey(*host));
}

// The least key is a name's, or lies in what is left of a wildcard over one of its suffixes. Each
// step excludes one word at most, and kMaxSuffixSize leaves room for words, so the search ends.
Host PickName(const Diagram& hosts) {
  const std::string& key = LeastKey(hosts);
  const std::string parent = ParentAt(key);
  const auto below = [](const std::string& labels, std::string_view suffix) {
    return suffix.empty() ? labels : fmt::format("{}.{}", labels, suffix);
  };
  const auto name = [](std::string text) { return Host{Host::Kind::kName, std::move(text)}; };
  if (HasHost(hosts, "a.example")) return name("a.example");
  if (const size_t leaf = key.find(kLeaf); leaf != std::string::npos) {
    const std::string exact = below(key.substr(leaf + 1), parent);
    if (HasHost(hosts, exact)) return name(exact);
  }
  for (size_t i = 0;; ++i) {
    for (std::string_view suffix = parent;;) {
      for (const std::string& labels : {Word(i), "a." + Word(i)}) {
        if (HasHost(hosts, below(labels, suffix))) return name(below(labels, suffix));
      }
      if (suffix.empty()) break;
      const size_t dot = suffix.find('.');
      suffix.remove_prefix(dot == std::string_view::npos ? suffix.size() : dot + 1);
    }
  }
}

Host PickAddress(const Diagram& hosts) {
  for (const char* text : {"192.0.2.1", "2001:db8::1"}) {
    Host documentation = ParseHostPattern(text).host;
    if (Find(hosts, HostKey(documentation))) return documentation;
  }
  // A range's first address names the network; the next looks like a machine.
  std::string next = LeastKey(hosts);
  next.back() |= 1;
  return AddressAt(Find(hosts, next) ? next : LeastKey(hosts));
}

std::string PickMethod(const Diagram& methods) {
  if (IsMethod(LeastKey(methods))) return LeastKey(methods);
  std::string method = "OPTIONS";
  for (size_t i = 0; !Find(methods, method); ++i) method = UpperMethod(Word(i));
  return method;
}

std::string PickPath(const Diagram& paths) {
  const std::string& key = LeastKey(paths);
  // Taking one request's path from a prefix leaves a least key that ends in NUL.
  if (key.ends_with('\0')) {
    const std::string plainer = key.substr(0, key.size() - 1) + "a";
    if (Find(paths, plainer)) return "/" + plainer;
  }
  return "/" + key;
}

}  // namespace

std::optional<Destination> DestinationSet::Member() const {
  if (Empty()) return std::nullopt;
  static const std::vector<Diagram> preferences = Preferences();
  Diagram hosts = root_;
  for (const Diagram& preference : preferences) {
    if (Diagram fewer = Combiner().Intersection(hosts, preference)) hosts = std::move(fewer);
  }
  const Host host = IsAddressKey(LeastKey(hosts)) ? PickAddress(hosts) : PickName(hosts);
  const Diagram& services = Find(hosts, HostKey(host));
  const std::string& service = LeastKey(services);
  Destination member{host.text, PortAt(service), ProtocolAt(service)};
  if (member.protocol == v1::PROTOCOL_TCP) {
    const Diagram& methods = Find(services, service);
    member.method = PickMethod(methods);
    member.path = PickPath(Find(methods, member.method));
  }
  return member;
}

std::string DestinationSet::Example() const {
  const std::optional<Destination> member = Member();
  if (!member) return "nothing";
  const auto& [host, port, protocol, method, path] = *member;
  if (protocol == v1::PROTOCOL_DNS) return "a lookup of " + host;
  if (protocol == v1::PROTOCOL_OTHER) return host + " over a protocol other than TCP or UDP";
  const std::string place = host.find(':') == std::string::npos
                                ? fmt::format("{}:{}", host, port)
                                : fmt::format("[{}]:{}", host, port);
  if (protocol == v1::PROTOCOL_UDP) return place + "/udp";
  const bool any_path = Contains(Destination{host, port, protocol, method, ""});
  const bool any_method = Contains(Destination{host, port, protocol, "", any_path ? "" : path});
  return (any_method ? "" : method + " ") + place + (any_path ? "" : Printable(path));
}

}  // namespace evpack::rules
