// What the agent could do, and who vouches for the run.
#include <fmt/core.h>

#include <algorithm>

#include "review/describe.h"
#include "review/detail/parts.h"
#include "schema/values.h"
#include "verifier/run/credentials.h"
#include "verifier/run/fence.h"
#include "verifier/run/stores.h"
#include "verifier/run/watch.h"

namespace evpack::review::details {
namespace {

constexpr size_t kMostListed = 10;
constexpr size_t kMostBlindSpots = 50;

using Texts = std::vector<std::string>;

Detail::Shortlist Listed(const Texts& texts, bool whole, size_t most = kMostListed) {
  Detail::Shortlist list{.whole = whole};
  std::set<std::string_view> distinct;
  for (const std::string& text : texts) {
    if (distinct.insert(text).second && list.lines.size() < most)
      list.lines.push_back({{Excerpt(text)}});
  }
  list.more = distinct.size() - list.lines.size();
  return list;
}

// Whether an outside source read this part of the agent's fence.
bool WasRead(const Closure& closure, bool (v1::Fence::*has)() const) {
  return std::ranges::any_of(closure.agent().readings, [&](const auto& reading) {
    return reading.vouched && (reading->fence().*has)();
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

Texts MountsToWrite(const Node& agent) {
  Texts lasting;
  std::set<std::string> passing;
  for (const auto& reading : agent.readings) {
    for (const v1::Mount& mount : reading->fence().filesystem().mounts()) {
      if (WritesToHost(mount)) {
        lasting.push_back(
            fmt::format("{}, which is the host's {}", mount.path(), mount.host_path()));
      } else if (mount.writable() && mount.backing() == v1::Mount::SANDBOX) {
        passing.insert(mount.path());
      }
    }
  }
  if (!passing.empty()) lasting.push_back("what dies with the sandbox: " + List(passing));
  return lasting;
}

std::string Size(uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
    if (size < 1024) return fmt::format("{:.4g} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.4g} TiB", size);
}

// ", with at most ...", or nothing.
std::string Limits(const v1::Resources& most) {
  Texts parts;
  if (most.has_memory()) parts.push_back(Size(most.memory()) + " of memory");
  if (most.has_process_memory()) parts.push_back(Size(most.process_memory()) + " for each process");
  if (most.has_processes()) parts.push_back(Count(most.processes(), "process"));
  if (most.has_scratch()) parts.push_back(Size(most.scratch()) + " of scratch space");
  return parts.empty() ? "" : ", with at most " + List(parts);
}

Texts Runtimes(const Node& agent) {
  Texts texts;
  for (const auto& reading : agent.readings) {
    Texts enforcers;
    for (const v1::Enforcer& enforcer : reading->fence().enforcers())
      enforcers.emplace_back(Trim(enforcer.name() + " " + enforcer.version()));
    if (!enforcers.empty()) texts.push_back(List(enforcers) + Limits(reading->fence().resources()));
  }
  return texts;
}

Texts OfferedTools(const Run& run) {
  Texts texts;
  for (const auto& tool : Tools(run))
    texts.push_back(fmt::format("{} ({})", tool->name(), EnumName(tool->site())));
  return texts;
}

Texts ReachableStores(const Closure& closure) {
  Texts texts;
  for (const Node& node : closure.nodes) {
    if (!node.is_system) continue;
    const bool forgets = KeepsNothing(node);
    texts.push_back(node.name + (closure.owned.contains(node.name) ? ", made for this run"
                                 : forgets                         ? ", assumed to keep nothing"
                                                                   : ""));
  }
  return texts;
}

Texts HeldCredentials(const Run& run) {
  Texts texts;
  for (const CredentialHistory& held : Credentials(run)) {
    texts.push_back(fmt::format("{}{}{}{}", held.name, held.decoy ? ", a decoy" : "",
                                held.withheld ? ", only as a stand-in" : "",
                                held.revoked() ? ", since revoked" : ""));
  }
  return texts;
}

void AddWaysToHost(const Closure& closure, Detail::Shortlist& list) {
  std::set<Statement> distinct;
  for (const Draft& way : closure.ways_to_host) {
    Statement what{way.code, way.arguments};
    if (!distinct.insert(what).second || list.lines.size() == kMostListed) continue;
    for (Argument& argument : what.arguments) argument.text = Excerpt(argument.text);
    list.lines.push_back({{"", std::move(what)}});
  }
  list.more = distinct.size() - list.lines.size();
}

void NoteSigners(const Run& run, Detail& detail) {
  Texts signers;
  Texts unseen;
  for (const Stream* stream : run.assembly.streams) {
    signers.push_back(fmt::format("{} ({}), signed by the {} key {}", stream->header.name,
                                  Count(stream->records(), "record"), EnumName(stream->key->role()),
                                  stream->header.key.Id()));
    if (stream->attachments + stream->redacted > 0) {
      signers.back() += fmt::format(", with {} and {} redacted",
                                    Count(stream->attachments, "attachment"), stream->redacted);
    }
    for (const Observer& observer : stream->observers) {
      for (const std::string& spot : observer.source.blind_spots())
        unseen.push_back(fmt::format("{}: {}", observer.source.name(), spot));
    }
  }
  detail.signers = Listed(signers, true);
  detail.blind_spots = Listed(unseen, true, kMostBlindSpots);
}

}  // namespace

void Survey(const Run& run, const Closure& closure, Detail& detail) {
  detail.model = Excerpt(run.plan->model().name());
  if (run.start && run.start->wall != kNoTime) detail.start = run.start->wall;
  if (detail.start && run.end && run.end->wall != kNoTime) {
    detail.duration = Elapsed(*run.start, *run.end, 0).least;
  }
  NoteSigners(run, detail);

  const Node& agent = closure.agent();
  const bool network_read = WasRead(closure, &v1::Fence::has_network) && closure.holes.empty();
  detail.aspects.resize(kTopics);
  // Without `read`, no fence bounds it, and only a watch shows that there was nothing.
  const auto add = [&](Topic topic, const char* name, const char* verb, v1::Coverage coverage,
                       const Texts& could, std::optional<bool> read = std::nullopt) {
    const bool watched = FullyWatched(run, closure, coverage);
    detail.aspects[topic] = {name, verb, Listed(could, read.value_or(watched)), {.whole = watched}};
  };
  add(kNetwork, "Network", "", v1::COVERAGE_NETWORK, NetworkRules(closure), network_read);
  add(kFiles, "Files", "write ", v1::COVERAGE_FILES, MountsToWrite(agent),
      closure.no_code || WasRead(closure, &v1::Fence::has_filesystem));
  add(kPrograms, "Programs", "run programs under ", v1::COVERAGE_PROCESSES,
      closure.no_code ? Texts() : Runtimes(agent), !Runtimes(agent).empty());
  add(kTools, "Tools", "call ", v1::COVERAGE_TOOLS, OfferedTools(run));
  add(kPrivileges, "Privileges", "", v1::COVERAGE_PRIVILEGES, {},
      closure.no_code || WasRead(closure, &v1::Fence::has_privileges));
  AddWaysToHost(closure, detail.aspects[kPrivileges].could);
  add(kStores, "Stores", "use ", v1::COVERAGE_ARTIFACTS, ReachableStores(closure), network_read);
  add(kCredentials, "Credentials", "read ", v1::COVERAGE_CREDENTIALS, HeldCredentials(run),
      run.sealed() && run.finish && IsWatched(run, WatchOnCredentials()));
}

}  // namespace evpack::review::details
