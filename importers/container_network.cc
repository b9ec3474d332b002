#include "importers/container_network.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "importers/build.h"

namespace evpack::importers {
namespace {

std::string Option(const ContainerNetwork& network, const std::string& name) {
  const auto found = network.options.find("com.docker.network.bridge." + name);
  return found == network.options.end() ? "" : Lower(found->second);
}

// Why an internal network may lead to more than its containers and the host, or nothing. No option
// is quoted, since it may have come from a variable.
std::string Oddity(const ContainerNetwork& network, const ContainerEngine& engine) {
  constexpr std::string_view kBridge = "com.docker.network.bridge.";
  for (const auto& [key, value] : network.options) {
    const std::string name = key.starts_with(kBridge) ? key.substr(kBridge.size()) : "";
    if (name == "name") return "what else is plugged into the bridge that the network names";
    const bool mode = IsAmong(name, "gateway_mode_ipv4 gateway_mode_ipv6");
    if (mode ? IsAmong(value, "isolated nat")
             : IsAmong(name, "enable_icc enable_ip_masquerade host_binding_ipv4") ||
                   IsAmong(key,
                           "com.docker.network.container_iface_prefix "
                           "com.docker.network.driver.mtu "
                           "com.docker.network.driver.overlay.vxlanid_list "
                           "com.docker.network.enable_ipv4 com.docker.network.enable_ipv6 "
                           "encrypted isolate metric mtu no_default_route")) {
      continue;
    }
    return "a driver option of the network that is not known to be harmless";
  }
  if (network.odd.empty() && engine.podman() && network.raw_senders && !network.hub) {
    return "whether the host forwards packets that a container makes up, which no rule of "
           "Podman's stops; drop NET_RAW and NET_ADMIN";
  }
  return network.odd;
}

// What it depends on whether the engine forwards lookups from an internal network, if it may.
std::string LookupLeak(const ContainerNetwork& network, const ContainerEngine& engine) {
  if (engine.podman()) {
    const bool old =
        engine.aardvark ? *engine.aardvark < Version{1, 11, 0} : engine.Before({5, 2, 0});
    return network.resolver && old ? "whether aardvark-dns is older than 1.11, for then it "
                                     "forwards lookups from an internal network"
                                   : "";
  }
  if (engine.Before({23, 0, 11}) || (!engine.Before({24, 0, 0}) && engine.Before({25, 0, 5}))) {
    return "whether the host's resolver is on loopback, for then this engine forwards "
           "lookups from an internal network (CVE-2024-29018)";
  }
  return "";
}

// What must still be done to keep the containers of an internal bridge from the host.
std::vector<std::string> StepsToIsolation(const ContainerNetwork& network,
                                          const ContainerEngine& engine) {
  std::vector<std::string> steps;
  if (engine.podman() || engine.Before({28, 0, 0})) steps.emplace_back("use Docker 28 or later");
  // With no address of its own, a container sends from 0.0.0.0, which no host filters.
  if (!network.ipv4 || network.options.contains("com.docker.network.enable_ipv4")) {
    steps.emplace_back("leave IPv4 on");
  }
  // Without it the engine leaves the bridge its link-local address.
  if (!network.ipv6.value_or(false) || network.options.contains("com.docker.network.enable_ipv6")) {
    steps.emplace_back("set `enable_ipv6: true`");
  }
  for (const std::string mode : {"gateway_mode_ipv4", "gateway_mode_ipv6"}) {
    if (Option(network, mode) == "isolated") continue;
    steps.push_back("set `com.docker.network.bridge." + mode + ": isolated` in `driver_opts`");
  }
  // A broadcast needs no address on the bridge.
  if (network.raw_senders) {
    steps.emplace_back("give each of its containers `cap_drop: [NET_RAW]` and no NET_ADMIN");
  }
  if (!engine.filters_sources) {
    steps.emplace_back("set net.ipv4.conf.all.rp_filter=2 on the host and give --as rp_filter=2");
  }
  return steps;
}

bool MakesUpPackets(const Container& container, const ContainerEngine& engine) {
  const auto& added = container.added_capabilities;
  const auto& dropped = container.dropped_capabilities;
  return container.privileged || added.contains("ALL") || added.contains("NET_RAW") ||
         added.contains("NET_ADMIN") ||
         (!engine.podman() && !dropped.contains("ALL") && !dropped.contains("NET_RAW"));
}

void AddOpen(const ContainerNetwork& network, const v1::Origin& origin, Routes& routes) {
  const bool routed = IsAmong(Option(network, "enable_ip_masquerade"), "false f 0") ||
                      Option(network, "gateway_mode_ipv4") == "routed";
  routes.Open(v1::Exit::IPV4, origin,
              !network.ipv4 ? "whether the engine is new enough to switch IPv4 off"
              : routed      ? "the routers outside, since there is no masquerading"
                            : "");
  if (network.ipv6.value_or(true)) {
    routes.Open(v1::Exit::IPV6, origin,
                network.ipv6 ? "" : "whether the engine's defaults give the network IPv6");
  }
  routes.Open(v1::Exit::RESOLVER, origin);
}

std::vector<Warning> AddInternal(const ContainerNetwork& network, const ContainerEngine& engine,
                                 Routes& routes, v1::Fence& fence) {
  std::vector<Warning> warnings;
  const std::string oddity = Oddity(network, engine);
  if (!oddity.empty()) routes.OpenAll(network.origin, oddity);
  if (ReachesHost(network, engine)) AddRelay(fence, kHost, v1::Relay::SOCKET, network.origin);
  if (ReachesHost(network, engine) && oddity.empty()) {
    warnings.push_back(
        {network.origin, "an internal network still reaches the host's services; to close that, " +
                             Join(StepsToIsolation(network, engine), ", ")});
  }
  if (const std::string leak = LookupLeak(network, engine); !leak.empty()) {
    routes.Open(v1::Exit::RESOLVER, network.origin, leak);
  }
  if (network.ipv6.value_or(false) && !engine.podman() && engine.Before({27, 0, 0})) {
    routes.Open(v1::Exit::IPV6, network.origin, "whether this engine was told to filter IPv6");
  }
  if (!engine.version) {
    warnings.push_back(
        {network.origin,
         "a current engine is assumed: old ones forward lookups from an internal network; give "
         "--as version=ENGINE_VERSION"});
  }
  return warnings;
}

}  // namespace

ContainerEngine::ContainerEngine(const FenceQuery& query) : version(VersionOf(query)) {
  if (version) version_text = query.as.at("version");
  const auto given = [&](const char* key, const char* otherwise) {
    return query.as.contains(key) ? query.as.at(key) : otherwise;
  };
  name = given("engine", "docker");
  if (!IsAmong(name, "docker podman")) Fail("--as engine: give docker or podman");
  const std::string filter = given("rp_filter", "0");
  if (!IsAmong(filter, "0 1 2")) Fail("--as rp_filter: give 0, 1 or 2, as the host has it");
  filters_sources = filter != "0";
  // Only `evpack watch` gives it.
  if (query.as.contains("aardvark")) {
    aardvark = VersionOf({.as = {{"version", query.as.at("aardvark")}}});
  }
}

void NoteRawSenders(Containers& all, const ContainerEngine& engine) {
  for (const Container& container : all.containers) {
    if (!MakesUpPackets(container, engine)) continue;
    const Container* owner = &container;
    for (size_t i = 0; i < all.containers.size(); ++i) {
      const auto next = std::ranges::find(all.containers, owner->network_of, &Container::name);
      if (owner->network_of.empty() || next == all.containers.end()) break;
      owner = &*next;
    }
    for (const auto& link : owner->networks) all.networks.at(link.first).raw_senders = true;
  }
}

void Routes::Open(v1::Exit::Channel channel, const v1::Origin& origin, const std::string& unsure) {
  v1::Exit*& exit = exits_[channel];
  if (exit == nullptr) {
    const std::string name =
        channel == v1::Exit::RESOLVER ? "dns" : Lower(v1::Exit::Channel_Name(channel));
    exit = &AddExit(fence_, prefix_ + name, channel, v1::ACTION_DENY);
  }
  if (!exit->rules().empty() && exit->rules().rbegin()->uncertain().empty()) return;
  v1::Rule& rule = AddRule(*exit, v1::ACTION_ALLOW, origin);
  rule.add_match();
  rule.set_uncertain(doubt_.empty() ? unsure : doubt_);
}

void Routes::OpenAll(const v1::Origin& origin, const std::string& unsure) {
  for (const auto channel : {v1::Exit::IPV4, v1::Exit::IPV6, v1::Exit::RESOLVER}) {
    Open(channel, origin, unsure);
  }
}

v1::Relay& AddRelay(v1::Fence& fence, const std::string& name, v1::Relay::Kind kind,
                    const v1::Origin& origin) {
  v1::Relay& relay = *fence.mutable_network()->add_relays();
  relay.set_name(name);
  relay.set_kind(kind);
  *relay.mutable_origin() = origin;
  return relay;
}

bool ReachesHost(const ContainerNetwork& network, const ContainerEngine& engine) {
  if (network.hub) return false;
  if (!network.unknown.empty() || !network.internal) return true;
  if (!Oddity(network, engine).empty()) return true;
  return network.driver == "bridge" && !StepsToIsolation(network, engine).empty();
}

std::vector<Warning> AddNetwork(const ContainerNetwork& network, const v1::Origin& origin,
                                const ContainerEngine& engine, Routes& routes, v1::Fence& fence) {
  if (!network.unknown.empty()) {
    routes.OpenAll(origin, network.unknown);
  } else if (network.driver != "bridge" && network.driver != "overlay") {
    routes.OpenAll(network.origin, "where the network's driver leads");
  } else if (network.internal) {
    if (!network.strangers.empty()) {
      AddUnmodelled(*fence.mutable_network()->mutable_unmodelled(), network.strangers, origin);
    }
    return AddInternal(network, engine, routes, fence);
  } else {
    AddOpen(network, origin, routes);
  }
  return {};
}

}  // namespace evpack::importers
