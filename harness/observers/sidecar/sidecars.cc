#include "harness/observers/sidecar/sidecars.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/observers/proxy/proxy.h"
#include "importers/container_network.h"
#include "importers/container_relay.h"

namespace evpack::harness {
namespace {

// A label may hold anything, such as the name of a store that dies with the run.
bool IsServiceName(const std::string& name) {
  return !name.empty() && name != importers::kHost &&
         Lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == name.npos;
}

// A relay must not pass for the harness's own proxy, or borrow the fence and store of a service.
bool IsTakenBy(const v1::Sandbox& settings, const std::string& name) {
  return (settings.has_proxy() && name == kAgentExit) ||
         std::ranges::count(settings.services(), name, &v1::Sandbox::Service::name) > 0;
}

// The importer puts `container:` before a name that would be taken for another subject.
bool IsRelayOf(const v1::Relay& relay, const std::string& container) {
  return relay.kind() == v1::Relay::MIRROR &&
         (relay.name() == container || relay.name() == "container:" + container);
}

// The id of the first container that can reach the relay, or nothing.
std::string ClientOf(const std::vector<v1::FenceReading>& readings, const std::string& container) {
  for (const v1::FenceReading& reading : readings) {
    for (const v1::Relay& relay : reading.fence().network().relays()) {
      if (IsRelayOf(relay, container)) return reading.instance();
    }
  }
  return "";
}

// The `command` of an inspected container's health check, if it has one.
std::optional<std::string> HealthCheckOf(const DockerEngine::Json& container) {
  const auto words_at = [&](const char* pointer) {
    std::vector<std::string> words;
    for (const auto& word : DockerEngine::At(container, pointer)) {
      if (word.is_string()) words.push_back(word);
    }
    return words;
  };
  const std::vector<std::string> test = words_at("/Config/Healthcheck/Test");
  if (test.size() < 2) return std::nullopt;
  std::vector<std::string> words;
  if (test.front() == "CMD-SHELL") {
    words = words_at("/Config/Shell");
    if (words.empty()) words = {"/bin/sh", "-c"};
  }
  words.insert(words.end(), test.begin() + 1, test.end());
  const std::string command(Trim(Join(words, " ")));
  return command.empty() ? std::nullopt : std::optional(command);
}

}  // namespace

Sidecars::Sidecar& Sidecars::Meet(const v1::FenceReading& reading,
                                  const std::vector<v1::FenceReading>& all) {
  const std::string& id = reading.instance();
  if (sidecars_.contains(id)) return sidecars_.at(id);
  if (sidecars_.empty()) events_.emplace(engine_, /*entries=*/true);
  const std::string container = reading.subject().substr(importers::kSidecarPrefix.size());
  const auto inspected = engine_.FindContainer(id);
  if (!inspected) Fail("the container {} is gone", Printable(container));
  const auto is_free = [&](const std::string& name) {
    return IsServiceName(name) && !IsTakenBy(recorder_.settings(), name) &&
           std::ranges::count(all, name, &v1::FenceReading::subject) == 0 &&
           std::ranges::none_of(sidecars_, [&](const auto& it) { return it.second.name == name; });
  };
  // Compose names a container after its project, which is often random.
  std::string name = DockerEngine::TextAt(*inspected, "/Config/Labels/com.docker.compose.service");
  if (!is_free(name)) name = is_free(container) ? container : "container:" + container;
  // Until now it was a peer, in which the caller may have run anything.
  if (recorder_.started()) recorder_.AppendGap(name + " left the sandbox during the run");
  return sidecars_[id] = {container, name, HealthCheckOf(*inspected)};
}

void Sidecars::Recognise(const std::string& id, Sidecar& sidecar, const std::string& client) {
  try {
    sidecar.why_not.clear();
    std::optional<SquidProcess> process = SquidProcess::In(engine_, id);
    if (!process) return;
    sidecar.squid = std::make_unique<SquidSidecar>(recorder_, engine_, sidecar.name,
                                                   *std::move(process), client, shut_);
    squids_.push_back(sidecar.squid.get());
  } catch (const Error& error) {
    sidecar.why_not = error.what();
  }
}

// The container becomes a builder: its mounts and privileges count as a peer's do, but what it does
// is not the agent's doing. Under the name of its store it is the run's own, and must be destroyed.
void Sidecars::Amend(std::vector<v1::FenceReading>& readings) {
  const std::vector<v1::FenceReading> given = readings;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].subject().starts_with(importers::kSidecarPrefix)) continue;
    Sidecar& sidecar = Meet(given[i], given);
    const std::string client = ClientOf(given, sidecar.container);
    if (!sidecar.squid && !client.empty() && !recorder_.started()) {
      Recognise(given[i].instance(), sidecar, client);
    }
    const std::string store = "container " + sidecar.container;
    readings[i].set_subject(store);
    for (size_t from = 0; from < given.size(); ++from) {
      const auto& relays = given[from].fence().network().relays();
      v1::Network& network = *readings[from].mutable_fence()->mutable_network();
      for (int at = 0; at < relays.size(); ++at) {
        v1::Relay& relay = *network.mutable_relays(at);
        if (relays[at].name() == given[i].subject()) {
          relay.set_name(store);
          relay.set_kind(v1::Relay::BUILDER);
        } else if (IsRelayOf(relays[at], sidecar.container)) {
          relay.set_name(sidecar.name);
        }
      }
    }
  }
  for (SquidSidecar* squid : squids_) squid->Amend(readings);
}

void Sidecars::Describe() {
  for (const auto& [id, sidecar] : sidecars_) {
    if (sidecar.why_not.empty()) continue;
    recorder_.tell()(fmt::format("warning: {} stays a relay, which the policy must bound: {}",
                                 Printable(sidecar.name), Printable(sidecar.why_not)));
  }
}

std::vector<v1::Probe> Sidecars::Probe() {
  std::vector<v1::Probe> probes;
  for (SquidSidecar* squid : squids_) std::ranges::move(squid->Probe(), std::back_inserter(probes));
  return probes;
}

void Sidecars::Begin() {
  begun_wall_ns_ = WallNow();
  Follow();
  for (SquidSidecar* squid : squids_) squid->Begin();
}

void Sidecars::Follow() {
  if (!events_) return;
  for (const EngineEvents::Event& event : events_->Take()) {
    const auto found = sidecars_.find(event.container);
    if (found == sidecars_.end()) continue;
    Sidecar& sidecar = found->second;
    if (sidecar.squid && event.kind == EngineEvents::Event::kStarted) {
      sidecar.squid->Distrust("its container was started again");
    } else if (sidecar.squid && event.kind == EngineEvents::Event::kJoined) {
      sidecar.squid->Distrust("its container joined another network");
    }
    // Word of the caller's set-up may come after the start.
    if (!recorder_.started() || (event.wall_ns != 0 && event.wall_ns < begun_wall_ns_)) continue;
    const bool enters =
        event.kind == EngineEvents::Event::kCopy ||
        (event.kind == EngineEvents::Event::kCommand && event.command != sidecar.health_check);
    if (enters && !std::exchange(sidecar.entered, true)) {
      recorder_.AppendGap(
          fmt::format("a command or a file was put into {}, which is outside the sandbox and may "
                      "have a way out",
                      sidecar.name));
    }
  }
  if (events_->fd() >= 0) return;
  events_.reset();
  recorder_.AppendGap("the Docker engine stopped reporting commands in the relays");
}

std::optional<uint32_t> Sidecars::Confirm() {
  for (SquidSidecar* squid : squids_) squid->Finish();
  return 0;
}

void Sidecars::TearDown(v1::Teardown& /*teardown*/) {
  if (events_ && recorder_.started()) events_->CatchUp();
  Follow();
  Confirm();
}

void Sidecars::End() {
  for (SquidSidecar* squid : squids_) squid->End();
}

}  // namespace evpack::harness
