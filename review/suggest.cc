#include "review/suggest.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "config/sandbox_constraints.h"
#include "review/describe.h"
#include "rules/host.h"
#include "schema/values.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/strays.h"

namespace evpack::review {
namespace {

constexpr size_t kShownLeftOut = 20;

class Draughtsman {
 public:
  void Add(const Traffic& traffic, bool firm) {
    const v1::Request& request = traffic.first.body;
    const bool learnt = request.label().starts_with(config::kLearntLabel);
    if (request.outcome() != v1::OUTCOME_BLOCKED && !traffic.unapproved && !learnt) return;
    // The agent chose these, so only a host in its one plain spelling may enter the YAML.
    const auto host = rules::ParseHost(request.host());
    const bool plain = host && rules::DestinationSet::Touched(request) && IsWord(request.method());
    if (request.outcome() != v1::OUTCOME_ALLOWED || !plain) {
      left_out_.insert(Printable(Describe(request).substr(0, 200)) +
                       (plain || request.outcome() == v1::OUTCOME_BLOCKED
                            ? ", " + EnumName(request.outcome())
                            : ", ambiguous"));
      return;
    }
    if (learnt) learnt_[host->text][{request.protocol(), request.port()}].insert(request.method());
    if (!traffic.unapproved) return;
    Seen& seen = hosts_[host->text];
    seen.requests += traffic.count;
    seen.firm = seen.firm || firm;
    seen.methods[{request.protocol(), request.port()}].insert(request.method());
  }

  std::string Yaml() const {
    std::string yaml =
        hosts_.empty()
            ? "# Nothing went through that needs approval.\n"
            : "# What a run used is not yet what it should use: check each host. Give each system\n"
              "# `assume: [no_relay]` or `relays_to`, and `keeps_nothing` too, only where that is "
              "true.\n# One that is only read needs no `keeps_nothing`, even over HTTPS, if the "
              "plan allows it\n# only `methods: [GET, HEAD]`.\nsystems:\n";
    for (const auto& [host, seen] : hosts_) {
      yaml += fmt::format("  - name: \"{}\"  # {}{}\n    at:\n", host,
                          Count(seen.requests, "request"), seen.firm ? "" : ", unconfirmed");
      for (const auto& [service, methods] : seen.methods)
        yaml += "      " + Entry(host, service, methods);
    }
    yaml += PlanLines();
    if (!left_out_.empty()) yaml += "# Left out:\n";
    size_t shown = 0;
    for (const std::string& line : left_out_) {
      if (shown++ == kShownLeftOut)
        return yaml + fmt::format("#   and {} more\n", left_out_.size() - kShownLeftOut);
      yaml += "#   " + line + "\n";
    }
    return yaml;
  }

 private:
  using Service = std::pair<v1::Protocol, uint32_t>;
  struct Seen {
    uint64_t requests = 0;
    bool firm = false;
    std::map<Service, std::set<std::string>> methods;
  };

  // As comments, so that all of the draft can be appended to a policy.
  std::string PlanLines() const {
    if (learnt_.empty()) return "";
    std::string yaml =
        "# The proxy learnt these. In plan.yaml, write `tier: proxied`, take out `learn`, and put "
        "them\n"
        "# under `sandbox` without the `#`, or add the entries to the `allow` that is there.\n"
        "#  proxy:\n#    allow:\n";
    for (const auto& [host, services] : learnt_) {
      for (const auto& [service, methods] : services)
        yaml += "#      " + Entry(host, service, methods);
    }
    return yaml;
  }

  static bool IsWord(const std::string& method) {
    return method.size() <= 20 &&
           std::ranges::all_of(method, [](char c) { return (c >= 'A' && c <= 'Z') || c == '-'; });
  }

  static std::string Entry(const std::string& host, const Service& service,
                           const std::set<std::string>& methods) {
    const auto [protocol, port] = service;
    std::string entry =
        fmt::format("- {{hosts: [\"{}\"], protocols: [{}]", host, EnumName(protocol));
    if (protocol == v1::PROTOCOL_TCP || protocol == v1::PROTOCOL_UDP)
      entry += fmt::format(", ports: [{}]", port);
    if (protocol == v1::PROTOCOL_TCP && !methods.contains(""))
      entry += ", methods: [\"" + Join({methods.begin(), methods.end()}, "\", \"") + "\"]";
    return entry + "}\n";
  }

  std::map<std::string, Seen> hosts_;
  std::map<std::string, std::map<Service, std::set<std::string>>> learnt_;
  std::set<std::string> left_out_;
};

}  // namespace

std::string SuggestSystems(const std::vector<std::string>& packs, const Policy& policy) {
  Draughtsman draft;
  for (const std::string& path : packs) {
    Evidence evidence;
    Collector collector(policy, evidence, &Anyone());
    format::ReadPackFile(path, collector);
    for (const Stream& stream : evidence.streams) {
      for (const Observer& observer : stream.observers) {
        for (const Traffic& traffic : observer.firm.traffic) draft.Add(traffic, true);
        for (const Traffic& traffic : observer.reported.traffic) draft.Add(traffic, false);
      }
    }
  }
  return draft.Yaml();
}

}  // namespace evpack::review
