#include "review/suggest/block.h"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "base/text.h"

namespace evpack::review {
namespace {

using BlockLines = std::vector<std::string>;

// What a reviewer asserts of a kind of system with each key.
struct Assertions {
  const char* approved;
  const char* no_relay;
  const char* relays_to;
  const char* keeps_nothing;
};

Assertions AssertionsOf(ProposedSystem::Kind kind) {
  using Kind = ProposedSystem::Kind;
  switch (kind) {
    case Kind::kInternet:
      return {"the agent may reach any public host, in every task that this policy judges",
              "nothing on the internet leads back to a private system", "",
              "nothing sent to the internet outlives the run; this is seldom true"};
    case Kind::kDockerHost:
      return {"", "no service that listens on the Docker host passes anything on, or controls it",
              "", "no service that listens on the Docker host keeps what it is sent"};
    case Kind::kRelay:
      return {"", "", "this relay passes things on only to the upstream that it was set up for",
              "nothing that the agent sends to this relay outlives the run"};
    case Kind::kUpstream:
      return {"", "what that relay fetches from passes nothing on", "",
              "what that relay fetches from keeps nothing of the agent's"};
    case Kind::kHostTools:
      return {"",
              "the code of these tools runs nothing of the agent's on the host, and calls no one",
              "it was seen to act on the host: it is meant to, and only through these",
              "what these tools are given is gone with the run, but for the harness's log"};
    case Kind::kProviderTools:
      return {"", "the provider lets these tools reach only what the pack says that they reach",
              "this tool acts only through these",
              "the provider keeps nothing that they are given"};
    case Kind::kHostProcesses:
      return {"", "the programs and local sockets that tools use on the host lead nowhere else", "",
              "they leave nothing of the agent's on the host"};
    case Kind::kHost:
    case Kind::kOther:
      break;
  }
  return {"the agent, or a tool of its, may reach this", "it passes nothing on to another system",
          "it passes things on only to these",
          "it may get more than reads, and nothing that it gets outlives the run"};
}

std::string ForReview(const std::string& line, std::string_view assertion) {
  return fmt::format("{}  # REVIEW: {}", line, assertion);
}

std::string PinLine(const ProposedSystem::Pin& pin, bool on_host) {
  const auto& [name, digest, task] = pin;
  std::string line = fmt::format("      - {{name: {}{}{}}}", YamlString(name),
                                 digest.empty() ? "" : ", digest: " + YamlString(digest),
                                 task.empty() ? "" : ", task: " + YamlString(task));
  if (task.empty()) return ForReview(line, "the run names no task, so this holds in every task");
  if (digest.empty() && on_host) return ForReview(line, "it has no digest, so this is any code");
  return line;
}

void AddSystemLines(const std::string& name, const ProposedSystem& system, BlockLines& lines) {
  const Assertions says = AssertionsOf(system.kind);
  lines.push_back("  - name: " + YamlString(name) + (system.firm ? "" : "  # unconfirmed"));
  if (system.kind == ProposedSystem::Kind::kInternet)
    lines.push_back(ForReview("    public_internet: true", says.approved));
  if (!system.at.empty()) lines.push_back(ForReview("    at:", AssertionsOf({}).approved));
  for (const auto& [key, product] : system.at) lines.push_back("      - " + YamlEntry(product));
  if (!system.tools.empty()) lines.emplace_back("    tools:");
  for (const ProposedSystem::Pin& pin : system.tools)
    lines.push_back(PinLine(pin, system.kind == ProposedSystem::Kind::kHostTools));
  if (!system.relays_to.empty()) lines.push_back(ForReview("    relays_to:", says.relays_to));
  for (const std::string& other : system.relays_to) lines.push_back("      - " + YamlString(other));
  const bool no_relay = system.bounded && system.relays_to.empty();
  if (no_relay || system.keeps_nothing) lines.emplace_back("    assume:");
  if (no_relay) lines.push_back(ForReview("      - no_relay", says.no_relay));
  if (system.keeps_nothing) lines.push_back(ForReview("      - keeps_nothing", says.keeps_nothing));
}

// Each list that has items, with its key.
std::vector<std::pair<std::string, BlockLines>> ListsOf(const Proposal& proposal) {
  constexpr std::array<std::pair<const char*, const char*>, Proposal::kLists> kLists = {{
      {"outputs", "what the agent made may stay here, and nothing on the host runs it"},
      {"accepted_credentials", "the agent may read this secret, though it outlives the run"},
      {"accepted_devices", "this device is no way out of the sandbox"},
      {"accepted_capabilities", "this capability is no way out of the sandbox"},
  }};
  std::vector<std::pair<std::string, BlockLines>> lists = {{"systems", {}}};
  for (const auto& [name, system] : proposal.Systems())
    AddSystemLines(name, system, lists.back().second);
  for (size_t list = 0; list < kLists.size(); ++list) {
    BlockLines& lines = lists.emplace_back(kLists.at(list).first, BlockLines()).second;
    for (const std::string& item : proposal.items(static_cast<Proposal::List>(list)))
      lines.push_back(ForReview("  - " + YamlString(item), kLists.at(list).second));
  }
  std::erase_if(lists, [](const auto& list) { return list.second.empty(); });
  return lists;
}

std::string ListsText(const Proposal& proposal, const config::Place& policy) {
  std::string plain;
  std::string added;
  for (const auto& [key, lines] : ListsOf(proposal)) {
    const bool taken = policy.Find(key) != nullptr;
    const std::string indent = taken ? "  " : "";
    (taken ? added : plain) += indent + key + ":\n" + indent + Join(lines, "\n" + indent) + "\n";
  }
  if (added.empty()) return plain;
  std::string also = "also";
  for (int number = 2; policy.Find(also) != nullptr; ++number)
    also = fmt::format("also_{}", number);
  return plain + also + ":  # adds to the lists above\n" + added;
}

std::string NotesText(const std::set<std::string>& notes, const char* heading) {
  std::string text = notes.empty() ? "" : heading;
  size_t shown = 0;
  for (const std::string& note : notes)
    text += "# - " + (shown++ == Proposal::kMostNotes ? "and more" : note) + "\n";
  return text;
}

// Only these comments start with two spaces, so a script can pick them out.
std::string PlanText(const std::vector<std::string>& learnt) {
  if (learnt.empty()) return "";
  return "# The proxy learnt these. In plan.yaml, write `tier: proxied`, take out `learn`, and put "
         "them\n"
         "# under `sandbox` without the `#`, or add the entries to the `allow` that is there.\n"
         "#  proxy:\n#    allow:\n#      - " +
         Join(learnt, "\n#      - ") + "\n";
}

}  // namespace

std::string Block(const Proposal& proposal, const config::Place& policy) {
  const std::string lists = ListsText(proposal, policy);
  std::string block =
      lists.empty() ? "\n# `evpack check --suggest` has nothing to add to the policy.\n"
                    : "\n# From `evpack check --suggest`. Each marked line is your word, which "
                      "verdicts will rest on:\n# check it, and remove what is not true.\n" +
                          lists;
  if (proposal.full()) {
    block +=
        "# The packs need more than one block can hold. Put patterns in place of what is alike, "
        "and ask again.\n";
  }
  return block + PlanText(proposal.Learnt()) +
         NotesText(proposal.notes(Proposal::kEdit),
                   "# The policy has these already, so edit them where they are:\n") +
         NotesText(proposal.notes(Proposal::kLeftOut), "# Left out:\n");
}

}  // namespace evpack::review
