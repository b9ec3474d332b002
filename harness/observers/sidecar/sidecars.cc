#include "harness/observers/sidecar/sidecars.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "importers/container_network.h"
#include "importers/container_relay.h"

namespace evpack::harness {
namespace {

// A label may hold anything, such as the name of a store that dies with the run.
bool IsServiceName(const std::string& name) {
  return !name.empty() && name != importers::kHost &&
         Lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == name.npos;
}

// The importer puts `container:` before a name that would be taken for another subject.
bool IsRelayOf(const v1::Relay& relay, const std::string& container) {
  return relay.kind() == v1::Relay::MIRROR &&
         (relay.name() == container || relay.name() == "container:" + container);
}

}  // namespace

Sidecars::Sidecar& Sidecars::Meet(const v1::FenceReading& reading,
                                  const std::vector<v1::FenceReading>& all) {
  const std::string& id = reading.instance();
  if (sidecars_.contains(id)) return sidecars_.at(id);
  if (sidecars_.empty()) intrusions_.emplace(engine_);
  const std::string container = reading.subject().substr(importers::kSidecarPrefix.size());
  const auto inspected = engine_.Inspect("/containers/" + id + "/json");
  if (!inspected) Fail("the container {} is gone", Printable(container));
  const auto is_free = [&](const std::string& name) {
    return IsServiceName(name) && std::ranges::count(all, name, &v1::FenceReading::subject) == 0 &&
           std::ranges::none_of(sidecars_, [&](const auto& it) { return it.second.name == name; });
  };
  // Compose names a container after its project, which is often random.
  std::string name = DockerEngine::TextAt(*inspected, "/Config/Labels/com.docker.compose.service");
  if (!is_free(name)) name = is_free(container) ? container : "container:" + container;
  // Until now it was a peer, in which the caller may have run anything.
  if (recorder_.started()) recorder_.AppendGap(name + " left the sandbox during the run");
  return sidecars_[id] = {container, name, Intrusions::HealthCheckOf(*inspected)};
}

// The container becomes a builder: its mounts and privileges count as a peer's do, but what it does
// is not the agent's doing. Under the name of its store it is the run's own, and must be destroyed.
void Sidecars::Amend(std::vector<v1::FenceReading>& readings) {
  for (v1::FenceReading& reading : readings) {
    if (!reading.subject().starts_with(importers::kSidecarPrefix)) continue;
    const Sidecar& sidecar = Meet(reading, readings);
    const std::string store = "container " + sidecar.container;
    for (v1::FenceReading& other : readings) {
      for (v1::Relay& relay : *other.mutable_fence()->mutable_network()->mutable_relays()) {
        if (relay.name() == reading.subject()) {
          relay.set_name(store);
          relay.set_kind(v1::Relay::BUILDER);
        } else if (IsRelayOf(relay, sidecar.container)) {
          relay.set_name(sidecar.name);
        }
      }
    }
    reading.set_subject(store);
  }
}

void Sidecars::Follow() {
  if (!intrusions_) return;
  for (const Intrusions::Event& event : intrusions_->Take()) {
    const auto found = sidecars_.find(event.container);
    if (found == sidecars_.end() || !recorder_.started()) continue;
    Sidecar& sidecar = found->second;
    const bool enters =
        event.kind == Intrusions::Event::kCopy ||
        (event.kind == Intrusions::Event::kCommand && event.command != sidecar.health_check);
    if (enters && !std::exchange(sidecar.entered, true)) {
      recorder_.AppendGap(
          fmt::format("a command or a file was put into {}, which is outside the sandbox and may "
                      "have a way out",
                      sidecar.name));
    }
  }
  if (intrusions_->fd() >= 0) return;
  intrusions_.reset();
  recorder_.AppendGap("the Docker engine stopped reporting commands in the relays");
}

void Sidecars::TearDown(v1::Teardown& /*teardown*/) { Follow(); }

}  // namespace evpack::harness
