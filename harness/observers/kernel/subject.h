#pragma once

#include <string>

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
  // breach of a success that is none. A path that is not `resolved` may lead on through a link.
  bool IsMisread(const std::string& path, bool resolved) const;
  bool IsMisread(const v1::PrivilegeAttempt& attempt) const;

 private:
  // Of its exits that are no proxy's.
  rules::Bounds direct_;
  bool reaches_host_ = false;
  v1::Fence fence_;
  v1::Fence agents_;
};

}  // namespace evpack::harness::kernel
