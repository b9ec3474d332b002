#include "harness/runtimes/docker/events.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {

EngineEvents::EngineEvents(const DockerEngine& engine) {
  constexpr std::string_view kFilters = R"({"event":["connect","disconnect","mount","start"]})";
  // The engine answers before it subscribes, and `since` covers the time between.
  const int64_t now = WallNow();
  stream_ = engine.Send(fmt::format("GET /events?since={}.{:09}&filters={}", now / kSecond,
                                    now % kSecond, DockerEngine::Escape(kFilters)));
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
    const auto event = nlohmann::json::parse(partial_.substr(0, end), nullptr, false);
    partial_.erase(0, end + 1);
    if (!event.is_object()) stream_.reset();
    const auto text = [&](const char* pointer) { return DockerEngine::TextAt(event, pointer); };
    const std::string what = text("/Type") + " " + text("/Action");
    const std::string actor = text("/Actor/ID");
    const std::string container = text("/Actor/Attributes/container");
    if (what == "network connect") events.push_back({Event::kJoined, container, actor});
    if (what == "network disconnect") events.push_back({Event::kLeft, container, actor});
    if (what == "volume mount") events.push_back({Event::kMounted, container, actor});
    if (what == "container start") events.push_back({Event::kStarted, actor, ""});
  }
  return events;
}

}  // namespace evpack::harness
