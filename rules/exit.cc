#include "rules/exit.h"

#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "rules/diagram.h"
#include "rules/product.h"
#include "rules/scope.h"

namespace evpack::rules {
namespace {

Diagram Carried(v1::Exit::Channel channel) {
  const auto route = [](const char* addresses) {
    return ProductOf({"**", addresses}, {v1::PROTOCOL_TCP, v1::PROTOCOL_UDP, v1::PROTOCOL_OTHER});
  };
  static const Diagram ipv4 = route("0.0.0.0/0");
  static const Diagram ipv6 = route("::/0");
  static const Diagram proxy = ProductOf({}, {v1::PROTOCOL_TCP});
  static const Diagram resolver = ProductOf({}, {v1::PROTOCOL_DNS});
  static const Diagram all = ProductOf({}, {});
  switch (channel) {
    case v1::Exit::IPV4:
      return ipv4;
    case v1::Exit::IPV6:
      return ipv6;
    case v1::Exit::PROXY:
      return proxy;
    case v1::Exit::RESOLVER:
      return resolver;
    default:
      return all;
  }
}

Diagram ScopeOf(const v1::Rule& rule, Combiner& combiner) {
  return combiner.Difference(ReadProducts(rule.match(), combiner),
                             ReadProducts(rule.except(), combiner));
}

// What a run of rules does. `denied` may overlap `allowed`, which wins.
struct Effect {
  Diagram allowed;
  Diagram denied;
};

// Halving the list keeps the cost near-linear, where rule after rule would be quadratic.
Effect FirstMatch(std::span<const Effect> rules, Combiner& combiner) {
  if (rules.size() == 1) return rules[0];
  const Effect early = FirstMatch(rules.first(rules.size() / 2), combiner);
  const Effect late = FirstMatch(rules.subspan(rules.size() / 2), combiner);
  return {combiner.Union(early.allowed, combiner.Difference(late.allowed, early.denied)),
          combiner.Union(early.denied, late.denied)};
}

// An exit's rules, read once as strictly and once as leniently as their doubts permit.
class Readings {
 public:
  explicit Readings(Diagram carried) : carried_(std::move(carried)) {}

  void Add(const v1::Rule& rule) {
    Diagram scope;
    try {
      scope = ScopeOf(rule, combiner_);
    } catch (const Error&) {
      Add(rule.action(), carried_, false);
      return;
    }
    Add(rule.action(), scope, rule.uncertain().empty());
  }

  Bounds Finish(v1::Action otherwise) {
    Add(otherwise, carried_, true);
    const Diagram may = Allowed(lenient_);
    return {DestinationSet(doubtful_ ? Allowed(strict_) : may), DestinationSet(may)};
  }

 private:
  void Add(v1::Action action, const Diagram& scope, bool certain) {
    if (action != v1::ACTION_ALLOW && action != v1::ACTION_DENY) {
      Add(v1::ACTION_ALLOW, carried_, false);
      Add(v1::ACTION_DENY, carried_, false);
      return;
    }
    const bool allows = action == v1::ACTION_ALLOW;
    const Effect effect = allows ? Effect{scope, nullptr} : Effect{nullptr, scope};
    if (certain || !allows) strict_.push_back(effect);
    if (certain || allows) lenient_.push_back(effect);
    doubtful_ |= !certain;
  }

  Diagram Allowed(const std::vector<Effect>& rules) {
    return combiner_.Intersection(FirstMatch(rules, combiner_).allowed, carried_);
  }

  const Diagram carried_;
  Combiner combiner_;
  std::vector<Effect> strict_;
  std::vector<Effect> lenient_;
  bool doubtful_ = false;
};

}  // namespace

DestinationSet Carries(v1::Exit::Channel channel) { return DestinationSet(Carried(channel)); }

std::optional<DestinationSet> Scope(const v1::Rule& rule) {
  try {
    Combiner combiner;
    return DestinationSet(ScopeOf(rule, combiner));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Bounds Passes(const v1::Exit& exit) {
  Bounds unknown{DestinationSet(), Carries(exit.channel())};
  if (!exit.via().empty()) return unknown;
  try {
    Readings readings(Carried(exit.channel()));
    for (const v1::Rule& rule : exit.rules()) readings.Add(rule);
    return readings.Finish(exit.otherwise());
  } catch (const Error&) {
    return unknown;
  }
}

}  // namespace evpack::rules
