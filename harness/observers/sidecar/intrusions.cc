#include "harness/observers/sidecar/intrusions.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness {
namespace {

std::string IntrusionsSince(int64_t wall_ns) {
  // Docker says `exec_start: COMMAND`, and Podman `exec`.
  constexpr std::string_view kFilters =
      R"({"event":["exec_start","exec","extract-to-dir","start","connect"]})";
  return fmt::format("GET /events?since={}.{:09}&filters={}", wall_ns / kSecond, wall_ns % kSecond,
                     DockerEngine::Escape(kFilters));
}

std::optional<Intrusions::Event> IntrusionOf(const nlohmann::json& told) {
  using Intrusion = Intrusions::Event;
  constexpr std::string_view kExec = "exec_start:";
  const std::string action = DockerEngine::TextAt(told, "/Action");
  Intrusion event{.container = DockerEngine::TextAt(told, "/Actor/ID")};
  if (const auto& time = DockerEngine::At(told, "/timeNano"); time.is_number_integer()) {
    event.wall_ns = time;
  }
  if (action.starts_with(kExec)) {
    event.command = Trim(std::string_view(action).substr(kExec.size()));
  } else if (action == "extract-to-dir" || action == "start") {
    event.kind = action == "start" ? Intrusion::kStart : Intrusion::kCopy;
  } else if (action == "connect") {
    event.kind = Intrusion::kJoin;
    const std::string joined = DockerEngine::TextAt(told, "/Actor/Attributes/container");
    if (!joined.empty()) event.container = joined;
  } else if (action != "exec" && action != "exec_start") {
    return std::nullopt;
  }
  return event;
}

}  // namespace

Intrusions::Intrusions(const DockerEngine& engine)
    : engine_(engine), stream_(engine.Send(IntrusionsSince(WallNow()))) {
  if (stream_->AwaitHead().status != 200) {
    Fail("{}: the Docker engine refused to report its events", Printable(engine.socket()));
  }
}

void Intrusions::CatchUp(int64_t since_wall_ns) {
  try {
    if (engine_.podman()) late_ = engine_.Call(IntrusionsSince(since_wall_ns) + "&stream=false");
  } catch (const Error&) {
    stream_.reset();
  }
}

std::vector<Intrusions::Event> Intrusions::Take() {
  try {
    if (stream_ && !stream_->TakeBody(partial_)) stream_.reset();
  } catch (const Error&) {
    stream_.reset();
  }
  const size_t whole = partial_.rfind('\n') + 1;
  const std::string lines = partial_.substr(0, whole) + std::exchange(late_, "");
  partial_.erase(0, whole);
  std::vector<Event> events;
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.empty()) continue;
    const auto told = nlohmann::json::parse(line, nullptr, false);
    // An error in the middle of the stream is an object too.
    if (DockerEngine::TextAt(told, "/Type").empty()) stream_.reset();
    if (std::optional<Event> event = IntrusionOf(told)) events.push_back(*std::move(event));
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
