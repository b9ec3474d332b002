#include "harness/runtimes/docker/own/seclusion.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

constexpr std::string_view kJoinsService = "service:";

void RefuseWhatCannotBeHeld(Project& project, const std::string& name) {
  const nlohmann::json& service = project.service(name);
  for (const char* count : {"/scale", "/deploy/replicas"}) {
    const nlohmann::json& number = DockerEngine::At(service, count);
    if (number.is_null() || number == 1) continue;
    project.Refuse(name,
                   "has replicas, and behind the proxy a service is one container; list each");
  }
  const std::string runtime = service.value("runtime", "");
  for (const char* guest : {"runsc", "gvisor", "kata"}) {
    if (runtime.find(guest) == runtime.npos) continue;
    project.Refuse(name,
                   "has a `runtime` with a network stack of its own, where the proxy cannot "
                   "listen; remove that");
  }
  if (service.contains("post_start")) {
    project.Refuse(name,
                   "has `post_start`, which would run before the record starts; move that into its "
                   "`command`");
  }
}

}  // namespace

Seclusion::Seclusion(Project& project, const Tell& tell) {
  for (const std::string& name : project.names()) {
    RefuseWhatCannotBeHeld(project, name);
    FindOwner(project, name);
    if (project.service(name).erase("ports") > 0) {
      tell(fmt::format("the `ports` of {} are not published, since the proxy is the only way",
                       Printable(name)));
    }
    if (OwnerOf(name) == name) AddSeats(project, name);
    // Two runs of one project would clash. Its peers still know it by that name.
    project.service(name).erase("container_name");
  }
  const bool has_peers = std::ranges::any_of(seats_, [this](const Seat& seat) {
    return std::ranges::count(seats_, seat.network, &Seat::network) > 1 || !seat.address.empty();
  });
  if (has_peers) hub_ = Hub::Make();
  uses_engine_ = has_peers && !hub_;
  if (uses_engine_) {
    MakeInternal(project);
    return;
  }
  GiveAddresses();
  LeaveEngine(project);
}

void Seclusion::FindOwner(Project& project, const std::string& service) {
  std::string owner = service;
  // Compose has refused a circle.
  for (size_t i = 0; i < project.names().size(); ++i) {
    const std::string mode = DockerEngine::TextAt(project.service(owner), "/network_mode");
    if (mode.starts_with(kJoinsService)) {
      owner = mode.substr(kJoinsService.size());
    } else if (mode == "host" || mode.starts_with("container:")) {
      project.Refuse(owner,
                     "has a `network_mode` that leads past the proxy; remove that, or take "
                     "`sandbox.proxy` out of plan.yaml");
    }
  }
  owners_[service] = owner;
}

void Seclusion::AddSeats(Project& project, const std::string& name) {
  Project::Json& service = project.service(name);
  // The engine's choice would be the container's id, for which no address could be listed.
  if (!service.contains("hostname") && !service.contains("uts")) {
    service["hostname"] = name.substr(0, 63);
  }
  hostnames_[name] = service.value("hostname", name);
  const std::string mode = DockerEngine::TextAt(service, "/network_mode");
  if (!mode.empty() && mode != "none") {
    service.erase("network_mode");
    service["networks"][mode] = nullptr;
  }
  for (const auto& [network, settings] : DockerEngine::At(service, "/networks").items()) {
    Seat seat{
        name, network, {name, hostnames_[name]}, DockerEngine::TextAt(settings, "/ipv4_address")};
    if (service.contains("container_name")) seat.names.push_back(service["container_name"]);
    for (const auto& alias : DockerEngine::At(settings, "/aliases")) seat.names.push_back(alias);
    seats_.push_back(std::move(seat));
  }
  for (const std::string link : DockerEngine::At(service, "/links")) {
    links_[name][link.substr(link.find(':') + 1)] = link.substr(0, link.find(':'));
  }
}

void Seclusion::GiveAddresses() {
  unsigned number = 0;
  std::map<std::string, std::string> given;
  for (Seat& seat : seats_) {
    if (!seat.address.empty()) continue;
    std::string& address = given[seat.service];
    while (address.empty() && hub_) {
      address = fmt::format("10.213.{}.{}", number / 250, 2 + number % 250);
      ++number;
      if (std::ranges::count(seats_, address, &Seat::address) > 0) address.clear();
    }
    seat.address = address;
  }
  if (!hub_) seats_.clear();
}

bool Seclusion::Sits(const std::string& service, const std::string& network) const {
  return std::ranges::any_of(
      seats_, [&](const Seat& seat) { return seat.service == service && seat.network == network; });
}

std::map<std::string, std::string> Seclusion::AddressesFor(const std::string& service) const {
  std::map<std::string, std::string> addresses;
  for (const Seat& seat : seats_) {
    if (!Sits(service, seat.network)) continue;
    for (const std::string& name : seat.names) addresses.emplace(name, seat.address);
  }
  if (const auto links = links_.find(service); links != links_.end()) {
    for (const auto& [name, peer] : links->second) {
      if (addresses.contains(peer)) addresses[name] = addresses[peer];
    }
  }
  addresses.emplace(service, "127.0.0.1");
  addresses.emplace(hostnames_.at(service), "127.0.0.1");
  return addresses;
}

std::vector<std::string> Seclusion::NearTo(const std::string& service) const {
  std::set<std::string> near;
  for (const auto& [name, address] : AddressesFor(OwnerOf(service))) near.insert({name, address});
  near.erase("");
  near.erase("127.0.0.1");
  return {near.begin(), near.end()};
}

// A peer may send from any of its addresses, so there is a route to each.
Plug Seclusion::PlugFor(const std::string& service) const {
  std::set<std::string> own;
  std::set<std::string> peers;
  for (const Seat& seat : seats_) {
    if (seat.service == service) {
      own.insert(seat.address);
    } else if (std::ranges::any_of(seats_, [&](const Seat& its) {
                 return its.service == seat.service && Sits(service, its.network);
               })) {
      peers.insert(seat.address);
    }
  }
  return {{own.begin(), own.end()}, {peers.begin(), peers.end()}};
}

void Seclusion::Connect(const std::string& service, const NetworkHost& container) {
  const Plug plug = PlugFor(service);
  if (hub_ && !plug.addresses.empty()) hub_->PlugIn(container, plug);
}

void Seclusion::LeaveEngine(Project& project) {
  project.model().erase("networks");
  for (const std::string& name : project.names()) {
    if (OwnerOf(name) != name) continue;
    Project::Json& service = project.service(name);
    for (const char* key : {"networks", "links", "external_links", "expose", "mac_address", "dns",
                            "dns_opt", "dns_search"}) {
      service.erase(key);
    }
    service["network_mode"] = "none";
    for (const auto& [host, address] : AddressesFor(name)) {
      // An older Compose prints them as a map.
      Project::Json& hosts = service["extra_hosts"];
      if (hosts.is_object()) {
        hosts[host] = address;
      } else {
        hosts.push_back(fmt::format("{}:{}", host, address));
      }
    }
  }
}

void Seclusion::MakeInternal(Project& project) {
  Project::Json networks;
  for (const Seat& seat : seats_) {
    Project::Json& network = networks[seat.network] = {{"internal", true}};
    const Project::Json& ranges =
        DockerEngine::At(project.model()["networks"][seat.network], "/ipam");
    if (!ranges.empty()) network["ipam"] = ranges;
    Project::Json& settings = project.service(seat.service)["networks"][seat.network];
    settings = {{"aliases", std::set(seat.names.begin(), seat.names.end())}};
    if (!seat.address.empty()) settings["ipv4_address"] = seat.address;
  }
  project.model()["networks"] = networks;
}

}  // namespace evpack::harness
