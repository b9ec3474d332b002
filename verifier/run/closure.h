#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "rules/exit.h"
#include "verifier/run/run.h"

// "What the agent can set in motion", in spec/claims.md.
namespace evpack::verifier {

struct Reading : Signed<v1::FenceReading> {
  // It is firm, and shows the fence at a time when the agent ran.
  bool held = false;
};

// The agent, or something that it can make act.
struct Node {
  std::string name;
  // From the agent to here, and the records that show it.
  std::vector<std::string> path;
  std::vector<Moment> records;
  // It is surely reachable, rather than possibly.
  bool certain = false;
  // It is in the vouched closure.
  bool vouched = false;

  // The agent's container or a peer.
  bool in_sandbox = false;
  // One of those, or a builder.
  bool runs_code = false;
  // An exit leads to it, and its rules decide.
  bool enforces = false;
  // Something that is not part of the sandbox or of its enforcement, and so might keep things.
  bool is_system = false;
  // It is reached other than by a leg or a mount, so nothing is known of what it is asked to do;
  // and it is so in the vouched closure.
  bool relayed_to = false;
  bool relayed_to_vouched = false;
  // It is reached other than by a leg, a mount, a provider's tool or the policy's `relays_to`.
  bool called_unseen = false;
  // It acts on the host: a service behind a socket, or a host-side tool.
  bool on_host = false;

  // Its system has `tools`, and something that is not one of them goes by its name.
  bool borrowed = false;

  // Null if the policy does not name it.
  const System* system = nullptr;
  std::vector<Reading> readings;

  // Whether a reading is vouched.
  bool fenced() const;
  // Whether the policy says where it passes things on to, if anywhere.
  bool bounded() const { return system != nullptr && system->Bounded() && !borrowed; }
  // Its exits, in any reading, that may let something through. One for each name.
  std::vector<const v1::Exit*> OpenExits() const;
};

// What one exit, relay or tool lets through.
struct Leg {
  size_t from = 0;
  // Null for a relay or a tool, which is then named in `through`.
  const v1::Exit* exit = nullptr;
  std::string through;
  rules::Bounds bounds;
  // The part of `may` that the policy does not approve.
  rules::DestinationSet unapproved;
  // It is an unfiltered route of the sandbox, or the unfiltered resolver beside one.
  bool of_open_network = false;
  Moment record;
  bool firm = false;
  // It would be certain if its record were firm.
  bool sure = false;
  // It is in the vouched closure.
  bool vouched = false;
  // What the bounds were made from, serialized.
  std::string source;
};

struct Closure {
  // The agent comes first.
  std::vector<Node> nodes;
  std::vector<Leg> legs;
  // The agent runs no code: its readings say so, and nothing gainsays them.
  bool no_code = false;
  // The record that makes each system sandbox-owned.
  std::map<std::string, Moment> owned;
  // Places from which anything may be reachable, for all that is known.
  std::vector<Draft> holes;
  // The ways out, and the systems on the host that nothing bounds.
  std::vector<Draft> ways_to_host;
  std::vector<Draft> strays;
  std::vector<Statement> assumptions;
  // What is assumed to be no way to the host.
  std::vector<Statement> harmless;
  // The names of the exits that, in some reading, are open and not unfiltered.
  std::set<std::string> filtering;
  // Everything that some leg may let through, and that some vouched leg may.
  rules::DestinationSet may;
  rules::DestinationSet vouched_may;

  const Node& agent() const { return nodes.front(); }
  const Node* Find(const std::string& name) const;
  std::vector<const v1::Exit*> OpenExitsOfSandbox() const;
  // Requires that nothing is reachable but what the legs let through.
  void RequireKnown(Check& check) const;
  // Requires that there is none of `ways_to_host`, and assumes what that rests on.
  void RequireNoWayToHost(Check& check) const;
  // The cause that findings about what a leg lets through share.
  std::string CauseOf(const Leg& leg) const;
  // A finding about a leg, with the path to `example` and the records along it.
  Draft Explain(const Leg& leg, const std::string& example, Code code,
                std::vector<Argument> more = {}) const;
};

Closure Close(const Run& run);

// Whether it may let something through.
bool IsOpen(const v1::Exit& exit);

// The causes that several obligations share.
std::string NoFenceOf(const Node& node);
std::string NotInPolicy(const Node& node);

// The sets of a list from a pack, or nothing if one is malformed.
std::optional<rules::DestinationSet> TryOf(
    const google::protobuf::RepeatedPtrField<v1::Destinations>& products);

// The same, and the tunnels through which a request for any of them could pass unseen.
std::optional<rules::DestinationSet> WithTunnels(
    google::protobuf::RepeatedPtrField<v1::Destinations> products);

// Every tool that was planned, offered, called or seen to act.
std::vector<Signed<v1::Tool>> Tools(const Run& run);

}  // namespace evpack::verifier
