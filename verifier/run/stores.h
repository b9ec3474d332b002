#pragma once

#include <map>
#include <string>
#include <vector>

#include "verifier/run/closure.h"
#include "verifier/run/run.h"

// "Stores", in spec/claims.md.
namespace evpack::verifier {

// Who runs each system, where a plan says that a third party does.
std::map<std::string, std::string> ThirdParties(const Run& run);
// The record that makes each system sandbox-owned.
std::map<std::string, Moment> OwnedStores(const Run& run);

// The destinations at which a request cannot store anything.
const rules::DestinationSet& ReadOnly();
// Whether the policy assumes so.
bool KeepsNothing(const Node& node);
// What may be sent to a system that is not read-only, and whether anything may.
rules::DestinationSet WritesTo(const Node& node, const rules::DestinationSet& may);
bool IsWritable(const Closure& closure, const Node& node, bool only_vouched = false);

// By system.
std::map<std::string, std::vector<Signed<v1::Inventory>>> OpeningInventories(const Run& run);

// An artifact that was neither blocked nor removed, or a new item that no such artifact explains.
struct Creation {
  const std::string& system;
  const std::string& name;
  // Empty for an item.
  std::string kind;
  bool sure = false;
  bool firm = false;
  Moment at;
};
std::vector<Creation> Creations(const Run& run);

// Without the agent's mounts, nothing says where its files went or what should have been scanned.
void RequireMounts(const Closure& closure, Check& check);

// The readings of the fences that run the agent's code, and of stores that are said to die with the
// run.
std::vector<Signed<v1::FenceReading>> FencesThatShouldDie(const Run& run, const Closure& closure);

}  // namespace evpack::verifier
