#include "harness/runtimes/docker/events.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/runtimes/docker/probe_container.h"

namespace evpack::harness {

EngineEvents::EngineEvents(const DockerEngine& engine, bool entries) : engine_(engine) {
  // Docker says `exec_start: COMMAND`, and Podman `exec`.
  const std::string filters =
      fmt::format(R"({{"event":["connect","disconnect","mount","start"{}]}})",
                  entries ? R"(,"exec_start","exec","extract-to-dir")" : "");
  // The engine answers before it subscribes, and `since` covers the time between.
  const int64_t now = WallNow();
  request_ = fmt::format("GET /events?since={}.{:09}&filters={}", now / kSecond, now % kSecond,
                         DockerEngine::Escape(filters));
  stream_ = engine.Send(request_);
  if (stream_->AwaitHead().status != 200) {
    Fail("{}: the Docker engine refused to report its events", Printable(engine.socket()));
  }
}

std::vector<EngineEvents::Event> EngineEvents::Take() {
  try {
    if (stream_ && !stream_->TakeBody(partial_)) stream_.reset();
  } catch (const Error&) {
    stream_.reset();
  }
  std::vector<Event> events;
  for (size_t end = partial_.find('\n'); end != partial_.npos; end = partial_.find('\n')) {
    Parse(partial_.substr(0, end), events);
    partial_.erase(0, end + 1);
  }
  for (const std::string_view line : Split(late_, '\n')) {
    if (!line.empty()) Parse(std::string(line), events);
  }
  late_.clear();
  return events;
}

void EngineEvents::CatchUp() {
  try {
    if (engine_.podman()) late_ = engine_.Call(request_ + "&stream=false");
  } catch (const Error&) {
    stream_.reset();
  }
}

void EngineEvents::Parse(const std::string& line, std::vector<Event>& events) {
  const auto event = nlohmann::json::parse(line, nullptr, false);
  const auto text = [&](const std::string& pointer) {
    return DockerEngine::TextAt(event, pointer);
  };
  // An error in the middle of the stream is an object too.
  if (text("/Type").empty()) stream_.reset();
  const std::string what = text("/Type") + " " + text("/Action");
  Event made{.container = text("/Actor/Attributes/container"), .object = text("/Actor/ID")};
  if (engine_.podman() || what.starts_with("container ")) {
    made = {.container = text("/Actor/ID"), .object = text("/Actor/Attributes/network")};
  }
  if (const auto& time = DockerEngine::At(event, "/timeNano"); time.is_number_integer()) {
    made.wall_ns = time;
  }
  made.ours = !text(std::string("/Actor/Attributes/") + ProbeContainer::kLabel).empty();
  if (what == "network connect") {
    made.kind = Event::kJoined;
  } else if (what == "network disconnect") {
    made.kind = Event::kLeft;
  } else if (what == "volume mount" && !engine_.podman()) {
    made.kind = Event::kMounted;
  } else if (what == "container extract-to-dir") {
    made.kind = Event::kCopy;
  } else if (what == "container exec" || what.starts_with("container exec_start")) {
    made.kind = Event::kCommand;
    if (const size_t colon = what.find(':'); colon != what.npos) {
      made.command = Trim(std::string_view(what).substr(colon + 1));
    }
  } else if (what != "container start") {
    return;
  }
  if (engine_.podman() &&
      !given_.insert(fmt::format("{} {} {}", made.wall_ns, what, made.container)).second) {
    return;
  }
  events.push_back(std::move(made));
}

}  // namespace evpack::harness
