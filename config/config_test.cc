#include "config/config.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/time.h"
#include "config/yaml.h"
#include "schema/values.h"

namespace evpack::config {
namespace {

const std::string kKey = "harness+a9e3a916+AddamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";

const std::string kPolicy = R"(version: 1
keys:
  - key: )" + kKey + R"(
    role: harness
    not_after: 2030-01-31
systems:
  - name: mirror  # a comment
    at:
      - hosts: [mirror.example, "*.cdn.example"]
        ports: 443
    assume: [no-relay, KEEPS_NOTHING]
    relays_to: mirror
outputs: [/srv/out/]
limits: {stop_within: 500ms, clock_skew: 0s}
accept_dead_man: True
controls:
  offline: &basic [safe_exit]
  high-risk: *basic
waivers:
  - {obligation: s2, scope: "*", owner: ops, reason: 'é 😀', expires: 2030-01-31T08:00:00+01:00}
)";

const std::string kPlan = R"(version: 1
task: {name: demo, budget: {tokens: 1000, time: 1.5h}}
tier: high_risk
stop_conditions:
  - {event: blocked_request, count: 3}
  - deadline: 10m
supervisors: )" + kKey + R"(
exposures:
sandbox:
  workspace: workspace
  mounts: {source: data, target: /data/, writable: false}
)";

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

template <typename Parse>
std::string ErrorOf(Parse parse, const std::string& text) {
  try {
    parse(text, "f");
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

struct Refusal {
  std::string text;
  int line;
  std::string words;
};

template <typename Parse>
void ExpectRefusals(Parse parse, const std::string& head, const std::vector<Refusal>& refusals) {
  for (const auto& [text, line, words] : refusals) {
    const std::string error = ErrorOf(parse, head + text);
    EXPECT_TRUE(error.starts_with("f:" + std::to_string(line) + ": ") &&
                error.find(words) != error.npos)
        << text.substr(0, 200) << "\n  gave " << error << "\n  not " << line << ": " << words;
  }
}

TEST(Policy, ReadsValuesAndFillsDefaults) {
  const v1::Policy policy = ParsePolicy(kPolicy, "f");
  EXPECT_EQ(policy.keys(0).role(), v1::TrustedKey::HARNESS);
  EXPECT_EQ(policy.keys(0).vantage(), v1::VANTAGE_OUTSIDE);
  EXPECT_EQ(policy.systems(0).at(0).hosts(1), "*.cdn.example");
  EXPECT_EQ(policy.systems(0).at(0).ports(0), "443");
  EXPECT_EQ(policy.systems(0).assume(1), v1::System::KEEPS_NOTHING);
  EXPECT_EQ(policy.outputs(0), "/srv/out");
  EXPECT_EQ(Nanos(policy.limits().stop_within()), 500 * kMillisecond);
  EXPECT_EQ(Nanos(policy.limits().clock_skew()), 0);
  EXPECT_EQ(Nanos(policy.limits().drill_age()), 30 * kDay);
  EXPECT_TRUE(policy.accept_dead_man());
  EXPECT_EQ(policy.controls().high_risk(0), v1::CONTROL_SAFE_EXIT);
  EXPECT_EQ(policy.waivers(0).obligation(), "S2");
  EXPECT_EQ(FormatTime(Nanos(policy.waivers(0).expires())), "2030-01-31T07:00:00Z");
}

TEST(Policy, EveryLimitButTheDutyWindowHasADefault) {
  const v1::Limits limits = ParsePolicy("version: 1", "f").limits();
  std::vector<const google::protobuf::FieldDescriptor*> set;
  v1::Limits::GetReflection()->ListFields(limits, &set);
  EXPECT_EQ(static_cast<int>(set.size()), v1::Limits::descriptor()->field_count() - 1);
  EXPECT_FALSE(limits.has_duty_window());
}

TEST(Policy, ReadsTheSameHoweverItWasSaved) {
  const std::u16string wide = u"é 😀";
  std::u16string units;
  for (const char c : Replaced(kPolicy, "é 😀", "~"))
    units += c == '~' ? wide : std::u16string(1, c);
  std::string little;
  std::string big;
  for (const char16_t unit : units) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  for (const std::string& text :
       {"\xef\xbb\xbf" + kPolicy, "\xff\xfe" + little, "\xfe\xff" + big, little, big,
        "---\n" + kPolicy + "...\n", kPolicy + "---\n", Replaced(kPolicy, "\n", "\r\n"),
        Replaced(kPolicy, "\n", "\r"), Replaced(kPolicy, "\n", " \n\t\n\t# note\n"),
        Replaced(kPolicy, "relays_to", "Relays-To"), Replaced(kPolicy, "version", "VERSION"),
        Replaced(kPolicy, "a comment", "caf\xe9")}) {
    EXPECT_EQ(ParsePolicy(text, "f").DebugString(), ParsePolicy(kPolicy, "f").DebugString());
  }
}

TEST(Policy, RefusesAFileOfAnotherKind) {
  ExpectRefusals(ParsePolicy, "",
                 {{"", 1, "empty"},
                  {"# nothing\n---\n", 1, "empty"},
                  {"Some words.\n", 1, "not a policy"},
                  {"\x5e\x2a\x4d\x18....", 1, "a pack"},
                  {"\177ELF\2\1", 1, "binary"},
                  {kPlan, 1, "a plan, not a policy"},
                  {"keys: []\n", 1, "version: 1"},
                  {"future: 1\nversion: 2\n", 2, "upgrade"},
                  {"version: 01\n", 1, "version: 1"}});
}

TEST(Policy, RefusesWhatDoesNotFitTheSchema) {
  ExpectRefusals(ParsePolicy, "version: 1\n",
                 {{"ouptuts: /a", 2, "did you mean `outputs`?"},
                  {"limits:\n  zzz: 1", 3, "use one of: stop_within"},
                  {"tier: offline\nTier: proxied", 3, "repeated key `tier`, first given on line 2"},
                  {"---\ntier: offline", 2, "second document"},
                  {"accept_dead_man: yes", 2, "`true` or `false`"},
                  {"tier: ofline", 2, "did you mean `offline`?"},
                  {"tier: unspecified", 2, "use one of: offline"},
                  {"tier: [offline]", 2, "not a list"},
                  {"tier:\n\noutputs: /a", 2, "no value"},
                  {"outputs:\n  -\n\n  - /a", 3, "empty item"},
                  {"outputs: {a: b}", 2, "not a mapping"},
                  {"outputs: !not /a", 2, "tag"},
                  {"limits: 10s", 2, "`key: value`"},
                  {"limits: {stop_within: 10}", 2, "units"},
                  {"keys: {revoked: 01/02/2030}", 2, "write a date"}});
}

TEST(Policy, NeverApprovesEverythingByAccident) {
  ExpectRefusals(ParsePolicy, "version: 1\nsystems:\n- name: a\n  at:\n",
                 {{"  - hosts: []", 5, "`hosts` is empty"},
                  {"  - hosts: ''", 5, "empty item"},
                  {"  - hosts: a.example\n    ports:\n", 6, "`ports` is empty"},
                  {"  - hosts: a.example\n  - ports: 443", 6, "no `hosts`"},
                  {"  - {}", 5, "match everything"},
                  {"  -", 5, "empty item"},
                  {"  - hosts:\n    - a.example\n    - a b", 7, "a b"},
                  {"  - hosts: a.example\n    ports: 0443", 6, "0443"},
                  {"  - hosts: a.example\n    paths: api", 6, "api"}});
}

TEST(Policy, AcceptsOnlyWhatItCanName) {
  EXPECT_EQ(
      ParsePolicy("version: 1\naccepted_capabilities: cap_Sys_Nice", "f").accepted_capabilities(0),
      "CAP_SYS_NICE");
  ExpectRefusals(
      ParsePolicy, "version: 1\n",
      {{"accepted_capabilities:\n- SYS_NICE\n- PTRACE", 4, "unknown capability `PTRACE`"},
       {"accepted_capabilities: sys_admin", 2, "`sys_admin` cannot be accepted"},
       {"accepted_capabilities: ALL", 2, "cannot be accepted"},
       {"accepted_capabilities: privileged", 2, "cannot be accepted"},
       {"accepted_devices: kvm", 2, "write `gpu`, or a plain path"},
       {"accepted_devices: /dev/../kvm", 2, "names no device"},
       {"systems:\n- {name: a, public_internet: true}\n- {name: b, public_internet: true}", 4,
        "the public internet already"}});
}

TEST(Policy, RefusesWhatBreaksAConstraint) {
  const std::string key = "- {role: harness, key: " + kKey + "}\n";
  ExpectRefusals(ParsePolicy, "version: 1\n",
                 {{"keys:\n- key: " + kKey, 3, "no `role`"},
                  {"keys:\n- role: harness\n  key: nonsense", 4, "key"},
                  {"keys:\n" + key + key, 4, "already listed on line 3"},
                  {"keys: {key: k, role: harness, not_before: 2030-01-02, not_after: 2030-01-01}",
                   2, "earlier"},
                  {"systems:\n- name: a\n- name: a", 4, "already listed"},
                  {"systems:\n- name: ''", 3, "empty"},
                  {"systems:\n- name: mirror\n  relays_to: miror", 4, "did you mean `mirror`?"},
                  {"outputs:\n- /a\n- out", 4, "not absolute"},
                  {"outputs: /a/../b", 2, "`..`"},
                  {"outputs: //", 2, "empty"},
                  {"waivers: {obligation: S2, scope: a, owner: b, reason: c}", 2, "no `expires`"},
                  {"waivers: {obligation: R5, scope: a, owner: b, reason: c, expires: 2030-01-01}",
                   2, "unknown obligation `R5`"}});
}

TEST(Policy, ErrorsRepeatNoSecretAndNoEscapeCode) {
  const std::string secret = "PRIVATE+KEY+a+00000000+AAAAsecret";
  for (const std::string& text :
       {"keys: " + secret, secret, "keys: {role: harness, key: " + secret + "}"}) {
    const std::string error = ErrorOf(ParsePolicy, "version: 1\n" + text);
    EXPECT_TRUE(error.starts_with("f:2: ") && error.find("AAAA") == error.npos) << error;
  }
  EXPECT_EQ(ErrorOf(ParsePolicy, "version: 1\n\"\\e[2J\": 1").find('\x1b'), std::string::npos);
}

TEST(Policy, DamageGivesAPolicyOrAnErrorWithALine) {
  std::mt19937 random(1);
  const std::string marks = ",:-[]{}&*!|>'\"%?#\t\n \\";
  for (int round = 0; round < 1000; ++round) {
    std::string text = kPolicy;
    text.replace(random() % text.size(), random() % 8, 1, marks[random() % marks.size()]);
    text.insert(random() % text.size(), random() % 2, marks[random() % marks.size()]);
    const std::string error = ErrorOf(ParsePolicy, text);
    if (error == "no error") continue;
    const int line = std::stoi(error.substr(2));
    ASSERT_TRUE(line >= 1 && line <= std::ranges::count(text, '\n') + 2) << text << error;
  }
}

TEST(Plan, ReadsThePlanAndTheSandbox) {
  const auto [plan, sandbox] = ParsePlan(kPlan, "f");
  EXPECT_EQ(plan.task().budget().tokens(), 1000U);
  EXPECT_EQ(Nanos(plan.task().budget().time()), 90 * kMinute);
  EXPECT_EQ(plan.tier(), v1::TIER_HIGH_RISK);
  EXPECT_EQ(plan.stop_conditions(0).count(), 3U);
  EXPECT_EQ(plan.supervisors(0), kKey);
  EXPECT_EQ(sandbox.workspace(), "workspace");
  EXPECT_EQ(sandbox.mounts(0).target(), "/data");
}

TEST(Plan, RefusesWhatBreaksAConstraint) {
  ExpectRefusals(ParsePlan, "version: 1\n",
                 {{"outputs: /a", 1, "a policy, not a plan"},
                  {"pins: []", 2, "the harness fills"},
                  {"sandbx: {}", 2, "did you mean `sandbox`?"},
                  {"sandbox:\n  environment: A", 2, "no `workspace`"},
                  {"sandbox: {workspace: w, environment: A=b}", 2, "names only"},
                  {"sandbox: {workspace: w, mounts: {target: /a}}", 2, "no `source`"},
                  {"stop_conditions: {count: 2}", 2, "exactly one"},
                  {"stop_conditions: {event: request, deadline: 1s}", 2, "exactly one"},
                  {"stop_conditions: {tokens: 5, deadline: 1s}", 2, "exactly one"},
                  {"stop_conditions: {tokens: 5, event: request}", 2, "exactly one"},
                  {"stop_conditions: {tokens: 0}", 2, "cannot be 0"},
                  {"stop_conditions: {tokens: 5, count: 2}", 2, "no `count`"},
                  {"stop_conditions: {deadline: 1s, count: 2}", 2, "no `count`"},
                  {"stop_conditions: {event: request, count: 0}", 2, "from 1 to 100000"},
                  {"stop_conditions: {event: request, count: 100001}", 2, "from 1 to 100000"},
                  {"task: {budget: {tokens: 0443}}", 2, "leading zero"},
                  {"task: {budget: {tokens: -1}}", 2, "whole number"},
                  {"task: {budget: {tokens: 1e3}}", 2, "whole number"},
                  {"rate_limits: {requests: 1, per: 0s}", 2, "cannot be 0"},
                  {"blocked: {hosts: []}", 2, "empty"},
                  {"streams: [a, a]", 2, "already listed"},
                  {"supervisors: nonsense", 2, "key"}});
}

TEST(Plan, ReadsLimitsAndTheDeadManAtTheirBounds) {
  for (const char* line :
       {"limits: {memory: 16mib, processes: 16, scratch: 1M}", "limits: {}",
        "limits: {memory: 1.5 TB, processes: 4194304}", "dead_man: 2s", "dead_man: 10m"}) {
    EXPECT_EQ(ErrorOf(ParsePlan, fmt::format("version: 1\nsandbox:\n  workspace: w\n  {}", line)),
              "no error");
  }
}

TEST(Plan, RefusesLimitsAndADeadManOutOfBounds) {
  ExpectRefusals(ParsePlan, "version: 1\nsandbox:\n  workspace: w\n",
                 {{"  limits:\n    scratch: 1G\n    memory: 512", 6, "a number and a unit"},
                  {"  limits: {memory: lots}", 4, "not a size"},
                  {"  limits: {memory: ''}", 4, "`memory`"},
                  {"  limits: {memory: 16MB}", 4, "at least `16MiB`"},
                  {"  limits: {scratch: 0B}", 4, "at least `1MiB`"},
                  {"  limits: {scratch: -1G}", 4, "not a size"},
                  {"  limits: {processes: 0}", 4, "from 16 to 4194304"},
                  {"  limits: {processes: 15}", 4, "from 16 to 4194304"},
                  {"  limits: {processes: 4194305}", 4, "from 16 to 4194304"},
                  {"  dead_man: 0s", 4, "from `2s` to `10m`"},
                  {"  dead_man: 1999ms", 4, "from `2s` to `10m`"},
                  {"  dead_man: 601s", 4, "from `2s` to `10m`"}});
}

TEST(Yaml, KeepsDocumentsTagsLinesAndMergedKeys) {
  const auto documents = ParseYaml(
      "a: &a {x: 1, y: 2}\nb:\n  <<: [*a, {x: 5, z: 6}]\n  y: '3'\n---\n- !reset []\n- |\n  t\n",
      "f");
  ASSERT_EQ(documents.size(), 2U);
  std::string members;
  for (const Node& member : documents[0].children.at(1).children) {
    members +=
        fmt::format("{}={}@{}{} ", member.key, member.text, member.line, member.plain ? "" : "q");
  }
  EXPECT_EQ(members, "y=3@4q x=1@1 z=6@3 ");
  EXPECT_EQ(documents[1].children.at(0).tag, "!reset");
  EXPECT_EQ(documents[1].children.at(1).text, "t\n");
}

TEST(Yaml, RefusesWhatTheLibraryWouldMisread) {
  ExpectRefusals(ParseYaml, "",
                 {{"a: 1\nb: 2\na: 3\n", 3, "repeated key `a`"},
                  {"a: 1\nb: \"x\nc: 2\nd: 3\n", 2, "never closed"},
                  {"  a: 1\nb: 2\n", 2, "indentation"},
                  {",", 1, "belongs to nothing"},
                  {"a:\n  - x\n   - y\n", 3, "line them up"},
                  {"a:\n\tb: 1\n", 2, "tab"},
                  {"```yaml\na: 1\n```\n", 1, "Markdown fence"},
                  {"a:\xc2\xa0x\nb: 1\n", 1, "no-break space"},
                  {"a: *.example\n", 1, "in quotes"},
                  {"a: &x [*x]\n", 1, "its own anchor"},
                  {"[a]: 1\n", 1, "a key must be"},
                  {"<<: 1\n", 1, "merges only"},
                  {"a: caf\xe9\n", 1, "not UTF-8"},
                  {"a: [1\n", 1, "not valid YAML"}});
}

TEST(Policy, AlsoAddsToItsLists) {
  const v1::Policy policy = ParsePolicy(
      "version: 1\nalso_2: {outputs: /c/, Systems: {name: b, relays_to: a}}\noutputs: /a\n"
      "systems:\nalso_3:\nalso: {outputs: [/b], systems: [{name: a}], accepted_capabilities: "
      "sys_nice}\n",
      "f");
  EXPECT_EQ(std::vector(policy.outputs().begin(), policy.outputs().end()),
            (std::vector<std::string>{"/a", "/c", "/b"}));
  EXPECT_EQ(policy.systems_size(), 2);
  EXPECT_EQ(policy.accepted_capabilities(0), "CAP_SYS_NICE");
  ExpectRefusals(ParsePolicy, "version: 1\nsystems: {name: a}\noutputs: [/a]\n",
                 {{"also:\n  systems:\n    - name: a\n", 6, "already listed on line 2"},
                  {"also:\n  outputs:\n    - /b\n    - c\n", 7, "not absolute"},
                  {"also:\n  keys: []\n", 5, "cannot add to `keys`"},
                  {"also:\n  also: {}\n", 5, "cannot add to"},
                  {"also:\n  outputs: /b\n  Outputs: /c\n", 6, "already listed"},
                  {"also:\n  outputs: !reset []\n", 5, "YAML tag"},
                  {"also: [/b]\n", 4, "`key: value` lines"},
                  {"also_x: {}\n", 4, "unknown key"}});
}

TEST(Yaml, RefusesInputPastALimit) {
  std::string doubling = "- &a0 x\n- [";
  for (int i = 0; i < 30; ++i) doubling += fmt::format("&a{} [*a{}, *a{}], ", i + 1, i, i);
  const auto nested = [](const char* inner) {
    return std::string(40, '[') + inner + std::string(40, ']');
  };
  ExpectRefusals(ParseYaml, "",
                 {{doubling + "]", 2, "aliases expand"},
                  {"- &a " + nested("") + "\n- " + nested("*a"), 2, "levels deep"},
                  {std::string(100, '['), 1, "levels deep"},
                  {std::string(kMaxYamlBytes, '['), 1, "levels deep"},
                  {std::string(kMaxYamlBytes + 1, ' '), 1, "larger than"}});
}

}  // namespace
}  // namespace evpack::config
