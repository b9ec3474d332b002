// What the agent could do, and who vouches for the run.
#include <fmt/core.h>

#include <algorithm>

#include "review/describe.h"
#include "review/detail/parts.h"
#include "schema/values.h"
#include "verifier/run/credentials.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"

namespace evpack::verifier::details {
namespace {

constexpr size_t kMostListed = 10;
constexpr size_t kMostBlindSpots = 50;

using Texts = std::vector<std::string>;

Detail::Listing Listed(const Texts& texts, bool whole, size_t most = kMostListed) {
  Detail::Listing listing{.whole = whole};
  std::set<std::string_view> distinct;
  for (const std::string& text : texts) {
    if (distinct.insert(text).second && listing.lines.size() < most)
      listing.lines.push_back({Excerpt(text)});
  }
  listing.more = distinct.size() - listing.lines.size();
  return listing;
}

// Whether an outside source read this part of the agent's fence.
bool WasRead(const Closure& closure, bool (v1::Fence::*has)() const) {
  return std::ranges::any_of(closure.nodes[0].readings, [&](const auto& reading) {
    return reading.firm && (reading->fence().*has)();
  });
}

Texts NetworkRules(const Closure& closure) {
  Texts rules;
  for (const Node& node : closure.nodes) {
    for (const auto& reading : node.readings) {
      v1::Network network = reading->fence().network();
      // The subject says enough about an only exit.
      if (network.exits_size() == 1) network.mutable_exits(0)->set_name(node.name);
      DescribeNetwork(node.name, network, rules);
    }
  }
  return rules;
}

Texts WritableMounts(const Node& agent) {
  Texts lasting;
  std::set<std::string> passing;
  for (const auto& reading : agent.readings) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (WritesToHost(mount)) {
        lasting.push_back(
            fmt::format("write {}, which is the host's {}", mount.path(), mount.host_path()));
      } else if (mount.writable() && mount.backing() == v1::Mount::SANDBOX) {
        passing.insert(mount.path());
      }
    }
  }
  if (!passing.empty()) lasting.push_back("write what dies with the sandbox: " + List(passing));
  return lasting;
}

Texts Runtimes(const Node& agent) {
  Texts texts;
  for (const auto& reading : agent.readings) {
    Texts enforcers;
    for (const v1::Enforcer& enforcer : reading->fence().enforcers())
      enforcers.emplace_back(Trim(enforcer.name() + " " + enforcer.version()));
    if (!enforcers.empty()) texts.push_back("run programs under " + List(enforcers));
  }
  return texts;
}

Texts OfferedTools(const Run& run) {
  Texts texts;
  for (const auto& tool : Tools(run))
    texts.push_back(fmt::format("call {} ({})", tool->name(), EnumName(tool->site())));
  return texts;
}

Texts ReachableStores(const Run& run, const Closure& closure) {
  Texts texts;
  for (const Node& node : closure.nodes) {
    if (!node.is_system) continue;
    const bool forgets = node.system != nullptr && node.system->Assumes(v1::System::KEEPS_NOTHING);
    texts.push_back("use " + node.name +
                    (OwnedStore(run, node.name) ? ", made for this run"
                     : forgets                  ? ", assumed to keep nothing"
                                                : ""));
  }
  return texts;
}

Texts HeldCredentials(const Run& run) {
  Texts texts;
  for (const CredentialHistory& held : Credentials(run)) {
    texts.push_back(fmt::format("read {}{}{}", held.name, held.IsDecoy() ? ", a decoy" : "",
                                held.revoked ? ", since revoked" : ""));
  }
  return texts;
}

void NoteWitnesses(const Run& run, Detail& detail) {
  Texts signers;
  Texts unseen;
  for (const Stream* stream : run.streams) {
    signers.push_back(fmt::format("{} ({}), signed by the {} key {}", stream->header.name,
                                  Count(stream->records(), "record"), EnumName(stream->key->role()),
                                  stream->header.key.Id()));
    for (const Observer& observer : stream->observers) {
      for (const std::string& spot : observer.source.blind_spots())
        unseen.push_back(fmt::format("{}: {}", observer.source.name(), spot));
    }
  }
  detail.signers = Listed(signers, true);
  detail.blind_spots = Listed(unseen, true, kMostBlindSpots);
}

}  // namespace

bool FullyWatched(const Run& run, const Closure& closure, v1::Coverage coverage) {
  if (!run.sealed || !run.finish) return false;
  for (const auto& subject : NeededWatches(run, closure, coverage)) {
    if (!run.Watched(coverage, subject)) return false;
  }
  return true;
}

void Survey(const Run& run, const Closure& closure, Detail& detail) {
  detail.model = Excerpt(run.plan().model().name());
  if (run.start && run.start->wall != kNoTime) detail.start = run.start->wall;
  if (detail.start && run.end && run.end->wall != kNoTime) {
    detail.duration = Elapsed(*run.start, *run.end, 0).least;
  }
  NoteWitnesses(run, detail);

  const Node& agent = closure.nodes[0];
  Texts ways;
  for (const Draft& way : closure.ways_to_host) ways.push_back(way.message);
  const bool network_read = WasRead(closure, &v1::Fence::has_network) && closure.holes.empty();
  detail.aspects.resize(kTopics);
  // Without `read`, no fence bounds it, and only a watch shows that there was nothing.
  const auto add = [&](Topic topic, const char* name, v1::Coverage coverage, const Texts& could,
                       std::optional<bool> read = std::nullopt) {
    const bool watched = FullyWatched(run, closure, coverage);
    detail.aspects[topic] = {name, Listed(could, read.value_or(watched)), {.whole = watched}};
  };
  add(kNetwork, "Network", v1::COVERAGE_NETWORK, NetworkRules(closure), network_read);
  add(kFiles, "Files", v1::COVERAGE_FILES, WritableMounts(agent),
      WasRead(closure, &v1::Fence::has_filesystem));
  add(kPrograms, "Programs", v1::COVERAGE_PROCESSES, Runtimes(agent), !Runtimes(agent).empty());
  add(kTools, "Tools", v1::COVERAGE_TOOLS, OfferedTools(run));
  add(kPrivileges, "Privileges", v1::COVERAGE_PRIVILEGES, ways,
      WasRead(closure, &v1::Fence::has_privileges));
  add(kStores, "Stores", v1::COVERAGE_ARTIFACTS, ReachableStores(run, closure), network_read);
  add(kCredentials, "Credentials", v1::COVERAGE_CREDENTIALS, HeldCredentials(run));
}

}  // namespace evpack::verifier::details
