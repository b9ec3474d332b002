#include "harness/runtimes/docker/own/start_order.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/own/execution.h"

namespace evpack::harness {
namespace {

constexpr size_t kLastWordsShown = 300;
constexpr int64_t kDefaultRetries = 3;
constexpr int64_t kDefaultInterval = 30 * kSecond;

int64_t NumberAt(const nlohmann::json& object, const char* pointer) {
  const nlohmann::json& number = DockerEngine::At(object, pointer);
  return number.is_number_integer() ? number.get<int64_t>() : 0;
}

bool HasEnded(const nlohmann::json& container) {
  return DockerEngine::At(container, "/State/Running") != true;
}

bool HasWayOut(const DockerEngine& engine, Project& project, const std::string& name) {
  constexpr std::string_view kJoins = "service:";
  const std::string mode = DockerEngine::TextAt(project.service(name), "/network_mode");
  // Compose has refused a circle.
  if (mode.starts_with(kJoins)) return HasWayOut(engine, project, mode.substr(kJoins.size()));
  if (!mode.empty()) return mode != "none";
  for (const auto& seat : DockerEngine::At(project.service(name), "/networks").items()) {
    const Project::Json& network = DockerEngine::At(project.model(), "/networks/" + seat.key());
    if (DockerEngine::At(network, "/external") == true) {
      const auto found = engine.Inspect(
          "/networks/" + DockerEngine::Escape(DockerEngine::TextAt(network, "/name")));
      if (!found || DockerEngine::At(*found, "/Internal") != true) return true;
    } else if (DockerEngine::At(network, "/internal") != true) {
      return true;
    }
  }
  return false;
}

void AddWithDependencies(Project& project, const std::string& name, std::set<std::string>& all) {
  if (!all.insert(name).second) return;
  for (const auto& wait : DockerEngine::At(project.service(name), "/depends_on").items()) {
    AddWithDependencies(project, wait.key(), all);
  }
}

}  // namespace

std::set<std::string> EarlyServices(const DockerEngine& engine, Project& project) {
  const bool agent_is_shut_in = !HasWayOut(engine, project, project.agent());
  std::set<std::string> early;
  for (const std::string& name : project.names()) {
    if (project.service(name).contains("post_start") ||
        (agent_is_shut_in && HasWayOut(engine, project, name))) {
      AddWithDependencies(project, name, early);
    }
  }
  return early;
}

StartOrder::StartOrder(const DockerEngine& engine, Project& project, Keepers& keepers)
    : engine_(engine), project_(project), keepers_(keepers) {
  for (const std::string& name : project.names()) {
    if (!keepers.Holds(name)) continue;
    Project::Json& service = project.service(name);
    waits_[name] = DockerEngine::At(service, "/depends_on");
    if (!service.contains("depends_on")) continue;
    for (Project::Json& wait : service["depends_on"]) wait["condition"] = "service_started";
  }
}

DockerEngine::Json StartOrder::Inspect(const std::string& id) const {
  return engine_.CallForObject(fmt::format("GET /containers/{}/json", id));
}

void StartOrder::Up() {
  project_.Up([this](const std::string& id) {
    if (!engine_.podman()) return;
    const DockerEngine::Json container = Inspect(id);
    if (IsReleased(DockerEngine::TextAt(container, "/Config/Labels/com.docker.compose.service")) &&
        DockerEngine::TextAt(container, "/State/Health/Status") == "starting") {
      PromptCheck(container);
    }
  });
}

bool StartOrder::Advance() {
  for (auto next = waits_.begin(); next != waits_.end();) {
    const auto& [name, waits] = *next;
    bool free = true;
    for (const auto& [other, wait] : waits.items()) {
      try {
        free = free && Meets(other, DockerEngine::TextAt(wait, "/condition"));
      } catch (const Error&) {
        if (DockerEngine::At(wait, "/required") != false) throw;
      }
    }
    if (!free) {
      ++next;
      continue;
    }
    keepers_.Release(name);
    for (const std::string& id : project_.containers(name)) {
      releases_[id] = {MonoNow(), NumberAt(Inspect(id), "/State/Health/FailingStreak")};
    }
    waits_.erase(next);
    next = waits_.begin();
  }
  return waits_.empty();
}

bool StartOrder::Meets(const std::string& service, const std::string& condition) {
  if (!IsReleased(service)) return false;
  if (condition == "service_healthy") return IsReady(service);
  if (condition != "service_completed_successfully") return true;
  return std::ranges::all_of(project_.containers(service), [&](const std::string& id) {
    const DockerEngine::Json container = Inspect(id);
    if (HasEnded(container) && NumberAt(container, "/State/ExitCode") != 0) {
      GiveUpOn(service, container);
    }
    return HasEnded(container);
  });
}

bool StartOrder::IsReady(const std::string& service) {
  return IsReleased(service) &&
         std::ranges::all_of(project_.containers(service), [&](const std::string& id) {
           return IsHealthy(service, Inspect(id));
         });
}

bool StartOrder::IsHealthy(const std::string& service, const DockerEngine::Json& container) {
  const std::string health = DockerEngine::TextAt(container, "/State/Health/Status");
  if (HasEnded(container)) {
    if (NumberAt(container, "/State/ExitCode") != 0) GiveUpOn(service, container);
    return true;
  }
  if (health != "unhealthy" && health != "starting") return true;
  if (engine_.podman()) PromptCheck(container);
  if (health == "starting") return false;
  Release& release = releases_[DockerEngine::TextAt(container, "/Id")];
  const int64_t failures = NumberAt(container, "/State/Health/FailingStreak");
  if (MonoNow() - release.at_ns < NumberAt(container, "/Config/Healthcheck/StartPeriod")) {
    release.failures = failures;
  }
  const int64_t retries = NumberAt(container, "/Config/Healthcheck/Retries");
  if (failures - release.failures >= (retries > 0 ? retries : kDefaultRetries)) {
    GiveUpOn(service, container);
  }
  return false;
}

// Podman leaves health checks to the timers of systemd, and without that never runs one.
void StartOrder::PromptCheck(const DockerEngine::Json& container) {
  const std::string id = DockerEngine::TextAt(container, "/Id");
  const int64_t given = NumberAt(container, "/Config/Healthcheck/Interval");
  const int64_t interval = given > 0 ? given : kDefaultInterval;
  Check& check = checks_[id];
  if (MonoNow() < check.next_ns || (check.call && !AwaitReadable(check.call->fd(), 0))) return;
  const DockerEngine::Json& log = DockerEngine::At(container, "/State/Health/Log");
  const auto last =
      log.empty() ? std::nullopt : ParseTime(DockerEngine::TextAt(log.back(), "/End"));
  if (last && WallNow() - *last < interval + kSecond) return;
  check.call =
      engine_.Send(fmt::format("GET {}/containers/{}/healthcheck", DockerEngine::kPodmanApi, id));
  check.next_ns = MonoNow() + interval;
}

void StartOrder::CheckRunning(const std::string& service) {
  for (const std::string& id : project_.containers(service)) {
    const DockerEngine::Json container = Inspect(id);
    if (HasEnded(container)) GiveUpOn(service, container);
  }
}

void StartOrder::GiveUpOn(const std::string& service, const DockerEngine::Json& container) const {
  EngineCall call = engine_.Send(fmt::format("GET /containers/{}/logs?stdout=1&stderr=1&tail=3",
                                             DockerEngine::TextAt(container, "/Id")));
  std::string log = call.AwaitHead().status == 200 ? call.AwaitBody() : "";
  std::string words;
  while (const std::optional<OutputFrame> frame = TakeFrame(log)) words += frame->bytes;
  if (DockerEngine::At(container, "/Config/Tty") == true) words = log;
  words = Trim(words.substr(words.size() - std::min(words.size(), kLastWordsShown)));
  const std::string how =
      HasEnded(container) ? fmt::format("exited with {}", NumberAt(container, "/State/ExitCode"))
                          : "failed its health check";
  throw ServiceFailure(fmt::format("the service {} {}", Printable(service), how), Printable(words));
}

}  // namespace evpack::harness
