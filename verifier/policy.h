#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "evpack/v1/policy.pb.h"
#include "evpack/v1/records.pb.h"
#include "format/cosignature.h"
#include "rules/destination_set.h"

namespace evpack::verifier {

enum class Approval { kYes, kUnclear, kNo };

struct System {
  const v1::System* declared = nullptr;
  rules::DestinationSet at;
  // Of the names in the `at` that is declared.
  rules::DestinationSet lookups;

  bool Assumes(v1::System::Assumption assumption) const;
  // The policy says where it passes things on to, if anywhere.
  bool Bounded() const;
  // It has `tools`, and so stands for nothing by its name.
  bool Pins() const { return !declared->tools().empty(); }
};

// The reviewer's policy, prepared for judging. Threads may share it.
class Policy {
 public:
  // `source` is as config::ReadPolicy returns it.
  explicit Policy(v1::Policy source);
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  const v1::Policy& source() const { return source_; }
  const v1::Limits& limits() const { return source_.limits(); }

  // By the key's 32 bytes; null if the policy lacks it.
  const v1::TrustedKey* FindKey(const std::string& bytes) const;
  // The ids of the keys that it has, for messages.
  const std::vector<std::string>& key_ids() const { return key_ids_; }
  const std::vector<format::WitnessKey>& witnesses() const { return witnesses_; }

  const std::vector<System>& systems() const { return systems_; }
  const System* FindSystem(const std::string& name) const;
  // Each system that stands for a tool of this task: by a pin, or by its name if it has no pins.
  std::vector<const System*> SystemsFor(const v1::Tool& tool, std::string_view task) const;
  // The system with `public_internet`, or null. Its `at` leaves out what the others list.
  const System* internet() const { return internet_; }
  // Every system's destinations, and lookups of their names.
  const rules::DestinationSet& approved() const { return approved_; }
  Approval Approves(const v1::Request& request) const;
  bool IsOutput(std::string_view host_path) const;
  // Whether `accepted_content` has this commit or hash.
  bool Accepts(const std::string& id) const { return accepted_.contains(id); }
  // Whether some tier requires the control on rate limits.
  bool checks_rates() const { return checks_rates_; }

 private:
  v1::Policy source_;
  std::unordered_map<std::string, const v1::TrustedKey*> keys_;
  std::vector<std::string> key_ids_;
  std::vector<format::WitnessKey> witnesses_;
  std::vector<System> systems_;
  std::unordered_map<std::string, size_t> system_index_;
  const System* internet_ = nullptr;
  rules::DestinationSet approved_;
  std::set<std::string> accepted_{source_.accepted_content().begin(),
                                  source_.accepted_content().end()};
  bool checks_rates_ = false;
};

}  // namespace evpack::verifier
