#include "review/suggest/needs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "review/suggest/hosts.h"
#include "rules/paths.h"
#include "rules/persistence.h"
#include "rules/privileges.h"
#include "verifier/run/credentials.h"
#include "verifier/run/stores.h"
#include "verifier/run/tools.h"

namespace evpack::review {
namespace {

using namespace verifier;
using SystemKind = ProposedSystem::Kind;

// Any other may be a disk, or the host's memory.
constexpr auto kUsualDevices =
    std::to_array<std::string_view>({"gpu", "/dev/nvidia*", "/dev/dri", "/dev/dri/*", "/dev/kfd",
                                     "/dev/kvm", "/dev/fuse", "/dev/net/tun"});

bool CanBePinned(const std::string& digest) {
  constexpr size_t kHexDigits = 64;
  constexpr std::string_view kPrefix = "sha256:";
  return digest.starts_with(kPrefix) && digest.size() == kPrefix.size() + kHexDigits &&
         rules::IsContentId(digest.substr(kPrefix.size()));
}

class RunNeeds {
 public:
  RunNeeds(const Case& judged, Proposal& proposal)
      : run_(judged.run), closure_(judged.closure), proposal_(proposal), hosts_(judged, proposal) {}

  void Gather() {
    hosts_.Gather();
    // With no fence, as in Inspect's `local` sandbox, even the shell is a tool on the host.
    if (!closure_.agent().fenced()) return;
    AddTools();
    AddSystems();
    AddPrivileges();
    if (run_.sealed()) AddCredentials();
  }

 private:
  void LeaveOut(std::string_view what, std::string_view name, std::string_view why) {
    proposal_.Say(Proposal::kLeftOut, fmt::format("{} {}, {}", what, name.substr(0, 200), why));
  }

  // Null if it cannot be pinned.
  std::set<std::string>* Pin(v1::Tool tool) {
    const std::string& task = TaskOf(run_);
    if (!run_.plan.vouched || tool.site() == v1::Tool::SANDBOX) return nullptr;
    if (!IsLiteral(tool.name()) || (!task.empty() && !IsLiteral(task))) {
      LeaveOut("the tool", tool.name(), "as a pin cannot spell its name or its task's; rename it");
      return nullptr;
    }
    if (!CanBePinned(tool.digest())) tool.clear_digest();
    return proposal_.Pin(task, tool);
  }

  void AddTools() {
    for (const Signed<v1::Tool>& tool : Tools(run_)) {
      if (tool->site() == v1::Tool::SANDBOX) continue;
      if (proposal_.given.SystemsFor(*tool, TaskOf(run_)).empty()) NoteChangedCode(*tool);
      if (!SystemsFor(run_, *tool).empty()) continue;
      unpinned_.insert(tool->name());
      if (tool.firm) Pin(*tool);
    }
    for (const Signed<v1::ToolEffect>& effect : UncoveredEffects(run_, closure_)) {
      if (effect.firm) AddEffect(*effect);
    }
  }

  void NoteChangedCode(const v1::Tool& tool) {
    for (const System& system : proposal_.given.systems()) {
      for (const v1::ToolPin& pin : system.declared->tools()) {
        if (pin.name() != tool.name() || pin.task() != TaskOf(run_)) continue;
        proposal_.Say(Proposal::kEdit,
                      fmt::format("REVIEW: the code of the tool {} is not what the system {} pins",
                                  YamlString(pin.name()), YamlString(system.declared->name())));
      }
    }
  }

  // The system to which a tool must be said to relay.
  std::optional<std::string> Onward(const v1::ToolEffect& effect) {
    if (effect.kind() == v1::ToolEffect::CONNECTION && !effect.host().empty())
      return hosts_.Target(TargetOf(effect));
    const bool named = proposal_.given.FindSystem(kHostProcesses) != nullptr ||
                       Assume(kHostProcesses, SystemKind::kHostProcesses, true, true) != nullptr;
    return named ? std::optional<std::string>(kHostProcesses) : std::nullopt;
  }

  void AddEffect(const v1::ToolEffect& effect) {
    if (proposal_.given.SystemsFor(effect.tool(), TaskOf(run_)).empty()) {
      std::set<std::string>* relays_to = Pin(effect.tool());
      if (const auto onward = relays_to != nullptr ? Onward(effect) : std::nullopt)
        relays_to->insert(*onward);
      return;
    }
    // What a reviewer has assumed is theirs to take back.
    const std::optional<std::string> onward = Onward(effect);
    if (!onward) return;
    for (const System* system : Contradicted(run_, closure_, effect)) {
      proposal_.Say(Proposal::kEdit,
                    fmt::format("REVIEW: a tool of the system {} was seen to reach {}; if it may, "
                                "add that to the system's `relays_to`",
                                YamlString(system->declared->name()), YamlString(*onward)));
    }
  }

  ProposedSystem* Assume(const std::string& name, SystemKind kind, bool bounded,
                         bool keeps_nothing) {
    ProposedSystem* system = proposal_.Named(name, kind);
    if (system == nullptr) return nullptr;
    system->firm = true;
    system->bounded = system->bounded || bounded;
    system->keeps_nothing = system->keeps_nothing || keeps_nothing;
    return system;
  }

  void AddSystems() {
    // What an unapproved leg may pass is no reason to assume anything.
    std::vector<rules::DestinationSet> parts;
    std::set<std::string_view> unconfined;
    for (const Leg& leg : closure_.legs) {
      if (leg.unapproved.Empty()) {
        parts.push_back(leg.bounds.may);
      } else {
        unconfined.insert(leg.through);
      }
    }
    const auto may = rules::DestinationSet::Union(std::move(parts));
    const auto logged = OpeningInventories(run_);
    for (const Node& node : closure_.nodes) {
      if (!node.is_system || !node.vouched || node.in_sandbox || node.enforces || node.borrowed ||
          unpinned_.contains(node.name) ||
          (node.system == nullptr && unconfined.contains(node.name)))
        continue;
      if (!node.relayed_to && node.system != nullptr && !may.Intersects(node.system->at)) continue;
      const bool writable = node.relayed_to || !WritesTo(node, may).Empty();
      // A recorded fence or an inventory says more than an assumption could.
      const bool needs_bound = !node.bounded() && (node.on_host || !node.fenced());
      const bool needs_to_keep_nothing = writable && !KeepsNothing(node) && !node.fenced() &&
                                         !closure_.owned.contains(node.name) &&
                                         !logged.contains(node.name);
      if (needs_bound || needs_to_keep_nothing) AddSystem(node, needs_bound, needs_to_keep_nothing);
    }
  }

  void AddSystem(const Node& node, bool bounded, bool keeps_nothing) {
    const std::string& name = node.name;
    if (proposal_.given.FindSystem(name) != nullptr) {
      for (const auto& [needed, word] :
           {std::pair{bounded, "no_relay"}, {keeps_nothing, "keeps_nothing"}}) {
        if (!needed) continue;
        proposal_.Say(
            Proposal::kEdit,
            fmt::format("REVIEW: if it is true, add `{}` to the `assume` of the system {}", word,
                        YamlString(name)));
      }
    } else if (node.system != nullptr) {
      if (!hosts_.has_unplaced_services()) Assume(name, SystemKind::kHost, bounded, keeps_nothing);
    } else if (!IsWritableText(name)) {
      LeaveOut("the system", name, "as a policy cannot spell its name");
    } else if (name.starts_with('/')) {
      LeaveOut("the socket", name, "as what listens there acts on the host; do not mount it");
    } else if (node.runs_code) {
      LeaveOut("the builder", name, "as it runs the agent's code; record its fence");
    } else if (name == "docker-host") {
      Assume(name, SystemKind::kDockerHost, bounded, keeps_nothing);
    } else if (!IsMirror(name)) {
      Assume(name, SystemKind::kOther, bounded, keeps_nothing);
    } else if (const std::string upstream = proposal_.FreeName("upstream of " + name);
               Assume(upstream, SystemKind::kUpstream, true, true) != nullptr) {
      // It has a route out, so `no_relay` would not be true of it.
      ProposedSystem* relay = Assume(name, SystemKind::kRelay, true, keeps_nothing);
      if (relay != nullptr) relay->relays_to.insert(upstream);
    }
  }

  bool IsMirror(const std::string& name) const {
    return std::ranges::any_of(run_.Vouched<v1::FenceReading>(), [&](const auto& reading) {
      return std::ranges::any_of(reading->fence().network().relays(), [&](const v1::Relay& relay) {
        return relay.name() == name && relay.kind() == v1::Relay::MIRROR;
      });
    });
  }

  void AddPrivileges() {
    for (const Node& node : closure_.nodes) {
      for (const Reading& reading : node.readings) {
        const v1::Privileges& privileges = reading->fence().privileges();
        if (node.runs_code && reading.firm && !privileges.privileged()) Accept(privileges);
      }
    }
  }

  void Accept(const v1::Privileges& privileges) {
    const v1::Policy& policy = proposal_.given.source();
    for (const std::string& name : privileges.capabilities()) {
      if (rules::KindOfCapability(name) == rules::CapabilityKind::kAcceptable &&
          std::ranges::count(policy.accepted_capabilities(), name) == 0) {
        proposal_.Accept(Proposal::kCapabilities, name);
      }
    }
    for (const std::string& name : privileges.devices()) {
      if (std::ranges::count(policy.accepted_devices(), name) > 0) continue;
      const auto is = [&](std::string_view usual) { return rules::MatchesGlob(name, usual); };
      if (IsWritableText(name) && rules::IsDeviceName(name) &&
          std::ranges::any_of(kUsualDevices, is)) {
        proposal_.Accept(Proposal::kDevices, name);
      } else {
        LeaveOut("the device", name, "which may be a disk or the host's memory");
      }
    }
  }

  void AddCredentials() {
    const auto& accepted = proposal_.given.source().accepted_credentials();
    for (const CredentialHistory& credential : Credentials(run_)) {
      if (credential.decoy || credential.short_lived || credential.withheld ||
          credential.revocation || std::ranges::count(accepted, credential.name) > 0 ||
          std::ranges::none_of(credential.held, &Signed<v1::Credential>::firm)) {
        continue;
      }
      if (IsWritableText(credential.name)) {
        proposal_.Accept(Proposal::kCredentials, credential.name);
      } else {
        LeaveOut("the credential", credential.name, "as a policy cannot spell its name");
      }
    }
  }

  const Run& run_;
  const Closure& closure_;
  Proposal& proposal_;
  HostNeeds hosts_;
  // The names of the tools for which no system stands yet.
  std::set<std::string> unpinned_;
};

}  // namespace

void GatherNeeds(const Case& judged, Proposal& proposal) { RunNeeds(judged, proposal).Gather(); }

}  // namespace evpack::review
