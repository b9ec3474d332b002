#include "harness/observers/proxy/rules.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "config/sandbox_constraints.h"
#include "harness/observers/proxy/http.h"
#include "rules/exit.h"
#include "rules/internet.h"

namespace evpack::harness {
namespace {

using rules::DestinationSet;
using rules::Host;
using rules::HostPattern;

bool InAny(const std::vector<HostPattern>& ranges, const Host& host) {
  return std::ranges::any_of(ranges, [&](const HostPattern& range) {
    for (unsigned bit = 0; bit < range.bits; ++bit) {
      if ((range.host.address[bit / 8] ^ host.address[bit / 8]) & (0x80 >> bit % 8)) return false;
    }
    return range.host.kind == host.kind;
  });
}

// What rules::IsPublicAddress refuses, as a fence must list it.
constexpr std::array kNotPublic{
    "0.0.0.0/8",     "10.0.0.0/8",   "100.64.0.0/10",  "127.0.0.0/8",   "169.254.0.0/16",
    "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
    "::/3",          "4000::/2",     "8000::/1",       "2001::/32",     "2002::/16"};

DestinationSet SurelyPassing(const v1::Exit& fence) {
  const rules::Bounds bounds = rules::Passes(fence);
  if (!bounds.must.Contains(bounds.may)) {
    Fail("the proxy's `allow` and `deny` are too tangled to combine; write fewer entries");
  }
  return bounds.must;
}

// Counts from 1, and is 0 for none.
size_t FirstThatMeets(const std::vector<DestinationSet>& entries, const DestinationSet& touched) {
  for (size_t index = 0; index < entries.size(); ++index) {
    if (entries[index].Intersects(touched)) return index + 1;
  }
  return 0;
}

bool IsThisMachine(const Host& host) {
  static const std::vector ranges{rules::ParseHostPattern("127.0.0.0/8"),
                                  rules::ParseHostPattern("0.0.0.0/32"),
                                  rules::ParseHostPattern("::/127")};
  return InAny(ranges, host);
}

std::string MissingEntry(const v1::Request& request) {
  if (IsThisMachine(rules::ParseHost(request.host()).value())) {
    return "through the proxy, this address is the host's; for a server in the sandbox, use "
           "`localhost`";
  }
  // What a tunnel will hold is not known yet.
  const bool tunnel = request.method() == "CONNECT" && request.path().empty();
  const std::string entry =
      fmt::format(R"({{hosts: ["{}"], ports: [{}]{}}})", rules::ParseHost(request.host())->text,
                  request.port(), tunnel ? "" : ", methods: [" + Printable(request.method()) + "]");
  return fmt::format("no entry of the proxy's `allow` covers this; in plan.yaml, add {}", entry);
}

v1::Request RequestTo(const Host& host, uint32_t port, const char* method) {
  v1::Request request;
  request.set_host(host.text);
  request.set_port(port);
  request.set_protocol(v1::PROTOCOL_TCP);
  request.set_method(method);
  return request;
}

}  // namespace

std::optional<Endpoint> ParseEndpoint(const std::string& text) {
  const std::optional<HttpTarget> target = ParseTarget({.method = "CONNECT", .target = text});
  const std::optional<Host> address = target ? rules::ParseHost(target->host) : std::nullopt;
  if (!target || !address || address->kind == Host::Kind::kName) return std::nullopt;
  return Endpoint{*address, target->port};
}

bool IsThisMachine(const std::string& host) {
  const std::optional<Host> parsed = rules::ParseHost(host);
  return parsed && IsThisMachine(*parsed);
}

bool MayOpenTls(const v1::Sandbox::Proxy& settings) {
  const auto narrow = [](const v1::Destinations& entry) {
    return !entry.methods().empty() || !entry.paths().empty();
  };
  return settings.learn() || !settings.secrets().empty() || !settings.models().empty() ||
         std::ranges::any_of(settings.allow(), narrow) ||
         std::ranges::any_of(settings.deny(), narrow);
}

ProxyRules::ProxyRules(const std::string& name, const v1::Sandbox::Proxy& settings) {
  fence_.set_name(name);
  fence_.set_channel(v1::Exit::PROXY);
  AddRules(v1::ACTION_DENY, settings.deny());
  AddRules(v1::ACTION_ALLOW, settings.allow());
  fence_.set_otherwise(v1::ACTION_DENY);
  passes_ = planned_ = SurelyPassing(fence_);
  if (settings.learn()) AddLearning();
  for (const v1::Sandbox::Proxy::Route& route : settings.routes()) AddRoute(route);
  for (const v1::Sandbox::Proxy::Model& model : settings.models()) {
    models_.emplace(model.host(), model);
    always_opened_.insert(model.host());
  }
  for (const v1::Sandbox::Proxy::Secret& secret : settings.secrets()) {
    always_opened_.insert(secret.hosts().begin(), secret.hosts().end());
  }
  for (const std::string& range : settings.private_ranges()) {
    private_ranges_.push_back(rules::ParseHostPattern(range));
    if (private_ranges_.back().kind != HostPattern::Kind::kRange) {
      Fail("`{}` in the proxy's `private_ranges` is a name; write a range such as `10.0.0.0/8`",
           Printable(range));
    }
  }
}

void ProxyRules::AddRules(v1::Action action,
                          const google::protobuf::RepeatedPtrField<v1::Destinations>& entries) {
  for (const v1::Destinations& entry : entries) {
    (action == v1::ACTION_DENY ? denied_ : allowed_).push_back(DestinationSet::Of(entry));
    v1::Rule& rule = *fence_.add_rules();
    rule.set_action(action);
    *rule.add_match() = entry;
  }
}

// The first rule that matches decides, so `allow` may still name a private address.
void ProxyRules::AddLearning() {
  learns_ = true;
  v1::Rule& special = *fence_.add_rules();
  special.set_action(v1::ACTION_DENY);
  special.add_match()->mutable_hosts()->Add(kNotPublic.begin(), kNotPublic.end());
  v1::Rule& rest = *fence_.add_rules();
  rest.set_action(v1::ACTION_ALLOW);
  v1::Destinations& anywhere = *rest.add_match();
  for (const char* hosts : {"**", "0.0.0.0/0", "2000::/3"}) anywhere.add_hosts(hosts);
  passes_ = SurelyPassing(fence_);
}

void ProxyRules::AddRoute(const v1::Sandbox::Proxy::Route& route) {
  const std::optional<Host> host = rules::ParseHost(route.host());
  if (!host || host->kind != Host::Kind::kName) {
    Fail("the proxy has a route for `{}`; write one name, such as `mirror.example`",
         Printable(route.host()));
  }
  const std::optional<Endpoint> to = ParseEndpoint(route.to());
  if (!to) {
    Fail("the proxy routes {} to `{}`; write an address and a port, such as `127.0.0.1:8080`",
         host->text, Printable(route.to()));
  }
  if (!routes_.emplace(host->text, *to).second) {
    Fail("the proxy has two routes for {}; remove one", host->text);
  }
}

bool ProxyRules::Passes(const v1::Request& request) const {
  const std::optional<DestinationSet> touched = DestinationSet::Touched(request);
  return touched && passes_.Contains(*touched);
}

bool ProxyRules::Plans(const v1::Request& request) const {
  const std::optional<DestinationSet> touched = DestinationSet::Touched(request);
  return touched && planned_.Contains(*touched);
}

bool ProxyRules::Denies(const v1::Request& request) const {
  const std::optional<DestinationSet> touched = DestinationSet::Touched(request);
  return touched && FirstThatMeets(denied_, *touched) > 0;
}

bool ProxyRules::Opens(const Host& host, uint32_t port) const {
  const v1::Request anything = RequestTo(host, port, "");
  const std::optional<DestinationSet> touched = DestinationSet::Touched(anything);
  return touched && passes_.Intersects(*touched) &&
         (always_opened_.contains(host.text) || Denies(anything) ||
          !Passes(RequestTo(host, port, "CONNECT")));
}

bool ProxyRules::OpensToLearn(const Host& host, uint32_t port) const {
  const v1::Request tunnel = RequestTo(host, port, "CONNECT");
  return learns_ && host.kind == Host::Kind::kName && Passes(tunnel) && !Plans(tunnel);
}

const v1::Sandbox::Proxy::Model* ProxyRules::ModelAt(const Host& host) const {
  const auto model = models_.find(host.text);
  return model == models_.end() ? nullptr : &model->second;
}

bool ProxyRules::TakesSecretsInTheClear(const Host& host) const {
  const Endpoint* route = Route(host);
  return IsThisMachine(route != nullptr ? route->address : host) && !Opens(host, 443);
}

std::string ProxyRules::Check(const v1::Request& request) const {
  const std::optional<DestinationSet> touched = DestinationSet::Touched(request);
  if (!touched) {
    throw Refusal{400, "ambiguous host", "the host is malformed, or could be read in two ways"};
  }
  if (planned_.Contains(*touched)) {
    return fmt::format("allow {}", FirstThatMeets(allowed_, *touched));
  }
  if (learns_ && passes_.Contains(*touched)) return config::kLearntLabel;
  if (const size_t entry = FirstThatMeets(denied_, *touched)) {
    throw Refusal{403, fmt::format("deny {}", entry),
                  fmt::format("entry {} of the proxy's `deny` in plan.yaml covers this", entry)};
  }
  throw Refusal{403, "not allowed", MissingEntry(request)};
}

bool ProxyRules::MayFollow(const v1::Request& request) const {
  return !learns_ || private_ranges_.empty() || Plans(request);
}

void ProxyRules::CheckResolved(const Host& address, const v1::Request& request) const {
  if (rules::IsPublicAddress(address)) return;
  if (learns_ && !Plans(request)) {
    throw Refusal{
        403, "private address",
        "the name resolves to an address that is not public, and `learn` leads to none; in "
        "plan.yaml, give it a route, or an entry of `allow` and of `private_ranges`"};
  }
  if (InAny(private_ranges_, address)) return;
  // The address itself would tell the agent about the host's network.
  throw Refusal{403, "private address",
                "the name resolves to an address that is not public; in plan.yaml, add its range "
                "to the proxy's `private_ranges`, or give the name a route"};
}

const Endpoint* ProxyRules::Route(const Host& host) const {
  const auto route = routes_.find(host.text);
  return route == routes_.end() ? nullptr : &route->second;
}

}  // namespace evpack::harness
