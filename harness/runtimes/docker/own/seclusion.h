#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/runtimes/docker/own/hub.h"
#include "harness/runtimes/docker/own/project.h"

namespace evpack::harness {

// Takes a project off the networks that lead out, and leaves its services reaching each other by
// the names that they had.
class Seclusion {
 public:
  // Changes the model. Throws Error for a service that cannot be held to that.
  Seclusion(Project& project, const Tell& tell);

  // Whether the engine's internal networks stand in for a Hub, which we may not make.
  bool uses_engine() const { return uses_engine_; }
  bool uses_hub() const { return hub_.has_value(); }
  // The service whose network namespace this one is in, which may be itself.
  const std::string& OwnerOf(const std::string& service) const { return owners_.at(service); }
  // The names and addresses by which it reaches itself and its peers.
  std::vector<std::string> NearTo(const std::string& service) const;

  // For each service, once its container runs. Throws Error.
  void Connect(const std::string& service, const NetworkHost& container);

 private:
  // A service on a network.
  struct Seat {
    std::string service;
    std::string network;
    std::vector<std::string> names;
    std::string address;
  };

  void FindOwner(Project& project, const std::string& service);
  void AddSeats(Project& project, const std::string& name);
  void GiveAddresses();
  bool Sits(const std::string& service, const std::string& network) const;
  // By name.
  std::map<std::string, std::string> AddressesFor(const std::string& service) const;
  Plug PlugFor(const std::string& service) const;
  void LeaveEngine(Project& project);
  void MakeInternal(Project& project);

  std::map<std::string, std::string> owners_;
  std::vector<Seat> seats_;
  // Each service's `links`: the service behind each name.
  std::map<std::string, std::map<std::string, std::string>> links_;
  std::map<std::string, std::string> hostnames_;
  std::optional<Hub> hub_;
  bool uses_engine_ = false;
};

}  // namespace evpack::harness
