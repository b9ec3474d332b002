#include "harness/observers/kernel/neighbours.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/inspected.h"

namespace evpack::harness::kernel {
namespace {

using Engine = DockerEngine;

// A container may get an address before the engine says so, or from us.
constexpr int64_t kAddressesStayFresh = 200 * kMillisecond;

std::string FromHexDigits(std::string_view digits) {
  std::array<uint8_t, 16> bytes{};
  if (digits.size() < 2 * bytes.size()) return "";
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::from_chars(digits.data() + 2 * i, digits.data() + 2 * i + 2, bytes[i], 16);
  }
  return AddressText(AF_INET6, bytes.data());
}

// The address that a reverse lookup asks about, or nothing.
std::string ReversedAddress(std::string_view name) {
  const bool six = name.ends_with(".ip6.arpa");
  if (!six && !name.ends_with(".in-addr.arpa")) return "";
  const std::vector<std::string_view> labels = Split(name, '.');
  if (labels.size() != (six ? 34 : 6)) return "";
  const std::string joined = Join({labels.rbegin() + 2, labels.rend()}, six ? "" : ".");
  return six && joined.size() == 32 ? FromHexDigits(joined) : joined;
}

}  // namespace

std::string AddressText(int family, const void* bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, bytes, text.data(), text.size());
  const std::string_view written = text.data();
  const bool mapped = written.starts_with("::ffff:") && written.find('.') != written.npos;
  return std::string(written.substr(mapped ? 7 : 0));
}

void Neighbours::Read(const DockerEngine& engine, const std::vector<std::string>& containers) {
  std::set<std::string> networks;
  for (const std::string& given : containers) {
    const auto found = engine.FindContainer(given);
    // The addresses of one on the host's network are the host's.
    if (!found || Engine::At(*found, "/HostConfig/NetworkMode") == "host") continue;
    const std::string id = Engine::TextAt(*found, "/Id");
    std::vector<std::string> own{ContainerName(*found), id.substr(0, 12),
                                 Engine::TextAt(*found, "/Config/Hostname")};
    std::vector<std::string> endings{"", ".dns.podman"};
    for (const auto& [network, link] : Engine::At(*found, "/NetworkSettings/Networks").items()) {
      if (network != "none") networks.insert(network);
      endings.push_back("." + network);
      for (const auto& alias : Engine::At(link, "/Aliases")) {
        if (alias.is_string()) own.push_back(alias);
      }
    }
    std::optional<ContainerProcess> process = ContainerProcess::Of(*found);
    const std::lock_guard lock(mutex_);
    for (const std::string& start : own) {
      for (const std::string& ending : endings) names_.insert(Lower(start + ending));
    }
    if (process) processes_.insert_or_assign(id, *std::move(process));
  }
  for (const std::string& name : networks) {
    const auto network = engine.Inspect("/networks/" + Engine::Escape(name));
    if (!network) continue;
    const std::lock_guard lock(mutex_);
    for (const auto& range : Engine::At(*network, "/IPAM/Config")) {
      gateways_.insert(Engine::TextAt(range, "/Gateway"));
    }
  }
  const std::lock_guard lock(mutex_);
  ReadAddresses();
}

void Neighbours::ReadAddresses() {
  addresses_read_ns_ = MonoNow();
  for (const auto& [id, process] : processes_) {
    // The line with an address is followed by one with each of its uses.
    const std::string routes = process.Read("net/fib_trie");
    std::string_view address;
    for (const std::string_view line : Split(routes, '\n')) {
      if (line.find("|-- ") != line.npos) address = line.substr(line.rfind(' ') + 1);
      if (line.ends_with("/32 host LOCAL")) addresses_.emplace(address);
    }
    const std::string interfaces = process.Read("net/if_inet6");
    for (const std::string_view line : Split(interfaces, '\n')) {
      if (!line.empty()) addresses_.insert(FromHexDigits(line));
    }
  }
}

bool Neighbours::HasAddress(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (!addresses_.contains(address) && MonoNow() > addresses_read_ns_ + kAddressesStayFresh) {
    ReadAddresses();
  }
  return addresses_.contains(address);
}

bool Neighbours::HasName(const std::string& name) {
  const std::string lower = Lower(name);
  if (const std::string address = ReversedAddress(lower); !address.empty()) {
    return HasAddress(address);
  }
  const std::lock_guard lock(mutex_);
  return names_.contains(lower);
}

bool Neighbours::IsGateway(const std::string& address) {
  const std::lock_guard lock(mutex_);
  return gateways_.contains(address);
}

}  // namespace evpack::harness::kernel
