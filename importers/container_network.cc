#include "importers/container_network.h"

#include "base/text.h"
#include "importers/build.h"

namespace evpack::importers {
namespace {

std::string Option(const ContainerNetwork& network, const std::string& name) {
  const auto found = network.options.find("com.docker.network.bridge." + name);
  return found == network.options.end() ? "" : Lower(found->second);
}

// CVE-2024-29018.
bool LeaksLookups(const ContainerEngine& engine) {
  return engine.Before({23, 0, 11}) || (!engine.Before({24, 0, 0}) && engine.Before({25, 0, 5}));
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
  if (ReachesHost(network, engine)) {
    AddRelay(fence, kHost, v1::Relay::SOCKET, network.origin);
    warnings.push_back(
        {network.origin,
         "an internal network still reaches the host's services at its gateway address; set the "
         "option com.docker.network.bridge.gateway_mode_ipv4 (and _ipv6) to isolated"});
  }
  if (LeaksLookups(engine)) {
    routes.Open(v1::Exit::RESOLVER, network.origin,
                "whether the host's resolver is on loopback, for then this engine forwards "
                "lookups from an internal network (CVE-2024-29018)");
  }
  if (network.ipv6.value_or(false) && engine.Before({27, 0, 0})) {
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
  if (!network.unknown.empty() || !network.internal) return true;
  if (network.driver != "bridge") return false;
  const auto isolated = [&](const char* mode) {
    return Option(network, mode) == "isolated" && !engine.Before({28, 0, 0});
  };
  return (network.ipv4 && !isolated("gateway_mode_ipv4")) ||
         (network.ipv6.value_or(false) && !isolated("gateway_mode_ipv6"));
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
