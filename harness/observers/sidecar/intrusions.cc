#include "harness/observers/sidecar/intrusions.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {

Intrusions::Intrusions(const DockerEngine& engine) {
  // Docker says `exec_start: COMMAND`, and Podman `exec`.
  constexpr std::string_view kFilters =
      R"({"event":["exec_start","exec","extract-to-dir","start","connect"]})";
  const int64_t now = WallNow();
  stream_ = engine.Send(fmt::format("GET /events?since={}.{:09}&filters={}", now / kSecond,
                                    now % kSecond, DockerEngine::Escape(kFilters)));
  if (stream_->AwaitHead().status != 200) {
    Fail("{}: the Docker engine refused to report its events", Printable(engine.socket()));
  }
}

std::vector<Intrusions::Event> Intrusions::Take() {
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
    const std::string action = DockerEngine::TextAt(event, "/Action");
    const std::string actor = DockerEngine::TextAt(event, "/Actor/ID");
    constexpr std::string_view kExec = "exec_start:";
    if (action.starts_with(kExec)) {
      events.push_back({Event::kCommand, actor, std::string(Trim(action.substr(kExec.size())))});
    } else if (action == "exec" || action == "exec_start") {
      events.push_back({Event::kCommand, actor, ""});
    } else if (action == "extract-to-dir" || action == "start") {
      events.push_back({action == "start" ? Event::kStart : Event::kCopy, actor, ""});
    } else if (action == "connect") {
      const std::string joined = DockerEngine::TextAt(event, "/Actor/Attributes/container");
      events.push_back({Event::kJoin, joined.empty() ? actor : joined, ""});
    }
  }
  return events;
}

std::optional<std::string> Intrusions::HealthCheckOf(const DockerEngine::Json& container) {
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

}  // namespace evpack::harness
