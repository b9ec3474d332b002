#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "harness/runtimes/docker/container_process.h"

namespace evpack::harness::kernel {

// The addresses and names by which a run's containers know each other. Any thread may call it.
class Neighbours {
 public:
  // Adds what the engine says of them now. Throws Error.
  void Read(const DockerEngine& engine, const std::vector<std::string>& containers);

  bool HasAddress(const std::string& address);
  // As asked for in a lookup, which may be a reverse one.
  bool HasName(const std::string& name);
  // Whether the host has that address on one of their networks.
  bool IsGateway(const std::string& address);

 private:
  void ReadAddresses();

  std::mutex mutex_;
  std::map<std::string, ContainerProcess> processes_;
  std::set<std::string> addresses_;
  int64_t addresses_read_ns_ = 0;
  std::set<std::string> names_;
  std::set<std::string> gateways_;
};

// 4 or 16 bytes, as text. An IPv4 address that is mapped into IPv6 is given as itself.
std::string AddressText(int family, const void* bytes);

}  // namespace evpack::harness::kernel
