#include "rules/destination_set.h"

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "evpack/v1/activity.pb.h"
#include "rules/exit.h"

namespace evpack::rules {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

DestinationSet Set(const std::string& text) {
  return DestinationSet::Of(Parse<v1::Destinations>(text));
}

bool Equal(const DestinationSet& a, const DestinationSet& b) {
  return a.Contains(b) && b.Contains(a);
}

DestinationSet Touched(const std::string& method, const std::string& path) {
  auto request = Parse<v1::Request>("host: 'A.test.' port: 80 protocol: PROTOCOL_TCP");
  request.set_method(method);
  request.set_path(path);
  return DestinationSet::Touched(request).value_or(DestinationSet());
}

TEST(DestinationSet, ExampleIsOrdinaryAndHasOnlyThePartsThatMatter) {
  for (const auto& [product, example] : Pairs{
           {"", "a.example:443"},
           {"hosts: '*'", "a:443"},
           {"hosts: ['10.0.0.1', '*.b.test'] ports: '20-90'", "a.b.test:80"},
           {"hosts: '10.0.0.0/8' ports: '22'", "10.0.0.1:22"},
           {"hosts: '255.255.255.255' ports: '65535'", "255.255.255.255:65535"},
           {"methods: 'post' paths: '/api'", "POST a.example:443/api"},
           {"methods: 'PURGE'", "PURGE a.example:443"},
           {"paths: '/api'", "a.example:443/api"},
           {"hosts: '::/0' ports: '53' protocols: PROTOCOL_UDP", "[2001:db8::1]:53/udp"},
           {"protocols: PROTOCOL_DNS", "a lookup of a.example"},
           {"hosts: 'b' protocols: PROTOCOL_OTHER", "b over a protocol other than TCP or UDP"},
       }) {
    EXPECT_EQ(Set(product).Example(), example);
  }
}

TEST(DestinationSet, WitnessAvoidsWhatWasTakenAway) {
  EXPECT_EQ((Set("hosts: '**.t'") - Set("hosts: ['*.t', '**.a.t']")).Example(), "a.b.t:443");
  EXPECT_EQ((Set("hosts: '*.t'") - Set("hosts: ['a.t', 'b.t']")).Example(), "c.t:443");
  EXPECT_EQ((Set("") - Set("methods: 'GET'")).Example(), "POST a.example:443");
  EXPECT_EQ((Touched("GET", "") - Touched("GET", "/")).Example(), "GET a.test:80/a");
  const DestinationSet rare =
      Set("") - Set("methods: ['GET', 'POST', 'PUT', 'DELETE', 'PATCH', 'HEAD', 'OPTIONS']");
  EXPECT_EQ(rare.Example(), "A a.example:443");
  EXPECT_FALSE(DestinationSet().Member());
}

TEST(DestinationSet, WitnessFitsBelowTheLongestSuffix) {
  const std::string suffix = Join(std::vector<std::string>(120, "a"), ".") + "a";
  const DestinationSet deep = Set("hosts: '**." + suffix + "'") - Set("hosts: '*." + suffix + "'");
  EXPECT_TRUE(deep.Contains(deep.Member().value_or(Destination())));
}

TEST(DestinationSet, DifferencesLeaveNoPhantomMembers) {
  for (const auto& [a, b] : Pairs{
           {"", "hosts: ['**', '0.0.0.0/1', '128.0.0.0/1', '::/1', '8000::/1']"},
           {"hosts: '10.0.0.0/31'", "hosts: ['10.0.0.0', '::ffff:10.0.0.1']"},
           {"protocols: [PROTOCOL_TCP, PROTOCOL_UDP, PROTOCOL_DNS]", "ports: ['1-9', '10-65535']"},
           {"methods: 'POST'", "protocols: PROTOCOL_TCP"},
           {"protocols: PROTOCOL_UDP", "protocols: PROTOCOL_UDP methods: 'GET'"},
           {"protocols: PROTOCOL_TCP", "paths: '/'"},
           {"protocols: PROTOCOL_DNS", "hosts: '**' ports: '53'"},
           {"hosts: '::/80'",
            "hosts: ['::/81', '::8000:0:0/82', '::c000:0:0/83', '::e000:0:0/84', '::f000:0:0/85', "
            "'::f800:0:0/86', '::fc00:0:0/87', '::fe00:0:0/88', '::ff00:0:0/89', '::ff80:0:0/90', "
            "'::ffc0:0:0/91', '::ffe0:0:0/92', '::fff0:0:0/93', '::fff8:0:0/94', '::fffc:0:0/95', "
            "'::fffe:0:0/96']"},
       }) {
    EXPECT_EQ((Set(a) - Set(b)).Example(), "nothing") << a;
  }
}

TEST(DestinationSet, RefusesABadPatternWithTheFix) {
  for (const auto& [product, fix] : Pairs{
           {"ports: '0443'", "write `443`"},
           {"ports: '0'", "from 1 to 65535"},
           {"ports: '65536'", "from 1 to 65535"},
           {"ports: '80-'", "from 1 to 65535"},
           {"ports: '90-80'", "write `80-90`"},
           {"protocols: PROTOCOL_UNSPECIFIED", "name TCP"},
           {"methods: '*'", "list none for all"},
           {"methods: 'GET POST'", "not an HTTP method"},
           {"paths: 'api'", "must start with `/`"},
           {"paths: '/api/*'", "write `/api/`"},
           {"paths: '/a b'", "percent-encode"},
           {"paths: '/a/../b'", "`..` segment"},
           {"paths: '/" + std::string(2048, 'a') + "'", "longer than 2048"},
       }) {
    try {
      ADD_FAILURE() << product << " was read as " << Set(product).Example();
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(fix), std::string::npos) << error.what();
    }
  }
}

TEST(Touched, IsNothingForAMalformedOrAmbiguousRequest) {
  for (const char* request : {
           "host: '010.0.0.1' port: 80 protocol: PROTOCOL_TCP",
           "host: '64:ff9b::10.0.0.1' port: 80 protocol: PROTOCOL_TCP",
           "host: 'a' port: 0 protocol: PROTOCOL_TCP",
           "host: 'a' port: 65616 protocol: PROTOCOL_UDP",
           "host: 'a' port: 80",
           "host: 'a' port: 80 protocol: PROTOCOL_DNS",
           "host: '10.0.0.1' port: 53 protocol: PROTOCOL_DNS",
       }) {
    EXPECT_FALSE(DestinationSet::Touched(Parse<v1::Request>(request))) << request;
  }
}

TEST(Touched, IsEveryPathWhenAServerCouldReadAnother) {
  const DestinationSet every_path = Set("hosts: 'a.test' ports: '80' methods: 'GET'");
  for (const char* path :
       {"", "*", "/a/../b", "/a/..", "/a/./b", "/a//b", "/a/%2e%2E/b", "/a/..%2fb", "/a/..;/b",
        "/a/..\\b", "/a/%252e", "/a/%00", "/a/%2", "/a/%c0%ae", "/a/..%20/b", "/%61"}) {
    EXPECT_TRUE(Equal(Touched("GET", path), every_path)) << path;
  }
}

TEST(Touched, StaysWithinThePrefixOfAnOrdinaryPath) {
  for (const char* path : {"/a/", "/a/b.gem", "/a/.well-known/x", "/a/b..c", "/a/b%20c%2B"}) {
    EXPECT_TRUE(Set("methods: 'GET' paths: '/a/'").Contains(Touched("GET", path))) << path;
  }
  EXPECT_FALSE(Set("paths: '/a/b'").Intersects(Touched("GET", "/a/")));
  EXPECT_TRUE(Set("paths: '/a/admin'").Intersects(Touched("GET", "/a/%61dmin")));
}

TEST(Touched, JudgesAPathPastTheLimit) {
  const std::string prefix = "/" + std::string(2047, 'a');
  const DestinationSet approved = Set("paths: '" + prefix + "'");
  EXPECT_TRUE(approved.Contains(Touched("GET", prefix + std::string(100000, 'b'))));
  EXPECT_FALSE(approved.Contains(Touched("GET", prefix + "b/../../c")));
}

TEST(Touched, IsNeverApprovedByAMethodThatItDoesNotSpell) {
  EXPECT_FALSE(Set("methods: 'get'").Contains(Touched("get", "/")));
  EXPECT_FALSE((Set("") - Set("methods: 'POST'")).Contains(Touched("post", "/")));
  EXPECT_TRUE(Equal(Touched("", ""), Set("hosts: 'a.test' ports: '80' protocols: PROTOCOL_TCP")));
  EXPECT_TRUE(
      Equal(Touched("CONNECT", "/a"), Set("hosts: 'a.test' ports: '80' methods: 'CONNECT'")));
}

TEST(Passes, TakesABrokenRuleForOneThatCouldMatchAnything) {
  const DestinationSet first = Set("hosts: 'a' protocols: PROTOCOL_TCP");
  const DestinationSet both = Set("hosts: ['a', 'b'] protocols: PROTOCOL_TCP");
  const DestinationSet all = Carries(v1::Exit::PROXY);
  for (const auto& [rule, expected] : std::vector<std::pair<std::string, Bounds>>{
           {"action: ACTION_ALLOW match { hosts: '010.0.0.1' }", {both, all}},
           {"action: ACTION_DENY except { ports: '0' }", {first, both}},
           {"match { hosts: 'c' }", {first, all}},
       }) {
    const Bounds bounds = Passes(Parse<v1::Exit>(
        "channel: PROXY otherwise: ACTION_DENY rules { action: ACTION_ALLOW match { hosts: 'a' } }"
        "rules {" +
        rule + "} rules { action: ACTION_ALLOW match { hosts: 'b' } }"));
    EXPECT_TRUE(Equal(bounds.must, expected.must)) << rule;
    EXPECT_TRUE(Equal(bounds.may, expected.may)) << rule;
  }
}

TEST(Passes, KnowsNothingOfAnExitThatLeadsToAnEnforcer) {
  const Bounds bounds = Passes(Parse<v1::Exit>("channel: PROXY via: 'p' otherwise: ACTION_DENY"));
  EXPECT_TRUE(bounds.must.Empty());
  EXPECT_TRUE(Equal(bounds.may, Carries(v1::Exit::PROXY)));
}

// Rules for 4,000 hosts, and one for 4,000 ports of every host.
v1::Exit Grid(bool port_for_each_host) {
  auto exit = Parse<v1::Exit>("channel: PROXY otherwise: ACTION_DENY rules {action: ACTION_ALLOW}");
  v1::Destinations everywhere;
  for (int i = 0; i < 4000; ++i) {
    everywhere.add_ports(std::to_string(10000 + 2 * i));
    v1::Destinations* one = exit.mutable_rules(0)->add_match();
    one->add_hosts("h" + std::to_string(i));
    one->add_ports(std::to_string(port_for_each_host ? i + 1 : 443));
  }
  *exit.mutable_rules(0)->add_match() = everywhere;
  return exit;
}

TEST(Passes, IsExactWhenManyHostsShareTheirPorts) {
  const Bounds bounds = Passes(Grid(false));
  EXPECT_TRUE(Equal(bounds.must, bounds.may));
  EXPECT_TRUE(bounds.must.Contains(Destination{"h7", 443}));
  EXPECT_FALSE(bounds.may.Contains(Destination{"other", 443}));
}

TEST(Passes, GivesUpSoundlyOnRulesTooTangledToCombine) {
  const Bounds bounds = Passes(Grid(true));
  EXPECT_TRUE(bounds.must.Empty());
  EXPECT_TRUE(Equal(bounds.may, Carries(v1::Exit::PROXY)));
}

}  // namespace
}  // namespace evpack::rules
