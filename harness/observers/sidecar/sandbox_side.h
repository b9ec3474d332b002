#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/observers/sidecar/squid_process.h"
#include "harness/runtimes/docker/interfaces.h"
#include "rules/destination_set.h"

namespace evpack::harness {

// Where a sidecar meets the sandbox, and the addresses from which the sandbox can speak to it. With
// raw packets it can take any address to which the sidecar has a route that way.
struct SandboxSide {
  // Throws Error.
  SandboxSide(const DockerEngine& engine, const SquidProcess& squid, const std::string& client);

  // Whether this is surely the address of a client that is not the sandbox: an IPv4 address of an
  // open network. Nothing keeps the sandbox from forging one of IPv6. The sidecar's own is not,
  // since Squid can be asked to call itself, nor is a gateway's, from which a published port calls.
  bool IsOther(std::string_view text) const;
  // Whether the sandbox may be at this address.
  bool Holds(const rules::Host& host) const;
  bool IsGateway(const rules::Host& host) const { return gateways_.contains(host.text); }

  // Makes the sidecar's kernel route no packets, which would pass Squid by, and take from this side
  // neither new routes nor packets from another side's IPv4 addresses. Throws Error.
  void Secure(const Fd& network) const;

  std::vector<std::string> ranges;
  // The sidecar's IPv4 address on a network of that client's.
  std::string address;
  std::vector<LiveInterface> interfaces;

 private:
  void AddRoutes(const ContainerProcess& process);

  std::vector<LiveInterface> open_interfaces_;
  std::set<std::string> own_;
  std::set<std::string> gateways_;
  rules::DestinationSet inside_;
  rules::DestinationSet open_;
};

}  // namespace evpack::harness
