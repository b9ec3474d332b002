#include "config/constraints.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "config/checks.h"
#include "config/sandbox_constraints.h"
#include "config/source_text.h"
#include "evpack/v1/policy.pb.h"
#include "format/cosignature.h"
#include "format/keys.h"
#include "rules/destination_set.h"
#include "rules/persistence.h"
#include "rules/privileges.h"
#include "schema/values.h"

namespace evpack::config {
namespace {

using google::protobuf::Message;

constexpr uint64_t kMaxStopCount = 100'000;

template <typename Key = format::PublicKey>
Key ParseKey(const std::string& text, const Place& place) {
  try {
    return Key::Parse(text);
  } catch (const Error& error) {
    place.Refuse(error.what());
  }
}

void CheckPatterns(const v1::Destinations& destinations, const Place& place) {
  try {
    rules::DestinationSet::Of(destinations);
  } catch (const Error& error) {
    place.Refuse(error.what());
  }
}

// Tries each pattern alone, so that an error names its line.
void CheckEachPattern(const v1::Destinations& destinations, const Place& place) {
  const auto& type = *v1::Destinations::descriptor();
  const auto& reflection = *v1::Destinations::GetReflection();
  for (int f = 0; f < type.field_count(); ++f) {
    const auto* field = type.field(f);
    if (field->cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_STRING) continue;
    const Place list = place[field->name()];
    for (int i = 0; i < reflection.FieldSize(destinations, field); ++i) {
      v1::Destinations one;
      reflection.AddString(&one, field, reflection.GetRepeatedString(destinations, field, i));
      CheckPatterns(one, list.Item(i));
    }
  }
}

void Apply(v1::Destinations& destinations, const Place& place) {
  // In the schema an empty list means "any", which is the opposite of how it reads.
  if (place.node().children.empty()) {
    place.Refuse("an empty entry would match everything; give it `hosts`, or remove it");
  }
  for (const Node& member : place.node().children) {
    if (member.kind == Node::Kind::kScalar || !member.children.empty()) continue;
    place.Of(member).Refuse(fmt::format(
        "{} is empty, which would mean any; list the values, or remove the key to mean any",
        Quote(member.key)));
  }
  try {
    CheckPatterns(destinations, place);
  } catch (const Error&) {
    CheckEachPattern(destinations, place);
    throw;
  }
}

void Apply(v1::TrustedKey& key, const Place& place) {
  Require(place, "entry of `keys`", {"key", "role"});
  if (key.has_not_before() && key.has_not_after() &&
      Nanos(key.not_after()) < Nanos(key.not_before())) {
    place["not_after"].Refuse("`not_after` is earlier than `not_before`; correct one of them");
  }
  if (key.vantage() == v1::VANTAGE_UNSPECIFIED) key.set_vantage(v1::VANTAGE_OUTSIDE);
}

void Apply(v1::Witness& witness, const Place& place) {
  Require(place, "witness", {"key"});
  const std::string url = Lower(witness.url());
  const bool plain = std::ranges::all_of(
      url, [](char c) { return c > ' ' && c <= '~' && c != '@' && c != '?' && c != '#'; });
  if (url.empty() || (plain && (url.starts_with("https://") || url.starts_with("http://")))) return;
  place["url"].Refuse(
      "a witness's `url` is https:// or http://, a host and maybe a path, with no user or query");
}

void Apply(v1::ToolPin& pin, const Place& place) {
  Require(place, "entry of `tools`", {"name"});
  // A key that is left empty would widen the pin unseen.
  for (const auto& [key, value] : {std::pair{"digest", &pin.digest()}, {"task", &pin.task()}}) {
    if (place.Find(key) == nullptr || !value->empty()) continue;
    place[key].Refuse(fmt::format(
        "`{}` is empty, which would mean any; give it, or remove the key to mean any", key));
  }
  if (pin.digest().empty()) return;
  constexpr std::string_view kPrefix = "sha256:";
  const std::string digest = Lower(pin.digest());
  if (!digest.starts_with(kPrefix) || digest.size() != kPrefix.size() + 64 ||
      !rules::IsContentId(digest.substr(kPrefix.size()))) {
    place["digest"].Refuse(
        "a tool's `digest` is `sha256:` and 64 hex digits, with no pattern; copy it from the "
        "finding about the tool, or from `evpack check --suggest`");
  }
  pin.set_digest(digest);
}

void Apply(v1::System& system, const Place& place) {
  Require(place, "system", {"name"});
  if (place.Find("tools") != nullptr && system.tools().empty()) {
    place["tools"].Refuse(
        "`tools` is empty, so the system would stand for any tool of its name; list the tools, or "
        "remove the key");
  }
  for (int i = 0; i < system.at_size(); ++i) {
    if (!system.at(i).hosts().empty()) continue;
    place["at"].Item(i).Refuse(
        "this entry of `at` has no `hosts`, so it would approve every host; add them");
  }
}

void Apply(v1::Waiver& waiver, const Place& place) {
  Require(place, "waiver", {"obligation", "scope", "owner", "reason", "expires"});
  for (const auto& [claim, last] : {std::pair{'R', 4}, {'A', 5}, {'S', 4}}) {
    for (int number = 1; number <= last; ++number) {
      const std::string id = fmt::format("{}{}", claim, number);
      if (Lower(id) == Lower(waiver.obligation())) return waiver.set_obligation(id);
    }
  }
  place["obligation"].Refuse(
      fmt::format("unknown obligation {}; use one of R1 to R4, A1 to A5 and S1 to S4",
                  Quote(waiver.obligation())));
}

void CheckSystemNames(const v1::Policy& policy, const Place& systems) {
  Unique unique("system's name");
  std::vector<std::string> names;
  bool has_internet = false;
  for (int i = 0; i < policy.systems_size(); ++i) {
    names.push_back(policy.systems(i).name());
    unique.Add(names.back(), systems.Item(i)["name"]);
    if (policy.systems(i).public_internet() && std::exchange(has_internet, true)) {
      systems.Item(i)["public_internet"].Refuse(
          "an earlier system is the public internet already; remove one of the two");
    }
  }
  std::ranges::sort(names);
  for (int i = 0; i < policy.systems_size(); ++i) {
    for (int j = 0; j < policy.systems(i).relays_to_size(); ++j) {
      const std::string& name = policy.systems(i).relays_to(j);
      if (std::ranges::binary_search(names, name)) continue;
      systems.Item(i)["relays_to"].Item(j).Refuse(
          fmt::format("`relays_to` names {}, which is not under `systems`; add it there, or {}",
                      Quote(name), Printable(Suggest(name, names))));
    }
  }
}

// Gives it the spelling of a fence, as in `CAP_SYS_PTRACE`.
void CheckCapability(std::string& name, const Place& place) {
  const std::string given = Quote(name);
  for (char& c : name) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  if (!name.starts_with("CAP_")) name.insert(0, "CAP_");
  const rules::CapabilityKind kind = rules::KindOfCapability(name);
  if (kind == rules::CapabilityKind::kUnconfining || name == "CAP_ALL" ||
      name == "CAP_PRIVILEGED") {
    place.Refuse(
        fmt::format("{} cannot be accepted, since it is made to change the host or the fence; "
                    "remove it, and run without it or waive the findings",
                    given));
  }
  if (kind == rules::CapabilityKind::kUnknown) {
    place.Refuse(fmt::format(
        "unknown capability {}; write one of those in capabilities(7), such as `SYS_PTRACE`",
        given));
  }
}

void CheckAccepted(v1::Policy& policy, const Place& place) {
  for (int i = 0; i < policy.accepted_capabilities_size(); ++i) {
    CheckCapability(*policy.mutable_accepted_capabilities(i),
                    place["accepted_capabilities"].Item(i));
  }
  for (int i = 0; i < policy.accepted_devices_size(); ++i) {
    if (rules::IsDeviceName(policy.accepted_devices(i))) continue;
    place["accepted_devices"].Item(i).Refuse(fmt::format(
        "{} names no device; write `gpu`, or a plain path on the host such as `/dev/kvm`",
        Quote(policy.accepted_devices(i))));
  }
}

void SetDefaults(v1::Limits& limits) {
  v1::Limits all;
  *all.mutable_stop_within() = ToDuration(10 * kSecond);
  *all.mutable_drill_age() = ToDuration(30 * kDay);
  *all.mutable_heartbeat_gap() = ToDuration(5 * kSecond);
  *all.mutable_clock_skew() = ToDuration(2 * kSecond);
  *all.mutable_credential_life() = ToDuration(kHour);
  *all.mutable_fence_test_age() = ToDuration(30 * kDay);
  // A merge alone would keep the default's seconds under a limit of less than one.
  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::Limits::GetReflection()->ListFields(limits, &given);
  for (const auto* field : given) v1::Limits::GetReflection()->ClearField(&all, field);
  limits.MergeFrom(all);
}

void Apply(v1::Policy& policy, const Place& place) {
  Unique keys("key");
  for (int i = 0; i < policy.keys_size(); ++i) {
    const Place at = place["keys"].Item(i)["key"];
    keys.Add(ParseKey(policy.keys(i).key(), at).bytes, at);
  }
  // One key must not count twice towards the quorum, nor date what it signed itself.
  for (int i = 0; i < policy.witnesses_size(); ++i) {
    const Place at = place["witnesses"].Item(i)["key"];
    keys.Add(ParseKey<format::WitnessKey>(policy.witnesses(i).key(), at).bytes(), at);
  }
  const auto witnesses = static_cast<uint32_t>(policy.witnesses_size());
  if (!policy.has_witness_quorum()) policy.set_witness_quorum(witnesses);
  if (policy.witness_quorum() > witnesses) {
    place["witness_quorum"].Refuse(
        fmt::format("`witness_quorum` is {}, but `witnesses` lists {}; lower it, or list more",
                    policy.witness_quorum(), witnesses));
  }
  CheckSystemNames(policy, place["systems"]);
  for (int i = 0; i < policy.outputs_size(); ++i) {
    CleanPath(*policy.mutable_outputs(i), "output", place["outputs"].Item(i));
  }
  for (int i = 0; i < policy.accepted_content_size(); ++i) {
    std::string& id = *policy.mutable_accepted_content(i) = Lower(policy.accepted_content(i));
    if (rules::IsContentId(id)) continue;
    place["accepted_content"].Item(i).Refuse(
        "this is no commit id or SHA-256 hash; give all its 40 or 64 hex digits, as `git "
        "rev-parse` or `sha256sum` prints them");
  }
  CheckAccepted(policy, place);
  SetDefaults(*policy.mutable_limits());
}

void Apply(v1::StopCondition& condition, const Place& place) {
  const std::array given = {condition.event() != v1::EVENT_UNSPECIFIED, condition.has_deadline(),
                            condition.has_tokens()};
  if (std::ranges::count(given, true) != 1) {
    place.Refuse("a stop condition has `event`, `deadline` or `tokens`; give exactly one");
  }
  if (condition.has_tokens() && condition.tokens() == 0) {
    place["tokens"].Refuse("`tokens` cannot be 0; give the number at which the run is to stop");
  }
  if (condition.has_deadline() && Nanos(condition.deadline()) == 0) {
    place["deadline"].Refuse("a `deadline` of 0 leaves no time to run; give a longer one");
  }
  if (!condition.has_count()) return;
  if (condition.has_deadline()) place["count"].Refuse("a `deadline` has no `count`; remove it");
  if (condition.has_tokens()) place["count"].Refuse("`tokens` has no `count`; remove it");
  if (condition.count() == 0 || condition.count() > kMaxStopCount) {
    place["count"].Refuse(fmt::format("`count` cannot be {}; give a number from 1 to {}",
                                      condition.count(), kMaxStopCount));
  }
}

void Apply(v1::RateLimit& limit, const Place& place) {
  Require(place, "rate limit", {"requests", "per"});
  if (Nanos(limit.per()) == 0) place["per"].Refuse("`per` cannot be 0; give a period, as in `1m`");
}

void Apply(v1::Tool& /*tool*/, const Place& place) { Require(place, "tool", {"name"}); }

void Apply(v1::Exposure& /*exposure*/, const Place& place) {
  Require(place, "exposure", {"system"});
}

void Apply(v1::Review& /*review*/, const Place& place) {
  Require(place, "review", {"role", "name"});
}

// A plan with no `sandbox` section is for another harness. A `proxied` one may lack a proxy, since
// a run can be given one.
void CheckTier(v1::Tier tier, const Place& plan) {
  if (plan.Find("sandbox") == nullptr) return;
  const bool proxied = plan["sandbox"].Find("proxy") != nullptr;
  if (tier == v1::TIER_OFFLINE && proxied) {
    plan["tier"].Refuse(
        "an `offline` run has no proxy; write `tier: proxied`, or remove `sandbox.proxy`");
  }
}

void Apply(v1::Plan& plan, const Place& place) {
  CheckTier(plan.tier(), place);
  Unique keys("key");
  for (int i = 0; i < plan.supervisors_size(); ++i) {
    const Place at = place["supervisors"].Item(i);
    keys.Add(ParseKey(plan.supervisors(i), at).bytes, at);
  }
  Unique streams("stream");
  for (int i = 0; i < plan.streams_size(); ++i) {
    streams.Add(plan.streams(i), place["streams"].Item(i));
  }
}

}  // namespace

void ApplyConstraints(Message& message, const Place& place) {
  ApplyToAnyOf<v1::Destinations, v1::TrustedKey, v1::Witness, v1::ToolPin, v1::System, v1::Waiver,
               v1::Policy, v1::StopCondition, v1::RateLimit, v1::Tool, v1::Exposure, v1::Review,
               v1::Plan>(message, [&](auto& typed) { Apply(typed, place); });
  ApplySandboxConstraints(message, place);
}

}  // namespace evpack::config
