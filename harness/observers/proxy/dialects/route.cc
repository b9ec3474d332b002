#include "harness/observers/proxy/dialects/route.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "harness/observers/proxy/dialects/providers.h"
#include "rules/url_path.h"

namespace evpack::harness::dialects {
namespace {

// Takes the first segment off a path that has no leading slash.
std::string_view TakeSegment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(segment.size() + 1, path.size()));
  return segment;
}

// As `v1` or `v1beta1`.
bool IsApiVersion(std::string_view segment) {
  return segment.size() >= 2 && segment.size() <= 10 && segment[0] == 'v' && segment[1] >= '0' &&
         segment[1] <= '9';
}

// Takes off the segments that only say where an API is mounted, and returns any deployment's name.
// They are listed because other APIs end alike, as `/threads/ID/messages` does.
std::string_view TakeMount(std::string_view& path) {
  std::string_view deployment;
  for (std::string_view previous;;) {
    std::string_view rest = path;
    const std::string_view segment = TakeSegment(rest);
    if (segment == "deployments" && previous == "openai" && deployment.empty()) {
      deployment = TakeSegment(rest);
    } else if (IsOneOf(segment, "projects locations publishers accounts")) {
      TakeSegment(rest);
    } else if (segment == "endpoints") {
      if (TakeSegment(rest) != "openapi") return deployment;
    } else if (!IsApiVersion(segment) &&
               !IsOneOf(segment,
                        "api ai openai anthropic gemini google inference compatible-mode paas "
                        "coding backend-api codex client serving-endpoints litellm llm")) {
      return deployment;
    }
    path = rest;
    previous = segment;
  }
}

// `call` is as `MODEL:generateContent`.
std::optional<Route> FindGoogleRoute(std::string_view call, bool of_anthropic) {
  const size_t colon = call.find(':');
  if (colon == 0 || colon == call.npos || call.find('/') != call.npos) return std::nullopt;
  const std::string_view model = call.substr(0, colon);
  const std::string_view verb = call.substr(colon + 1);
  if (IsOneOf(verb, "generateContent streamGenerateContent")) {
    return Route{.read = gemini::Request, .make_tally = gemini::MakeTally, .model = model};
  }
  if (verb == "countTokens") return Route{.read = gemini::CountRequest, .model = model};
  if (!of_anthropic || !IsOneOf(verb, "rawPredict streamRawPredict")) return std::nullopt;
  if (model == "count-tokens") return Route{.read = anthropic::Request};
  return Route{.read = anthropic::Request, .make_tally = anthropic::MakeTally, .model = model};
}

std::optional<Route> FindFixedRoute(std::string_view end) {
  if (end == "chat/completions" || end == "completions") {
    return Route{
        .read = end == "completions" ? openai_chat::CompletionRequest : openai_chat::Request,
        .make_tally = openai_chat::MakeTally,
        .usage_is_optional = true,
        .path_decides = true};
  }
  if (end == "embeddings") {
    return Route{.read = openai_chat::EmbeddingRequest,
                 .make_tally = openai_chat::MakeTally,
                 .path_decides = true};
  }
  if (end == "responses" || end == "responses/compact") {
    return Route{openai_responses::Request, openai_responses::MakeTally};
  }
  if (end == "responses/input_tokens") return Route{openai_responses::Request};
  if (end == "messages") return Route{anthropic::Request, anthropic::MakeTally};
  if (end == "messages/count_tokens") return Route{anthropic::Request};
  return std::nullopt;
}

}  // namespace

std::optional<Route> FindRoute(std::string_view method, std::string_view path) {
  if (!rules::IsPlainUrlPath(path) || path.find_first_of("%;?#") != path.npos) return std::nullopt;
  std::string_view end = path.substr(1);
  const std::string_view deployment = TakeMount(end);
  const std::string_view mount = path.substr(0, path.size() - end.size());
  std::string_view model = end;
  const bool of_models = TakeSegment(model) == "models" && deployment.empty();
  if (method == "GET" || method == "HEAD") {
    if (!of_models || model.find_first_of("/:") != model.npos) return std::nullopt;
    return Route{};
  }
  if (method != "POST") return std::nullopt;
  if (of_models) return FindGoogleRoute(model, mount.ends_with("/publishers/anthropic/"));
  auto route = FindFixedRoute(end);
  if (route) route->model = deployment;
  return route;
}

void ReadQuery(const Route& route, std::string_view query, Offer& offer) {
  if (query.empty()) return;
  for (const std::string_view pair : Split(query.substr(1), '&')) {
    if (pair.empty()) continue;
    const std::string_view key = pair.substr(0, pair.find('='));
    const bool pages = route.read == nullptr &&
                       IsOneOf(key,
                               "limit order after before after_id before_id pageSize pageToken "
                               "page_size page_token client_version");
    // Any other `alt` is an encoding that the meter cannot read.
    const bool known =
        pages || IsOneOf(key, "beta api-version key") || IsOneOf(pair, "alt=sse alt=json");
    // Some servers also split at a semicolon.
    if (!known || pair.find(';') != pair.npos) offer.Unknown("query parameter", key);
  }
}

}  // namespace evpack::harness::dialects
