// What the engine's events, and its other containers, mean for a DockerSandbox.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "harness/runtimes/docker/containers.h"

namespace evpack::harness {
namespace {

constexpr const char* kJoinedUnread =
    "a container joined a network, and the fence was not read while it was there";

}  // namespace

bool DockerSandbox::Concerns(const EngineEvents::Event& event) const {
  if (event.kind == EngineEvents::Event::kStarted) {
    return engine_.podman() && !internal_.empty() && !IsMember(event.container);
  }
  return event.kind != EngineEvents::Event::kMounted &&
         (IsMember(event.container) || internal_.contains(event.object));
}

// Leaving a network only narrows a fence.
std::optional<std::string> DockerSandbox::Unread(const EngineEvents::Event& event) const {
  using Event = EngineEvents::Event;
  const bool member = IsMember(event.container);
  if (event.kind == Event::kJoined && Concerns(event)) {
    const auto made = networks_made_.find(event.object);
    const bool namesake = made != networks_made_.end() && event.wall_ns < made->second;
    if (namesake || !attached_.contains({event.container, event.object})) return kJoinedUnread;
  }
  if (event.kind == Event::kMounted && !member && scratch_volumes_.contains(event.object)) {
    return "a container that is not watched mounted the volume " + event.object;
  }
  if (event.kind != Event::kStarted) return std::nullopt;
  if (dormant_.contains(event.container)) {
    return "a container that was not running at the start was started later";
  }
  if (!member) return Newcomer(event);
  if (!host_mounts_.MayBeRedirected()) return std::nullopt;
  return "a container started again, and a link in a writable mount may have redirected another";
}

std::optional<std::string> DockerSandbox::Newcomer(const EngineEvents::Event& started) const {
  std::optional<DockerEngine::Json> other;
  try {
    other = engine_.InspectContainer(started.container);
  } catch (const Error& error) {
    return fmt::format("another container could not be looked at: {}", error.what());
  }
  // Docker has events of their own for what the container mounted and joined.
  if (!engine_.podman()) return other ? Shares(*other) : std::nullopt;
  if (!other) {
    if (started.ours) return std::nullopt;
    if (internal_.empty() && scratch_volumes_.empty()) return std::nullopt;
    return "a container that is not watched was gone before Podman could say what it shared";
  }
  for (const auto& link : DockerEngine::At(*other, "/NetworkSettings/Networks").items()) {
    if (internal_.contains(link.key()) && !attached_.contains({started.container, link.key()})) {
      return kJoinedUnread;
    }
  }
  return Shares(*other);
}

std::optional<std::string> DockerSandbox::Shares(const DockerEngine::Json& other) const {
  constexpr std::string_view kJoins = "container:";
  bool shares = false;
  for (const char* setting :
       {"/HostConfig/NetworkMode", "/HostConfig/PidMode", "/HostConfig/IpcMode"}) {
    const std::string mode = DockerEngine::TextAt(other, setting);
    shares = shares || (mode.starts_with(kJoins) && IsMember(mode.substr(kJoins.size())));
  }
  for (const DockerEngine::Json& mount : DockerEngine::At(other, "/Mounts")) {
    shares = shares || scratch_volumes_.contains(DockerEngine::TextAt(mount, "/Name"));
  }
  if (!shares) return std::nullopt;
  return fmt::format(
      "the container {:.12} is not watched, and shares a volume or a namespace with the "
      "run; name it with --container",
      DockerEngine::TextAt(other, "/Id"));
}

std::optional<std::string> DockerSandbox::Stranger() const {
  try {
    auto others = DockerEngine::Json::parse(engine_.Call("GET /containers/json"), nullptr, false);
    if (!others.is_array()) return "the list of the other containers could not be read";
    for (DockerEngine::Json& other : others) {
      const std::string id = DockerEngine::TextAt(other, "/Id");
      if (IsMember(id)) continue;
      // The list does not say whose namespaces a container is in. An older one is in none of ours.
      if (engine_.podman() || DockerEngine::At(other, "/Created") >= created_ns_ / kSecond) {
        other = engine_.InspectContainer(id).value_or(other);
      }
      if (auto reason = Shares(other)) return reason;
    }
  } catch (const Error& error) {
    return fmt::format("the other containers could not be listed: {}", error.what());
  }
  return std::nullopt;
}

}  // namespace evpack::harness
