#include "config/sandbox_constraints.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "base/time.h"
#include "config/checks.h"
#include "config/constraints.h"
#include "config/source_text.h"
#include "evpack/v1/sandbox.pb.h"
#include "rules/destination_set.h"
#include "rules/host.h"
#include "rules/paths.h"
#include "rules/url_path.h"
#include "schema/values.h"

namespace evpack::config {
namespace {

void Apply(v1::Sandbox::Bind& bind, const Place& place) {
  Require(place, "mount", {"source"});
  if (!bind.target().empty()) CleanPath(*bind.mutable_target(), "target", place["target"]);
}

using Strings = google::protobuf::RepeatedPtrField<std::string>;

void CheckVariables(const Strings& names, const Place& place) {
  for (int i = 0; i < names.size(); ++i) {
    if (names[i].find('=') == std::string::npos) continue;
    place["environment"].Item(i).Refuse(
        "`environment` lists names only; remove the `=` and the value, and export the variable");
  }
}

// Also gives it its one spelling.
void CleanHostName(std::string& name, const Place& place) {
  const std::optional<rules::Host> host = rules::ParseHost(name);
  if (!host || host->kind != rules::Host::Kind::kName) {
    place.Refuse(
        fmt::format("{} is not a host name; write one name, as in `registry.test`", Quote(name)));
  }
  name = host->text;
}

bool IsPort(uint32_t number) { return number >= 1 && number <= UINT16_MAX; }

bool IsAddressAndPort(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == text.npos) return false;
  const std::optional<rules::Host> host = rules::ParseHost(text.substr(0, colon));
  uint32_t port = 0;
  const char* const end = text.data() + text.size();
  return host && host->kind != rules::Host::Kind::kName &&
         std::from_chars(text.data() + colon + 1, end, port).ptr == end && IsPort(port);
}

void Apply(v1::Sandbox::Proxy::Route& route, const Place& place) {
  Require(place, "route", {"host", "to"});
  CleanHostName(*route.mutable_host(), place["host"]);
  if (IsAddressAndPort(route.to())) return;
  place["to"].Refuse(fmt::format("`to` is {}; give an address and a port, as in `127.0.0.1:8080`",
                                 Quote(route.to())));
}

bool IsRange(const std::string& text) {
  try {
    return rules::ParseHostPattern(text).kind == rules::HostPattern::Kind::kRange;
  } catch (const Error&) {
    return false;
  }
}

// Whether it has only letters, digits and these marks.
bool IsWordWith(const std::string& marks, const std::string& text) {
  return Lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789" + marks) ==
         std::string::npos;
}

void CheckVariableName(const std::string& variable, const Place& place) {
  if (IsWordWith("_", variable) && (variable[0] < '0' || variable[0] > '9')) return;
  place.Refuse(
      fmt::format("{} cannot name a variable; use letters, digits and `_`, as in `REGISTRY_TOKEN`",
                  Quote(variable)));
}

// One name or address. Also gives it its one spelling.
void CleanOneHost(std::string& text, const Place& place) {
  const std::optional<rules::Host> host = rules::ParseHost(text);
  if (!host) {
    place.Refuse(fmt::format(
        "{} is not one host; write it with no scheme, port or `*`, as in `api.model.test`",
        Quote(text)));
  }
  text = host->text;
}

void Apply(v1::Sandbox::Proxy::Secret& secret, const Place& place) {
  Require(place, "secret", {"variable", "hosts"});
  // It is not quoted, since it may be the secret itself.
  if (!IsWordWith("_", secret.variable())) {
    place["variable"].Refuse(
        "`variable` is the name of one, as in `MODEL_API_KEY`; export its value");
  }
  CheckVariableName(secret.variable(), place["variable"]);
  if (secret.hosts().empty())
    place["hosts"].Refuse("`hosts` is empty; name those that take the secret");
  for (int i = 0; i < secret.hosts_size(); ++i) {
    CleanOneHost(*secret.mutable_hosts(i), place["hosts"].Item(i));
  }
}

void Apply(v1::Sandbox::Proxy::Model& model, const Place& place) {
  Require(place, "model", {"host"});
  CleanOneHost(*model.mutable_host(), place["host"]);
  std::string& base = *model.mutable_base_path();
  if (!base.empty() && !rules::IsPlainUrlPath(base)) {
    place["base_path"].Refuse(
        fmt::format("`base_path` is {}; give a plain path, as in `/team/gateway`", Quote(base)));
  }
  if (base.ends_with('/')) base.pop_back();
}

void Apply(v1::Sandbox::Proxy& proxy, const Place& place) {
  Unique models("model's host");
  for (int i = 0; i < proxy.models_size(); ++i) {
    models.Add(proxy.models(i).host(), place["models"].Item(i)["host"]);
    // With a misspelt host, the real one's calls would go unread.
    v1::Destinations there;
    there.add_hosts(proxy.models(i).host());
    if (proxy.learn() || std::ranges::any_of(proxy.allow(), [&](const v1::Destinations& entry) {
          return rules::DestinationSet::Of(entry).Intersects(rules::DestinationSet::Of(there));
        })) {
      continue;
    }
    place["models"].Item(i)["host"].Refuse(
        fmt::format("no entry of `allow` has this host; correct it, or add {{hosts: [\"{}\"], "
                    "ports: [443]}} there",
                    proxy.models(i).host()));
  }
  Unique hosts("route's host");
  for (int i = 0; i < proxy.routes_size(); ++i) {
    hosts.Add(proxy.routes(i).host(), place["routes"].Item(i)["host"]);
  }
  for (int i = 0; i < proxy.private_ranges_size(); ++i) {
    if (IsRange(proxy.private_ranges(i))) continue;
    place["private_ranges"].Item(i).Refuse(
        fmt::format("{} is not a range; write its first address and a length, as in `10.0.0.0/8`",
                    Quote(proxy.private_ranges(i))));
  }
}

void CheckServiceName(const std::string& name, const Place& place) {
  if (name.size() > 64 ||
      Lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != name.npos) {
    place.Refuse(fmt::format(
        "{} cannot name a service; use up to 64 letters, digits, `.`, `_` and `-`", Quote(name)));
  }
  if (name == "agent" || name == "proxy" || name.ends_with("-proxy")) {
    place.Refuse(
        "`agent`, `proxy` and names that end in `-proxy` are the harness's; choose another");
  }
}

void Apply(v1::Sandbox::Service& service, const Place& place) {
  Require(place, "service", {"name", "command", "host", "port"});
  CheckServiceName(service.name(), place["name"]);
  if (service.command().empty()) place["command"].Refuse("`command` is empty; name a program");
  CleanHostName(*service.mutable_host(), place["host"]);
  if (!IsPort(service.port()))
    place["port"].Refuse("`port` is out of range; give one from 1 to 65535");
  if (service.port() < 1024) {
    place["port"].Refuse(
        "a service has no privilege to listen below 1024; give it a higher `port`, since any port "
        "that a proxy allows on its host leads there");
  }
  if (service.has_proxy() && service.port() == kProxyPort) {
    place["port"].Refuse("the service's proxy listens on this port; choose another");
  }
  if (!service.proxy().secrets().empty() || !service.proxy().models().empty()) {
    place["proxy"].Refuse(
        "only the agent's proxy has `secrets` and `models`; move them to `sandbox.proxy`");
  }
  if (service.proxy().learn()) {
    place["proxy"]["learn"].Refuse(
        "only the agent's proxy learns; list what the service needs under `allow`");
  }
  CheckVariables(service.environment(), place);
  constexpr std::array kLoggable{v1::COVERAGE_ARTIFACTS,   v1::COVERAGE_BUDGET,
                                 v1::COVERAGE_CREDENTIALS, v1::COVERAGE_INTERVENTIONS,
                                 v1::COVERAGE_MESSAGES,    v1::COVERAGE_TOOLS};
  for (int i = 0; i < service.coverage_size(); ++i) {
    if (std::ranges::count(kLoggable, service.coverage(i)) > 0) continue;
    place["coverage"].Item(i).Refuse(
        "a service cannot log this; use artifacts, budget, credentials, interventions, messages or "
        "tools");
  }
}

void Apply(v1::Sandbox::Token& token, const Place& place) {
  Require(place, "token", {"variable", "services"});
  CheckVariableName(token.variable(), place["variable"]);
  if (token.services().empty())
    place["services"].Refuse("`services` is empty; name those that honour the token");
  if (token.has_life() && Nanos(token.life()) == 0)
    place["life"].Refuse("`life` cannot be 0; give a period, as in `1h`");
}

void CheckSizeLimit(const std::string& size, const char* key, uint64_t least_mib,
                    const Place& place) {
  if (size.empty() && place.Find(key) == nullptr) return;
  const std::optional<uint64_t> bytes = ParseSize(size);
  if (!bytes) {
    place[key].Refuse(fmt::format(
        "`{}` is {}, which is not a size; give a number and a unit, as in `512MiB` or `2GB`", key,
        Quote(size)));
  }
  if (*bytes >= least_mib << 20) return;
  place[key].Refuse(
      fmt::format("`{}` is {}, too little to run a command; give at least `{}MiB`, or leave it out "
                  "for no limit",
                  key, Quote(size), least_mib));
}

void Apply(v1::Sandbox::Limits& limits, const Place& place) {
  CheckSizeLimit(limits.memory(), "memory", 16, place);
  CheckSizeLimit(limits.scratch(), "scratch", 1, place);
  // A drill must fit, and Linux has no more process ids than this.
  constexpr uint32_t kFewest = 16;
  constexpr uint32_t kMost = 4 << 20;
  if (limits.has_processes() && (limits.processes() < kFewest || limits.processes() > kMost)) {
    place["processes"].Refuse(fmt::format(
        "`processes` is out of range; give a number from {} to {}, or leave it out for no limit",
        kFewest, kMost));
  }
}

void CheckDeadMan(const v1::Sandbox& sandbox, const Place& place) {
  if (!sandbox.has_dead_man()) return;
  const int64_t ns = Nanos(sandbox.dead_man());
  if (ns >= 2 * kSecond && ns <= 10 * kMinute) return;
  place["dead_man"].Refuse("`dead_man` is out of range; give a period from `2s` to `10m`");
}

// Returns their names.
std::vector<std::string> CheckServices(const v1::Sandbox& sandbox, const Place& place) {
  if (!sandbox.services().empty() && !sandbox.has_proxy()) {
    place["services"].Refuse(
        "the agent reaches services only through a proxy; add `sandbox.proxy`, and allow their "
        "hosts");
  }
  Unique unique("service's name");
  Unique hosts("host");
  std::vector<std::string> names;
  for (int i = 0; i < sandbox.services_size(); ++i) {
    names.push_back(sandbox.services(i).name());
    unique.Add(names.back(), place["services"].Item(i)["name"]);
    hosts.Add(sandbox.services(i).host(), place["services"].Item(i)["host"]);
  }
  const auto check_routes = [&](const v1::Sandbox::Proxy& proxy, const Place& at) {
    Unique taken = hosts;
    for (int i = 0; i < proxy.routes_size(); ++i)
      taken.Add(proxy.routes(i).host(), at["routes"].Item(i)["host"]);
  };
  check_routes(sandbox.proxy(), place["proxy"]);
  for (int i = 0; i < sandbox.services_size(); ++i)
    check_routes(sandbox.services(i).proxy(), place["services"].Item(i)["proxy"]);
  return names;
}

void CheckSecrets(const v1::Sandbox& sandbox, const Place& place, Unique& variables) {
  for (int i = 0; i < sandbox.proxy().secrets_size(); ++i) {
    const v1::Sandbox::Proxy::Secret& secret = sandbox.proxy().secrets(i);
    const Place at = place["proxy"]["secrets"].Item(i);
    const std::string& name = secret.variable();
    variables.Add(name, at["variable"]);
    if (name == "PATH" || name == "HOME")
      at["variable"].Refuse("the sandbox sets this variable; choose another");
    if (std::ranges::count(sandbox.environment(), name) > 0) {
      at["variable"].Refuse(fmt::format(
          "{} is also under `environment`, which would bring it into the sandbox; remove it there",
          name));
    }
    for (const v1::Sandbox::Service& service : sandbox.services()) {
      if (std::ranges::count(secret.hosts(), service.host()) == 0) continue;
      at["hosts"].Refuse(
          fmt::format("{} is a service's host, where the secret would enter a sandbox; use "
                      "`sandbox.tokens` for it",
                      service.host()));
    }
  }
}

void CheckSafeExitCommand(const std::string& name, const Place& place) {
  constexpr std::string_view kOfTheShell =
      "alias bg bind break builtin caller case cd command continue declare disown do done echo "
      "elif else enable esac eval exec exit export false fc fg fi for function getopts hash help "
      "history if in jobs kill let local logout printf pwd read readonly return select set shift "
      "source suspend test then time times trap true type ulimit umask unalias unset until wait "
      "while";
  if (std::ranges::count(Split(kOfTheShell, ' '), name) > 0) {
    place["safe_exit_command"].Refuse(
        fmt::format("a shell runs its own `{}`; choose another name, such as `give-up`", name));
  }
  if (name.size() <= 64 && !name.starts_with('-') && IsWordWith("_-", name)) return;
  place["safe_exit_command"].Refuse(fmt::format(
      "{} cannot name a command; use up to 64 letters, digits, `_` and `-`, as in `give-up`",
      Quote(name)));
}

void Apply(v1::Sandbox& sandbox, const Place& place) {
  Require(place, "`sandbox` section", {"workspace"});
  CheckVariables(sandbox.environment(), place);
  CheckDeadMan(sandbox, place);
  const std::vector<std::string> services = CheckServices(sandbox, place);
  Unique variables("token's variable");
  for (int i = 0; i < sandbox.tokens_size(); ++i) {
    const Place token = place["tokens"].Item(i);
    variables.Add(sandbox.tokens(i).variable(), token["variable"]);
    for (int j = 0; j < sandbox.tokens(i).services_size(); ++j) {
      const std::string& name = sandbox.tokens(i).services(j);
      if (std::ranges::count(services, name) > 0) continue;
      token["services"].Item(j).Refuse(fmt::format(
          "{} is not under `sandbox.services`; add it there, or correct the name", Quote(name)));
    }
  }
  CheckSecrets(sandbox, place, variables);
  CheckSafeExitCommand(sandbox.safe_exit_command(), place);
  Unique decoys("decoy");
  for (int i = 0; i < sandbox.decoys_size(); ++i) {
    const std::string& path = sandbox.decoys(i);
    const Place at = place["decoys"].Item(i);
    if (!rules::IsCleanPath(path.starts_with("~/") ? path.substr(1) : path) ||
        path.ends_with('/')) {
      at.Refuse(fmt::format(
          "the decoy {} is not a file's path; start with `/` or `~/`, and leave out `.` and `..`",
          Quote(path)));
    }
    decoys.Add(path, at);
  }
}

}  // namespace

void ApplySandboxConstraints(google::protobuf::Message& message, const Place& place) {
  ApplyToAnyOf<v1::Sandbox::Bind, v1::Sandbox::Proxy::Route, v1::Sandbox::Proxy::Secret,
               v1::Sandbox::Proxy::Model, v1::Sandbox::Proxy, v1::Sandbox::Service,
               v1::Sandbox::Token, v1::Sandbox::Limits, v1::Sandbox>(
      message, [&](auto& typed) { Apply(typed, place); });
}

}  // namespace evpack::config
