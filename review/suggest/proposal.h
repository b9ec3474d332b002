#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "verifier/policy.h"

namespace evpack::review {

// Whether a policy can hold this text of a pack, and a reviewer can read it there.
bool IsWritableText(std::string_view text);
// The same, where a `*` would be a wildcard.
bool IsLiteral(std::string_view text);
// As a YAML string. The text is writable.
std::string YamlString(std::string_view text);
// As a YAML mapping on one line. Its texts are writable.
std::string YamlEntry(const v1::Destinations& product);

struct ProposedSystem {
  enum class Kind {
    kHost,
    kInternet,
    kDockerHost,
    kRelay,
    kUpstream,
    kHostTools,
    kProviderTools,
    kHostProcesses,
    kOther,
  };
  // A tool's name, its digest and its task.
  using Pin = std::tuple<std::string, std::string, std::string>;

  Kind kind = Kind::kOther;
  // In the order in which they are shown.
  std::map<std::string, v1::Destinations> at;
  std::set<Pin> tools;
  std::set<std::string> relays_to;
  // Where it relays to nothing, that is `no_relay`.
  bool bounded = false;
  bool keeps_nothing = false;
  // Some firm record calls for it.
  bool firm = false;
};

// What is to be added to a policy. It only grows, up to a size that a policy can hold.
class Proposal {
 public:
  enum List { kOutputs, kCredentials, kDevices, kCapabilities, kLists };
  enum Note { kEdit, kLeftOut, kNotes };
  static constexpr size_t kMostNotes = 20;

  // `policy` must outlive it.
  explicit Proposal(const verifier::Policy& policy) : given(policy) {}

  // Each of these three is null if there is no room. The name is not one of the policy's.
  ProposedSystem* Named(const std::string& name, ProposedSystem::Kind kind);
  // Adds an entry with one host to the system of that name.
  ProposedSystem* Approve(const std::string& name, const v1::Destinations& product);
  // Pins a tool, and gives the systems that it relays to.
  std::set<std::string>* Pin(const std::string& task, const v1::Tool& tool);
  void Accept(List list, const std::string& item);
  // An entry for the plan's `allow`.
  void Learn(const v1::Destinations& product);
  void Say(Note note, std::string_view text);
  // What was left out may be approved by now, so each pass over the packs says it anew.
  void ForgetNotes();

  // `wanted`, with a number if the policy has that name.
  std::string FreeName(const std::string& wanted) const;
  std::map<std::string, ProposedSystem> Systems() const;
  void AddTo(v1::Policy& policy) const;
  const std::set<std::string>& items(List list) const { return lists_[list]; }
  // In YAML.
  std::vector<std::string> Learnt() const;
  // The first few in order, and one more if there were more.
  const std::set<std::string>& notes(Note note) const { return notes_[note]; }
  bool full() const { return full_; }

  const verifier::Policy& given;

 private:
  struct Tool {
    std::set<std::string> digests;
    std::set<std::string> relays_to;
  };

  bool Fits(size_t bytes);

  std::map<std::string, ProposedSystem> systems_;
  // By task, whether it is the provider's, and name.
  std::map<std::tuple<std::string, bool, std::string>, Tool> tools_;
  std::array<std::set<std::string>, kLists> lists_;
  std::map<std::string, v1::Destinations> learnt_;
  std::array<std::set<std::string>, kNotes> notes_;
  size_t bytes_ = 0;
  bool full_ = false;
};

}  // namespace evpack::review
