#include "harness/observers/proxy/dialects/dialects.h"

#include <utility>

#include "base/error.h"
#include "harness/observers/proxy/dialects/json.h"
#include "harness/observers/proxy/dialects/meter.h"
#include "harness/observers/proxy/dialects/route.h"
#include "harness/observers/proxy/dialects/tools.h"

namespace evpack::harness::dialects {
namespace {

constexpr JsonLimits kRequestLimits = {.depth = 128, .values = 1'000'000};

void ReadModelName(std::string_view name, Offer& offer) {
  if (!IsName(name)) {
    Fail("the model's name must be 1 to {} letters, digits or any of _.:/@+~-", kMostNameBytes);
  }
  offer.Model(name);
}

std::string_view ReadModel(const Route& route, const Json& body, Offer& offer) {
  const std::string_view named = TextAt(body, "model");
  if (Has(body, "model")) ReadModelName(named, offer);
  if (route.model.empty()) {
    if (named.empty() && route.make_tally != nullptr) Fail("the request names no model");
    return named;
  }
  ReadModelName(route.model, offer);
  if (!route.path_decides && !named.empty() && named != route.model &&
      named != fmt::format("models/{}", route.model)) {
    offer.Unknown("second model", named);
  }
  return route.model;
}

bool StreamsWithoutUsage(const Json& body) {
  return At(body, "stream") == true && At(At(body, "stream_options"), "include_usage") != true;
}

std::string AskingForUsage(std::string_view body) {
  const std::string_view options = MemberText(body, "stream_options");
  return WithMember(body, "stream_options",
                    WithMember(options.starts_with('{') ? options : "{}", "include_usage", "true"));
}

void ReadRequestBody(const Route& route, ModelRequest& request, Offer& offer) {
  const Json body = ReadObject(request.body, kRequestLimits);
  request.model = ReadModel(route, body, offer);
  route.read(body, offer);
  if (route.make_tally == nullptr) return;
  const bool edits = route.usage_is_optional && StreamsWithoutUsage(body);
  if (edits) request.body = AskingForUsage(request.body);
  request.meter = MakeMeter(route.make_tally(body), edits);
}

}  // namespace
}  // namespace evpack::harness::dialects

namespace evpack::harness {

bool IsModelCall(std::string_view method, std::string_view path) {
  const auto route = dialects::FindRoute(method, path);
  return route && route->make_tally != nullptr;
}

ModelRequest ReadModelRequest(std::string_view method, std::string_view path,
                              std::string_view query, std::string body) {
  if (body.size() > kMostModelBytes) Fail("the body is over {} MiB", kMostModelBytes >> 20);
  ModelRequest request{.body = std::move(body)};
  dialects::Offer offer;
  if (const auto route = dialects::FindRoute(method, path)) {
    dialects::ReadQuery(*route, query, offer);
    if (route->read != nullptr) {
      dialects::ReadRequestBody(*route, request, offer);
    } else if (!request.body.empty()) {
      offer.Unknown("body of the request", fmt::format("{} {}", method, path));
    }
  } else {
    offer.Unknown("request", fmt::format("{} {}", method, path));
  }
  request.offered = offer.Tools();
  request.unknown = offer.unknown();
  return request;
}

}  // namespace evpack::harness
