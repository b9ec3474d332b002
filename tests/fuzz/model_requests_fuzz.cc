// The input is a byte that picks a path, and a request's body. If it starts with `/`, its first
// line is the path and the query.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "rules/host.h"
#include "tests/fuzz/model_target.h"
#include "tests/fuzz/target.h"

namespace evpack::fuzz {
namespace {

void CheckOffered(const std::vector<v1::Tool>& offered) {
  std::set<std::pair<int, std::string>> seen;
  for (const v1::Tool& tool : offered) {
    Require(IsShortName(tool.name()), "a tool has a short name");
    Require(seen.emplace(tool.site(), tool.name()).second, "a tool is offered once");
    Require(tool.site() == v1::Tool::PROVIDER || tool.reaches().empty(),
            "only a provider's tool reaches anything");
    size_t hosts = 0;
    for (const v1::Destinations& group : tool.reaches()) {
      Require(!group.hosts().empty(), "what is reached has hosts");
      for (const std::string& host : group.hosts()) {
        const auto pattern = Attempt([&] { return rules::ParseHostPattern(host); });
        Require(pattern && ++hosts <= 64, "a tool reaches at most 64 valid patterns");
      }
    }
  }
}

}  // namespace

void Check(std::string_view input) {
  if (input.empty()) return;
  std::string_view target = ModelPath(input.front());
  size_t start = 1;
  if (input.front() == '/') {
    target = input.substr(0, input.find('\n'));
    start = target.size();
  }
  const std::string_view path = target.substr(0, target.find('?'));
  const auto read = [&](const std::string& body) {
    return Attempt(
        [&] { return harness::ReadModelRequest("POST", path, target.substr(path.size()), body); });
  };
  const std::string body(input.substr(start));
  const auto request = read(body);
  if (!request) return;
  CheckOffered(request->offered);
  Require(Printable(request->unknown) == request->unknown, "what is unknown is printable");
  Require((request->meter != nullptr) == harness::IsModelCall("POST", path), "a call has a meter");
  Require(!request->meter || IsShortName(request->model), "a call names its model");
  const bool edits = request->meter && request->meter->edits();
  Require(edits == (request->body != body), "a meter edits only if its request was edited");
  if (!edits) return;

  auto expected = nlohmann::json::parse(body);
  expected["stream_options"]["include_usage"] = true;
  Require(nlohmann::json::parse(request->body) == expected, "an edit only asks for usage");
  const auto again = read(request->body);
  Require(again && again->body == request->body && again->model == request->model &&
              again->unknown == request->unknown &&
              Serialized(again->offered) == Serialized(request->offered),
          "an edited request reads back the same");
}

}  // namespace evpack::fuzz
