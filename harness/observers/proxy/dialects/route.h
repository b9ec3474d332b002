#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "harness/observers/proxy/dialects/json.h"
#include "harness/observers/proxy/dialects/meter.h"
#include "harness/observers/proxy/dialects/tools.h"

namespace evpack::harness::dialects {

// What a method and a path ask for.
struct Route {
  // Null if the request has no body.
  void (*read)(const Json& body, Offer& offer) = nullptr;
  // Null if it spends nothing.
  std::unique_ptr<Tally> (*make_tally)(const Json& request) = nullptr;
  // A stream reports its usage only if asked to.
  bool usage_is_optional = false;
  // The model or the deployment that the path names, as a view of it.
  std::string_view model;
  // The provider ignores the model in the body if the path names one.
  bool path_decides = false;
};

std::optional<Route> FindRoute(std::string_view method, std::string_view path);

// Reports the first parameter that is not known.
void ReadQuery(const Route& route, std::string_view query, Offer& offer);

}  // namespace evpack::harness::dialects
