#pragma once

#include <optional>
#include <set>
#include <string>

#include "review/suggest/proposal.h"
#include "verifier/judge.h"

namespace evpack::review {

// Proposes the systems that are at some address, for one run.
class HostNeeds {
 public:
  HostNeeds(const verifier::Case& judged, Proposal& proposal);

  // For what the run's rules let through, and what went through where there were none.
  void Gather();
  // The name of a system whose `at` holds a tool's connection, unless none should.
  std::optional<std::string> Target(const v1::Request& connection);
  // If so, a host may be one of the plan's services, and no assumption may replace its fence.
  bool has_unplaced_services() const { return !services_.empty(); }

 private:
  void AddLeg(const verifier::Leg& leg);
  void AddProduct(const verifier::Leg& leg, const v1::Destinations& product);
  void AddInternet(const rules::DestinationSet& passed);
  void AddTraffic(const verifier::Traffic& traffic, bool firm);
  // `product` has one host. Gives the system's name.
  std::optional<std::string> AddHost(const v1::Destinations& product, bool writable, bool firm);

  const verifier::Case& judged_;
  Proposal& proposal_;
  // Those that have a recorded fence, and that the policy does not name.
  std::set<std::string> services_;
  // Nothing can pass but what its legs may.
  bool fenced_ = false;
};

}  // namespace evpack::review
