#include "importers/docker_network.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"

namespace evpack::importers {
namespace {

// Why a key that is set, and is not among these, puts the network in doubt; or nothing.
std::string OddNetworkKey(const config::Node& object, std::string_view known) {
  for (const config::Node& member : object.children) {
    if (IsAmong(member.key, known)) continue;
    if (member.children.empty() && (member.text.empty() || IsAmong(member.text, "false null")))
      continue;
    return "the network's setting " + config::Quote(member.key);
  }
  return "";
}

bool IsPodmansOwnBridge(std::string_view name) {
  if (name.starts_with("cni-")) name.remove_prefix(4);
  return name.starts_with("podman") && name.size() > 6 &&
         name.find_first_not_of("0123456789", 6) == name.npos;
}

ContainerNetwork NetworkFromPodman(const config::Node& object, const std::string& file) {
  const config::Node* internal = Member(&object, "internal");
  ContainerNetwork network{.origin = At(file, (internal ? internal : &object)->line),
                           .driver = Text(&object, "driver"),
                           .internal = Flag(&object, "internal", file),
                           .ipv6 = Flag(&object, "ipv6_enabled", file),
                           .resolver = Text(&object, "dns_enabled") != "false",
                           .options = TextsOf(&object, "options")};
  if (internal == nullptr) network.unknown = "`internal`, which the network's output lacks";
  network.odd = OddNetworkKey(object,
                              "containers created dns_enabled driver id internal ipam_options "
                              "ipv6_enabled labels name network_dns_servers network_interface "
                              "options subnets");
  network.AddressesFrom(Text(Member(&object, "ipam_options"), "driver"));
  if (const std::string bridge = Text(&object, "network_interface"); !IsPodmansOwnBridge(bridge)) {
    network.options["com.docker.network.bridge.name"] = bridge;
  }
  if (std::ranges::count(object.children, "containers", &config::Node::key) == 0) {
    network.strangers = "the containers on this network, which Podman lists only from version 5";
  }
  return network;
}

ContainerNetwork NetworkFromDocker(const config::Node& object, const std::string& file) {
  const config::Node* internal = Member(&object, "Internal");
  ContainerNetwork network{.origin = At(file, (internal ? internal : &object)->line),
                           .driver = Text(&object, "Driver"),
                           .internal = Flag(&object, "Internal", file),
                           .ipv4 = Text(&object, "EnableIPv4") != "false",
                           .ipv6 = Flag(&object, "EnableIPv6", file),
                           .options = TextsOf(&object, "Options")};
  if (internal == nullptr) network.unknown = "`Internal`, which the network's output lacks";
  if (network.driver == "overlay") network.strangers = "containers on other nodes of the network";
  network.odd = OddNetworkKey(object,
                              "Attachable ConfigFrom Containers Created Driver EnableIPv4 "
                              "EnableIPv6 IPAM Id Internal Labels Name Options Peers Scope "
                              "Services Status");
  if (!Text(Member(&object, "ConfigFrom"), "Network").empty()) {
    network.odd = "the settings that the network takes from another";
  }
  network.AddressesFrom(Text(Member(&object, "IPAM"), "Driver"));
  return network;
}

}  // namespace

const std::vector<config::Node>& Items(const config::Node* map, std::string_view key) {
  static const std::vector<config::Node> none;
  const config::Node* member = Member(map, key);
  return member == nullptr ? none : member->children;
}

std::map<std::string, std::string> TextsOf(const config::Node* map, std::string_view key) {
  std::map<std::string, std::string> texts;
  for (const config::Node& item : Items(map, key)) texts[item.key] = item.text;
  return texts;
}

bool Flag(const config::Node* map, std::string_view key, const std::string& file) {
  const config::Node* flag = Member(map, key);
  if (flag != nullptr && !IsAmong(Lower(flag->text), "true false")) {
    config::FailAt(file, flag->line, fmt::format("`{}` must be true or false", key));
  }
  return flag != nullptr && Lower(flag->text) == "true";
}

bool IsPodmanNetwork(const config::Node& object) {
  return Member(&object, "id") != nullptr && Member(&object, "driver") != nullptr;
}

ContainerNetwork InspectedNetwork(const config::Node& object, const std::string& file,
                                  bool on_podman) {
  if (IsPodmanNetwork(object)) return NetworkFromPodman(object, file);
  ContainerNetwork network = NetworkFromDocker(object, file);
  if (on_podman) {
    // Podman says that IPv4 is off, whatever the network has.
    network.ipv4 = true;
    network.odd =
        "the network's bridge and routes, which Podman leaves out of Docker's form; give the "
        "output of `podman network inspect`";
  }
  return network;
}

}  // namespace evpack::importers
