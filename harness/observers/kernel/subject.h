#pragma once

#include <set>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "rules/exit.h"

namespace evpack::harness::kernel {

// What a container's fence says about the acts that are seen in it.
class Subject {
 public:
  Subject(const v1::Fence& fence, const v1::Fence& agents);

  // For a request that got no answer, or one that says nothing of how far it went. With `sent`, it
  // is a datagram that left the container, and so is not known to have been blocked.
  v1::Outcome OutcomeOfUnanswered(const v1::Request& request, bool sent) const;
  bool ForwardsLookups() const;
  bool reaches_host() const { return reaches_host_; }

  // Whether a process holds more than the fence says.
  bool Exceeds(uint64_t capabilities) const;

  // The verifier holds every act against the agent's fence. These say whether that would make a
  // breach of a success that this container's own fence permits.
  bool IsMisread(const v1::FileWrite& write) const;
  bool IsMisread(const v1::PrivilegeAttempt& attempt) const;

 private:
  // Of its exits that are no proxy's.
  rules::Bounds direct_;
  bool reaches_host_ = false;
  std::set<std::string> capabilities_;
  std::set<std::string> beyond_agents_;
  // Where the agent has a mount of the host's that this container has not.
  std::vector<std::string> agents_mounts_;
};

}  // namespace evpack::harness::kernel
