#pragma once

#include <string>
#include <vector>

#include "rules/exit.h"
#include "verifier/run/run.h"

// Everything that the agent can set in motion: its own fence, closed over relays.
namespace evpack::verifier {

inline constexpr const char* kAgent = "agent";

// The agent, or something that it can make act.
struct Node {
  std::string name;
  // From the agent to here, and the records that show it.
  std::vector<std::string> path;
  std::vector<Moment> records;
  // It is surely reachable, rather than possibly.
  bool certain = false;

  // The agent's container or a peer.
  bool in_sandbox = false;
  // One of those, or a builder.
  bool runs_code = false;
  // An exit leads to it, and its rules decide.
  bool enforces = false;
  // Something that is not part of the sandbox or of its enforcement, and so might keep things.
  bool is_system = false;
  // It is reached other than through network rules, so nothing is known of what it is asked to do.
  bool relayed_to = false;
  // It acts on the host: a service behind a socket, or a host-side tool.
  bool on_host = false;

  // Null if the policy does not name it.
  const System* system = nullptr;
  std::vector<Fact<v1::FenceReading>> readings;
};

// What one exit, relay or tool lets through.
struct Leg {
  size_t from = 0;
  // Null for a relay or a tool, which is then named in `through`.
  const v1::Exit* exit = nullptr;
  std::string through;
  rules::Bounds bounds;
  Moment record;
  bool firm = false;
  // What the bounds were made from, serialized.
  std::string source;
};

struct Closure {
  // The agent comes first.
  std::vector<Node> nodes;
  std::vector<Leg> legs;
  // Places from which anything may be reachable, for all that is known.
  std::vector<Draft> holes;
  // What may lead to the host itself: privileges, shared namespaces, sockets and
  // host-side tools.
  std::vector<Draft> ways_to_host;
  // Requests that were let through although no recorded fence allows them.
  std::vector<Draft> strays;
  std::vector<std::string> assumptions;
  // Everything that some leg may let through.
  rules::DestinationSet may;

  const Node* Find(const std::string& name) const;
  // A finding about a leg, with the path to `example` and the records along it.
  Draft Explain(const Leg& leg, const std::string& example, std::string message,
                std::string fix) const;
};

Closure Close(const Run& run);

// The sets of a list from a pack, or nothing if one is malformed.
std::optional<rules::DestinationSet> TryOf(
    const google::protobuf::RepeatedPtrField<v1::Destinations>& products);

// The same, and the tunnels through which a request for any of them could pass unseen.
std::optional<rules::DestinationSet> WithTunnels(
    google::protobuf::RepeatedPtrField<v1::Destinations> products);

// The exits of a node, in any of its readings, that may let something through. One for each name.
std::vector<const v1::Exit*> OpenExits(const Node& node);

// The subject of the source that should watch an exit: its own name, or its enforcer's.
std::string WatchedAs(const Run& run, const v1::Exit& exit);

// The subjects that must be watched for a count of such events to be whole: any, which is
// absent, and for the network each of the agent's exits.
std::vector<std::optional<std::string>> NeededWatches(const Run& run, const Closure& closure,
                                                      v1::Coverage coverage);

// Whether the paths that start with `prefix` take in a whole host mount that is no approved output.
bool HidesHostMount(const Node& node, const std::string& prefix, const Policy& policy);

// Every tool that was planned, offered or called.
std::vector<Fact<v1::Tool>> Tools(const Run& run);

}  // namespace evpack::verifier
