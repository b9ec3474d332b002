#include "harness/observers/sidecar/sandbox_side.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

rules::DestinationSet SetOfAddresses(const std::vector<std::string>& ranges) {
  v1::Destinations all;
  for (const std::string& range : ranges) all.add_hosts(range);
  // With no hosts, it would stand for all.
  return ranges.empty() ? rules::DestinationSet() : rules::DestinationSet::Of(all);
}

void AddAddressAt(const DockerEngine::Json& object, const char* key, std::set<std::string>& to) {
  const std::string text = DockerEngine::TextAt(object, key);
  if (const auto host = rules::ParseHost(text.substr(0, text.find('/')))) to.insert(host->text);
}

bool SetKernelSetting(const char* path, const char* value) {
  const Fd setting(open(path, O_WRONLY | O_CLOEXEC));
  return setting && write(setting.get(), value, 1) == 1;
}

}  // namespace

SandboxSide::SandboxSide(const DockerEngine& engine, const SquidProcess& squid,
                         const std::string& client) {
  const auto networks_of = [&](const std::string& id) -> DockerEngine::Json {
    return DockerEngine::At(engine.CallForObject("GET /containers/" + id + "/json"),
                            "/NetworkSettings/Networks");
  };
  const DockerEngine::Json clients = networks_of(client);
  const DockerEngine::Json squids = networks_of(squid.container);
  std::vector<std::string> open_ranges;
  std::set<std::string> open_hardware;
  std::set<std::string> closed_hardware;
  for (const auto& [name, link] : squids.items()) {
    for (const char* key : {"/IPAddress", "/GlobalIPv6Address"}) AddAddressAt(link, key, own_);
    for (const char* key : {"/Gateway", "/IPv6Gateway"}) AddAddressAt(link, key, gateways_);
    const auto network = engine.CallForObject("GET /networks/" + DockerEngine::Escape(name));
    const bool closed = DockerEngine::At(network, "/Internal") == true;
    (closed ? closed_hardware : open_hardware).insert(DockerEngine::TextAt(link, "/MacAddress"));
    const size_t before = ranges.size();
    for (const auto& pool : DockerEngine::At(network, "/IPAM/Config")) {
      (closed ? ranges : open_ranges).push_back(DockerEngine::TextAt(pool, "/Subnet"));
      AddAddressAt(pool, "/Gateway", gateways_);
    }
    if (!closed) continue;
    if (ranges.size() == before) Fail("the engine gives no addresses for the network {}", name);
    // A client with no network of its own has another container's.
    if (address.empty() || clients.contains(name)) {
      address = DockerEngine::TextAt(link, "/IPAddress");
    }
  }
  if (address.empty()) Fail("it has no IPv4 address of its own on an internal network");
  for (LiveInterface& it : LiveInterfaces(squid.first, "")) {
    const bool open = open_hardware.contains(it.hardware) && !closed_hardware.contains(it.hardware);
    (open ? open_interfaces_ : interfaces).push_back(std::move(it));
  }
  if (interfaces.empty()) Fail("its interface on the internal network cannot be found");
  AddRoutes(squid.first);
  inside_ = SetOfAddresses(ranges);
  open_ = SetOfAddresses(open_ranges);
}

// The engine does not tell of link-local ones, or of what a router has advertised.
void SandboxSide::AddRoutes(const ContainerProcess& process) {
  const auto add = [&](std::string_view interface, const rules::Host& start, uint64_t bits) {
    const std::string range = fmt::format("{}/{}", start.text, bits);
    if (std::ranges::count(interfaces, interface, &LiveInterface::name) > 0 &&
        std::ranges::count(ranges, range) == 0 && range != "ff00::/8") {
      ranges.push_back(range);
    }
  };
  const std::string four = process.Read("net/route");
  for (const std::string_view line : Split(four, '\n')) {
    const std::vector<std::string_view> row = Split(line, '\t');
    if (row.size() < 8 || row[0] == "Iface") continue;
    add(row[0], AddressInTable(row[1]), std::popcount(NumberIn(row[7], 16)));
  }
  const std::string six = process.Read("net/ipv6_route");
  for (const std::string_view line : Split(six, '\n')) {
    const std::vector<std::string_view> row = ColumnsOf(line);
    std::array<uint8_t, 16> bytes{};
    if (row.size() < 10 || row[0].size() != 2 * bytes.size()) continue;
    for (size_t i = 0; i < bytes.size(); ++i) {
      bytes.at(i) = static_cast<uint8_t>(NumberIn(row[0].substr(2 * i, 2), 16));
    }
    add(row[9], rules::AddressHost(rules::Host::Kind::kIpv6, bytes), NumberIn(row[1], 16));
  }
}

bool SandboxSide::IsOther(std::string_view text) const {
  const std::optional<rules::Host> host = rules::ParseHost(text);
  if (!host || host->kind != rules::Host::Kind::kIpv4) return false;
  const rules::DestinationSet it = SetOfAddresses({host->text});
  return open_.Intersects(it) && !inside_.Intersects(it) && !own_.contains(host->text) &&
         !IsGateway(*host);
}

bool SandboxSide::Holds(const rules::Host& host) const {
  return !own_.contains(host.text) && !IsGateway(host) && !IsLoopbackAddress(host) &&
         inside_.Intersects(SetOfAddresses({host.text}));
}

// The container cannot undo this, since its /proc/sys is read-only. A namespace takes the host's
// settings for IPv4, where the engine has switched forwarding on.
void SandboxSide::Secure(const Fd& network) const {
  const auto paths = [](const std::vector<LiveInterface>& of, int version, const char* setting) {
    std::vector<std::string> all;
    all.reserve(of.size());
    for (const LiveInterface& it : of) {
      all.push_back(fmt::format("/proc/sys/net/ipv{}/conf/{}/{}", version, it.name, setting));
    }
    return all;
  };
  const std::vector<std::string> advertisements = paths(interfaces, 6, "accept_ra");
  const std::vector<std::string> filters = paths(interfaces, 4, "rp_filter");
  const std::vector<std::string> open_filters = paths(open_interfaces_, 4, "rp_filter");
  const bool done = RunInNamespace(network, [&] {
    const auto set_each = [](const std::vector<std::string>& all, const char* value) {
      return std::ranges::all_of(all, [&](const std::string& path) {
        return SetKernelSetting(path.c_str(), value) || errno == ENOENT;
      });
    };
    // The greater of this and an interface's own applies, and 2 is laxer than 1.
    constexpr const char* kAll = "/proc/sys/net/ipv4/conf/all/rp_filter";
    char all = 0;
    if (read(Fd(open(kAll, O_RDONLY | O_CLOEXEC)).get(), &all, 1) != 1) return false;
    if (all > '1' && !(set_each(open_filters, "2") && SetKernelSetting(kAll, "0"))) return false;
    // For IPv4, only a change reaches each interface's own setting.
    constexpr const char* kFour = "/proc/sys/net/ipv4/ip_forward";
    return set_each(advertisements, "0") && set_each(filters, "1") &&
           SetKernelSetting(kFour, "1") && SetKernelSetting(kFour, "0") &&
           (SetKernelSetting("/proc/sys/net/ipv6/conf/all/forwarding", "0") || errno == ENOENT);
  });
  if (!done) FailErrno("cannot keep its kernel from routing packets past Squid");
}

}  // namespace evpack::harness
