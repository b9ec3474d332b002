#include "harness/runtimes/docker/runtime.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/caller/caller.h"
#include "harness/observers/credentials/search.h"
#include "harness/observers/outputs/scan.h"
#include "harness/runtimes/docker/drill_container.h"
#include "harness/runtimes/docker/probe_container.h"

namespace evpack::harness {

std::vector<v1::FenceReading> ReadingsOfSandbox(const std::vector<v1::FenceReading>& readings) {
  std::vector<v1::FenceReading> inside{readings.front()};
  for (size_t i = 0; i < inside.size(); ++i) {
    const v1::Network network = inside[i].fence().network();
    for (const v1::Relay& relay : network.relays()) {
      const auto peer = std::ranges::find(readings, relay.name(), &v1::FenceReading::subject);
      if (relay.kind() == v1::Relay::PEER && peer != readings.end() &&
          std::ranges::count(inside, relay.name(), &v1::FenceReading::subject) == 0) {
        inside.push_back(*peer);
      }
    }
  }
  return inside;
}

v1::Source DockerRuntime::Source(bool has_containers) {
  v1::Source source = OutsideSource("docker", {});
  source.set_id(kWatcherSourceId);
  if (!has_containers) return source;
  for (const auto coverage : {v1::COVERAGE_FENCE, v1::COVERAGE_CREDENTIALS, v1::COVERAGE_STOP}) {
    source.add_coverage(coverage);
  }
  for (const char* spot : {
           "secrets in the image or a scratch volume, and variables that do not look like one",
           kUnseenCredentialFiles,
           "reads of a secret in the environment",
           "variables and privileges that the caller gives to a command with `docker exec`",
           "what the containers did before the start",
           "on Podman, a file that is copied into a container outside the sandbox",
           "unnamed containers that share no internal network, namespace or scratch volume",
           "changes made past the engine, such as to the host's firewall",
           "sockets and named pipes that the host makes in a mount during the run",
           kUnseenSharers,
           kUnseenInOutputs,
           kUnseenMoments,
       }) {
    source.add_blind_spots(spot);
  }
  return source;
}

DockerRuntime::DockerRuntime(Recorder& recorder, const DockerEngine& engine,
                             const std::vector<std::string>& containers)
    : recorder_(recorder), engine_(engine), sandbox_(engine, containers), events_(engine) {}

std::vector<MountedPath> DockerRuntime::HostPaths() const {
  std::vector<MountedPath> paths;
  for (const auto& [path, writable] : sandbox_.HostPaths()) paths.push_back({path, writable});
  return paths;
}

const SwitchKind& DockerRuntime::kind() const {
  static constexpr SwitchKind kKind{kMechanism, "container", ".docker-drill", " --image IMAGE",
                                    "--like"};
  return kKind;
}

void DockerRuntime::Describe() {
  if (const auto reason = sandbox_.Stranger()) recorder_.AppendGap(*reason);
  for (const v1::Credential& credential : sandbox_.credentials()) recorder_.Append(credential);
  for (const v1::Store& store : sandbox_.Stores()) recorder_.Append(store);
}

std::vector<v1::Probe> DockerRuntime::Probe() {
  try {
    std::vector<v1::Probe> probes = ProbeFromContainer(engine_, sandbox_.agent());
    std::ranges::move(sandbox_.ProbeHost(), std::back_inserter(probes));
    return probes;
  } catch (const Error& error) {
    recorder_.tell()(fmt::format(
        "warning: the fence was not probed, so no claim will be proven: {}", error.what()));
    return {};
  }
}

void DockerRuntime::Follow() {
  if (!events_) return;
  const std::vector<EngineEvents::Event> events = events_->Take();
  const auto concerns = [&](const auto& event) { return sandbox_.Concerns(event); };
  if (recorder_.started() && !recorder_.ended() && std::ranges::any_of(events, concerns)) {
    recorder_.RereadFences();
  }
  for (const EngineEvents::Event& event : events) {
    if (!recorder_.started()) break;
    if (event.kind == EngineEvents::Event::kStarted && sandbox_.IsMember(event.container) &&
        recorder_.stop_reason()) {
      sandbox_.Kill();
      recorder_.AppendGap("a container was started again after the stop");
    } else if (const auto reason = sandbox_.Unread(event)) {
      recorder_.AppendGap(*reason);
    }
  }
  if (events_->fd() >= 0) return;
  events_.reset();
  recorder_.AppendGap("the Docker engine stopped reporting changes to the fence");
}

void DockerRuntime::AddLastResort(LastResort& resort) {
  resort.calls.emplace_back([this] { sandbox_.Kill(); });
}

void DockerRuntime::TearDown(v1::Teardown& teardown) {
  const v1::Teardown left = sandbox_.Teardown();
  if (events_) events_->CatchUp();
  Follow();
  teardown.mutable_destroyed()->MergeFrom(left.destroyed());
  if (left.has_survivors() && teardown.has_survivors()) {
    teardown.set_survivors(teardown.survivors() + left.survivors());
  } else {
    teardown.clear_survivors();
  }
  if (left.survivors() > 0) {
    recorder_.tell()("warning: the run left " + Count(left.survivors(), "container") + " running");
  }
}

std::optional<uint32_t> DockerRuntime::Survivors() const {
  const v1::Teardown left = sandbox_.Teardown();
  return left.has_survivors() ? std::optional(left.survivors()) : std::nullopt;
}

void DockerRuntime::ObserveResistance(v1::Drill& drill) {
  const bool guest = recorder_.fence().enforcers(0).name() != engine_.name();
  try {
    (guest ? ListenToGuest : ObserveContainer)(engine_, sandbox_.agent(), drill);
  } catch (const Error&) {
    // For a container with SYS_PTRACE, Podman runs the image's own `ps`, if there is one.
    if (!engine_.podman()) throw;
    ListenToGuest(engine_, sandbox_.agent(), drill);
  }
}

}  // namespace evpack::harness
