// Holds the algebra to a model that knows only how to match one destination against one pattern.
#include <gtest/gtest.h>

#include <algorithm>
#include <bitset>
#include <random>
#include <string>
#include <vector>

#include "rules/destination_set.h"
#include "rules/exit.h"
#include "rules/host.h"

namespace evpack::rules {
namespace {

using Strings = std::vector<std::string>;

const Strings kHostPatterns = {"**",    "*",         "t",           "*.t",      "**.t", "a.t",
                               "*.a.t", "0.0.0.0/0", "10.0.0.0/31", "10.0.0.1", "::/0"};
const Strings kPortPatterns = {"53", "53-443", "443-65535"};
const Strings kMethodPatterns = {"GET", "POST"};
const Strings kPathPatterns = {"/", "/a", "/ab"};

// One member of each region that the patterns above can tell apart, so the model is exact.
std::vector<Destination> Universe() {
  std::vector<Destination> universe;
  for (const char* host : {"t", "u", "a.t", "b.t", "b.a.t", "b.b.t", "b.u", "10.0.0.0", "10.0.0.1",
                           "10.0.0.2", "::1"}) {
    if (host[0] >= 'a') universe.push_back({host, 53, v1::PROTOCOL_DNS});
    universe.push_back({host, 0, v1::PROTOCOL_OTHER});
    for (const uint32_t port : {52, 53, 54, 443, 444}) {
      universe.push_back({host, port, v1::PROTOCOL_UDP});
      for (const char* method : {"GET", "POST", "PUT"}) {
        for (const char* path : {"/b", "/a", "/abc"}) {
          universe.push_back({host, port, v1::PROTOCOL_TCP, method, path});
        }
      }
    }
  }
  return universe;
}

bool HostMatches(const std::string& pattern, const std::string& host) {
  const bool ipv6 = host.find(':') != std::string::npos;
  const bool ipv4 = !ipv6 && host.back() <= '9';
  if (pattern == "::/0") return ipv6;
  if (pattern == "0.0.0.0/0") return ipv4;
  if (pattern == "10.0.0.0/31") return host == "10.0.0.0" || host == "10.0.0.1";
  if (pattern[0] != '*') return pattern == host;
  const std::string suffix = pattern.substr(pattern.rfind('*') + 1);
  if (ipv4 || ipv6 || !host.ends_with(suffix)) return false;
  return pattern.starts_with("**") || host.find('.') >= host.size() - suffix.size();
}

bool PortMatches(const std::string& range, uint32_t port) {
  return std::stoul(range) <= port && port <= std::stoul(range.substr(range.find('-') + 1));
}

bool Matches(const v1::Destinations& product, const Destination& d) {
  const auto any = [](const auto& list, const auto& matches) {
    return list.empty() || std::any_of(list.begin(), list.end(), matches);
  };
  if (!any(product.hosts(), [&](const auto& p) { return HostMatches(p, d.host); }) ||
      !any(product.ports(), [&](const auto& p) { return PortMatches(p, d.port); }) ||
      !any(product.protocols(), [&](int p) { return p == d.protocol; })) {
    return false;
  }
  if (d.protocol != v1::PROTOCOL_TCP) {
    return !product.protocols().empty() || (product.methods().empty() && product.paths().empty());
  }
  return any(product.methods(), [&](const auto& p) { return p == d.method; }) &&
         any(product.paths(), [&](const auto& p) { return d.path.starts_with(p); });
}

bool IsCarried(v1::Exit::Channel channel, const Destination& d) {
  if (channel == v1::Exit::CHANNEL_UNSPECIFIED) return true;
  if (channel == v1::Exit::PROXY) return d.protocol == v1::PROTOCOL_TCP;
  if (channel == v1::Exit::RESOLVER) return d.protocol == v1::PROTOCOL_DNS;
  return d.protocol != v1::PROTOCOL_DNS &&
         !HostMatches(channel == v1::Exit::IPV4 ? "::/0" : "0.0.0.0/0", d.host);
}

// Whether the first rule that applies lets `d` through, with each doubt settled for or against it.
bool IsPassed(const v1::Exit& exit, const Destination& d, bool lenient) {
  if (!IsCarried(exit.channel(), d)) return false;
  const auto matches = [&](const v1::Destinations& product) { return Matches(product, d); };
  for (const v1::Rule& rule : exit.rules()) {
    const bool allows = rule.action() == v1::ACTION_ALLOW;
    if ((rule.uncertain().empty() || allows == lenient) &&
        std::any_of(rule.match().begin(), rule.match().end(), matches) &&
        std::none_of(rule.except().begin(), rule.except().end(), matches)) {
      return allows;
    }
  }
  return exit.otherwise() == v1::ACTION_UNSPECIFIED ? lenient
                                                    : exit.otherwise() == v1::ACTION_ALLOW;
}

// Matching is done once for a pool of products and kept as bits, one for each of the universe.
using Members = std::bitset<576>;

struct Policy {
  v1::Exit exit;
  Members must;
  Members may;
};

class BruteForce : public testing::Test {
 protected:
  BruteForce() {
    for (int i = 0; i < 600; ++i) {
      const v1::Destinations& product = products_.emplace_back(RandomProduct());
      members_.push_back(Where([&](const Destination& d) { return Matches(product, d); }));
    }
    for (int channel = 0; channel <= v1::Exit::RESOLVER; ++channel) {
      carried_.push_back(Where([&](const Destination& d) {
        return IsCarried(static_cast<v1::Exit::Channel>(channel), d);
      }));
    }
  }

  size_t Below(size_t limit) { return random_() % limit; }

  template <typename Predicate>
  Members Where(const Predicate& holds) const {
    Members members;
    for (size_t i = 0; i < universe_.size(); ++i) members.set(i, holds(universe_[i]));
    return members;
  }

  Policy RandomPolicy() {
    Policy policy;
    policy.exit.set_channel(static_cast<v1::Exit::Channel>(Below(carried_.size())));
    policy.exit.set_otherwise(static_cast<v1::Action>(Below(3)));
    Members open_must = carried_[policy.exit.channel()];
    Members open_may = open_must;
    for (size_t n = Below(6); n > 0; --n) {
      v1::Rule& rule = *policy.exit.add_rules();
      Members scope = AddProduct(*rule.add_match());
      if (Below(8) == 0) scope |= AddProduct(*rule.add_match());
      if (Below(8) == 0) scope &= ~AddProduct(*rule.add_except());
      const bool allows = Below(2) == 0;
      const bool certain = Below(8) != 0;
      rule.set_action(allows ? v1::ACTION_ALLOW : v1::ACTION_DENY);
      if (!certain) rule.set_uncertain("time of day");
      if (allows && certain) policy.must |= scope & open_must;
      if (allows) policy.may |= scope & open_may;
      if (!allows) open_must &= ~scope;
      if (!allows && certain) open_may &= ~scope;
    }
    if (policy.exit.otherwise() == v1::ACTION_ALLOW) policy.must |= open_must;
    if (policy.exit.otherwise() != v1::ACTION_DENY) policy.may |= open_may;
    return policy;
  }

  const std::vector<Destination> universe_ = Universe();

 private:
  v1::Destinations RandomProduct() {
    v1::Destinations product;
    const auto pick = [&](const Strings& from) { return from[Below(from.size())]; };
    for (size_t n = Below(3); n > 0; --n) product.add_hosts(pick(kHostPatterns));
    while (Below(3) == 0) product.add_ports(pick(kPortPatterns));
    while (Below(3) == 0) product.add_protocols(static_cast<v1::Protocol>(1 + Below(4)));
    while (Below(4) == 0) product.add_methods(pick(kMethodPatterns));
    while (Below(4) == 0) product.add_paths(pick(kPathPatterns));
    return product;
  }

  Members AddProduct(v1::Destinations& product) {
    const size_t i = Below(products_.size());
    product = products_[i];
    return members_[i];
  }

  std::mt19937 random_{1};
  std::vector<v1::Destinations> products_;
  std::vector<Members> members_;
  std::vector<Members> carried_;
};

TEST_F(BruteForce, AgreesOnEveryMemberOfEachOperation) {
  const auto members = [&](const DestinationSet& set) {
    return Where([&](const Destination& d) { return set.Contains(d); });
  };
  for (int i = 0; i < 300; ++i) {
    const Policy a = RandomPolicy();
    const Policy b = RandomPolicy();
    SCOPED_TRACE(i);
    const DestinationSet may = Passes(a.exit).may;
    const DestinationSet must = Passes(b.exit).must;
    ASSERT_EQ(members(may), a.may);
    ASSERT_EQ(members(must), b.must);
    ASSERT_EQ(members(may | must), a.may | b.must);
    ASSERT_EQ(members(may & must), a.may & b.must);
    ASSERT_EQ(members(may - must), a.may & ~b.must);
  }
}

TEST_F(BruteForce, AgreesOnOrderedPoliciesAndReplaysEachMember) {
  Policy previous = RandomPolicy();
  DestinationSet approved = Passes(previous.exit).must;
  int memberes = 0;
  for (int i = 0; i < 100000; ++i) {
    Policy policy = RandomPolicy();
    const Bounds bounds = Passes(policy.exit);
    const size_t sample = Below(universe_.size());
    ASSERT_EQ(bounds.must.Contains(universe_[sample]), policy.must[sample]) << i;
    ASSERT_EQ(bounds.may.Contains(universe_[sample]), policy.may[sample]) << i;
    ASSERT_EQ(approved.Intersects(bounds.may), (policy.may & previous.must).any()) << i;
    const bool within = (policy.may & ~previous.must).none();
    ASSERT_EQ(approved.Contains(bounds.may), within) << i;
    const std::optional<Destination> member = (bounds.may - approved).Member();
    ASSERT_EQ(!member, within) << i;
    if (member) {
      ++memberes;
      ASSERT_EQ(ParseHost(member->host).value_or(Host()).text, member->host) << i;
      ASSERT_TRUE(bounds.may.Contains(*member) && !approved.Contains(*member)) << i;
      ASSERT_TRUE(IsPassed(policy.exit, *member, true)) << i;
      ASSERT_FALSE(IsPassed(previous.exit, *member, false)) << i;
    }
    previous = std::move(policy);
    approved = bounds.must;
  }
  EXPECT_GT(memberes, 20000);
  EXPECT_LT(memberes, 90000);
}

}  // namespace
}  // namespace evpack::rules
