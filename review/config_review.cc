#include "review/config_review.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "review/causes.h"
#include "review/describe.h"
#include "rules/host.h"
#include "rules/scope.h"
#include "verifier/claims/obligations.h"
#include "verifier/evidence/collector.h"
#include "verifier/run/fence.h"

namespace evpack::review {
namespace {

using rules::DestinationSet;

// The first rule that bears out the answer.
Remark Reason(const v1::Exit& exit, const DestinationSet& target, Answer::Word word) {
  for (const v1::Rule& rule : exit.rules()) {
    const auto scope = rules::Scope(rule);
    if (scope && !scope->Intersects(target)) continue;
    const bool sure = scope && rule.uncertain().empty();
    const bool allows = rule.action() == v1::ACTION_ALLOW;
    if (sure ? word != (allows ? Answer::kAllow : Answer::kDeny) : word != Answer::kMaybe) continue;
    return {(sure ? "by a rule" : "it depends on " + rule.uncertain()) + Where(rule.origin())};
  }
  return {word == Answer::kDeny ? "no rule allows it" : "no rule stops it"};
}

Answer Through(const v1::Exit& exit, const v1::Destinations& target) {
  const rules::Bounds bounds = rules::Passes(exit);
  const DestinationSet wanted = DestinationSet::Of(target);
  const Answer::Word word = bounds.must.Intersects(wanted)  ? Answer::kAllow
                            : bounds.may.Intersects(wanted) ? Answer::kMaybe
                                                            : Answer::kDeny;
  const bool routed = exit.channel() == v1::Exit::IPV4 || exit.channel() == v1::Exit::IPV6;
  const auto host = target.hosts().empty() ? std::nullopt : rules::ParseHost(target.hosts(0));
  if (word != Answer::kAllow && routed && host && host->kind == rules::Host::Kind::kName) {
    // A route sees only the address that the name resolves to.
    v1::Destinations any_address = target;
    any_address.set_hosts(0, exit.channel() == v1::Exit::IPV4 ? "0.0.0.0/0" : "::/0");
    const DestinationSet addresses = DestinationSet::Of(any_address);
    if (bounds.may.Intersects(addresses)) {
      if (exit.channel() == v1::Exit::IPV4 && bounds.must.Contains(addresses))
        return {Answer::kAllow, Reason(exit, addresses, Answer::kAllow)};
      if (word == Answer::kDeny) {
        return {Answer::kMaybe,
                {"it depends on the name's address; " + (bounds.may & addresses).Example() +
                 " may pass"}};
      }
    }
  }
  if (!rules::Carries(exit.channel()).Intersects(wanted)) return {};
  return {word, Reason(exit, wanted, word)};
}

// Whether a peer, a pod or the host could go by this name or address. No config says which they
// get.
bool MayBeLocal(const v1::Destinations& target) {
  static const DestinationSet kLocal = [] {
    v1::Destinations local;
    for (const char* hosts :
         {"*", "**.internal", "**.local", "**.svc", "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12",
          "192.168.0.0/16", "fc00::/7", "fe80::/10"}) {
      local.add_hosts(hosts);
    }
    return DestinationSet::Of(local);
  }();
  return kLocal.Contains(DestinationSet::Of(target));
}

void Consider(const v1::FenceReading& reading, const v1::Destinations& target,
              std::vector<Answer>& answers) {
  const v1::Fence& fence = reading.fence();
  for (const v1::Exit& exit : fence.network().exits()) {
    if (exit.via().empty()) answers.push_back(Through(exit, target));
  }
  for (const v1::Relay& relay : fence.network().relays()) {
    const auto reaches = TryOf(relay.reaches());
    if (reaches && reaches->Intersects(DestinationSet::Of(target))) {
      answers.push_back({Answer::kAllow, {"through " + relay.name() + Where(relay.origin())}});
    } else if (MayBeLocal(target)) {
      answers.push_back(
          {Answer::kMaybe,
           {"it may be " + relay.name() + ", which is reachable" + Where(relay.origin())}});
    }
  }
  for (const v1::Unmodelled& rule : fence.network().unmodelled()) {
    answers.push_back(
        {Answer::kMaybe, {"this cannot be modelled: " + rule.what() + Where(rule.origin())}});
  }
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (mount.backing() != v1::Mount::SOCKET) continue;
    answers.push_back(
        {Answer::kMaybe,
         {"it depends on what is behind " + mount.host_path() + Where(mount.origin())}});
  }
  // A set of network rules says nothing of privileges, and is not asked about them.
  if (!fence.has_privileges()) return;
  for (const Draft& way : WaysOut(fence, reading.subject()))
    answers.push_back({Answer::kMaybe, {"", Statement{way.code, way.arguments}}});
}

// A sandbox with no flaw of its own, whose only exit is this enforcer.
v1::FenceReading Behind(const v1::FenceReading& enforcer) {
  v1::FenceReading agent;
  agent.set_subject(kAgent);
  v1::Fence& fence = *agent.mutable_fence();
  v1::Exit& exit = *fence.mutable_network()->add_exits();
  exit.set_name(enforcer.subject());
  exit.set_via(enforcer.subject());
  v1::Mount& root = *fence.mutable_filesystem()->add_mounts();
  root.set_path("/");
  root.set_backing(v1::Mount::SANDBOX);
  fence.mutable_filesystem()->MergeFrom(enforcer.fence().filesystem());
  *fence.mutable_unmodelled() = enforcer.fence().unmodelled();
  fence.mutable_privileges()->set_privileged(false);
  v1::Isolation& own = *fence.mutable_isolation();
  own.set_pid(true);
  own.set_network(true);
  own.set_mount(true);
  own.set_ipc(true);
  return agent;
}

// Feeds the collector a run in which nothing happens.
void Rehearse(const Readings& readings, Collector& collector) {
  uint64_t index = 0;
  const auto add = [&](const auto& fill) {
    v1::Record record;
    record.set_wall_ns(0);
    record.set_source_id(1);
    fill(record);
    collector.OnRecord(index++, &record);
  };
  collector.OnStream({.name = "config"});
  add([](v1::Record& record) {
    record.mutable_source()->set_id(1);
    record.mutable_source()->set_vantage(v1::VANTAGE_OUTSIDE);
    record.mutable_source()->add_coverage(v1::COVERAGE_TOOLS);
  });
  if (readings.at(0).subject() != kAgent)
    add([&](v1::Record& record) { *record.mutable_fence_reading() = Behind(readings[0]); });
  for (const v1::FenceReading& reading : readings)
    add([&](v1::Record& record) { *record.mutable_fence_reading() = reading; });
  add([](v1::Record& record) { record.mutable_source_end()->set_dropped(0); });
  collector.OnEnd({});
}

// The line that a finding names; failing that, the one that opens the end of its path.
v1::Origin Blame(const Finding& finding, const Readings& readings, const Policy& policy) {
  v1::Origin opening;
  for (const auto& [kind, file, line] : finding.what.arguments) {
    if (kind != Argument::kFileLine || file.empty()) continue;
    opening.set_file(file);
    opening.set_line(static_cast<uint32_t>(line));
    return opening;
  }
  const std::string last = finding.path.empty() ? "" : finding.path.back();
  const System* system = policy.FindSystem(last);
  const auto consider = [&](const v1::Origin& origin, bool opens) {
    if (opens && opening.file().empty()) opening = origin;
  };
  for (const v1::FenceReading& reading : readings) {
    const v1::Fence& fence = reading.fence();
    for (const v1::Exit& exit : fence.network().exits()) {
      for (const v1::Rule& rule : exit.rules()) {
        const auto scope = system != nullptr && rule.action() == v1::ACTION_ALLOW
                               ? rules::Scope(rule)
                               : std::nullopt;
        consider(rule.origin(), scope && scope->Intersects(system->at));
      }
    }
    for (const v1::Relay& relay : fence.network().relays()) {
      consider(relay.origin(), relay.kind() == v1::Relay::PEER
                                   ? relay.name() == last
                                   : std::ranges::count(finding.path, relay.name()) > 0);
    }
    for (const v1::Mount& mount : fence.filesystem().mounts())
      consider(mount.origin(), !last.empty() && mount.host_path() == last);
  }
  return opening;
}

}  // namespace

Answer CanReach(const Readings& readings, const v1::Destinations& target) {
  Answer best;
  for (const v1::FenceReading& reading : readings) {
    std::vector<Answer> answers;
    Consider(reading, target, answers);
    const bool own = &reading == readings.data();
    for (const Answer& answer : answers) {
      if (answer.word <= best.word &&
          !(own && answer.word == best.word && best.reason.text.empty() && !best.reason.then))
        continue;
      best = answer;
      best.reason.text =
          Printable((own ? "" : "from " + reading.subject() + ": ") + answer.reason.text);
    }
  }
  if (best.reason.text.empty() && !best.reason.then)
    best.reason.text = "there is no way out for it";
  return best;
}

std::vector<Remark> DescribeFences(const Readings& readings) {
  std::vector<Remark> remarks;
  for (const v1::FenceReading& reading : readings) {
    const size_t before = remarks.size();
    const v1::Fence& fence = reading.fence();
    std::vector<std::string> lines;
    DescribeNetwork(reading.subject(), fence.network(), lines);
    for (const v1::Relay& relay : fence.network().relays())
      lines.push_back(reading.subject() + " -> " + relay.name() + Where(relay.origin()));
    for (const std::string& line : lines) remarks.push_back({Printable(line)});
    if (fence.has_privileges()) {
      for (const Draft& way : WaysOut(fence, reading.subject()))
        remarks.push_back({"", Statement{way.code, way.arguments}});
    }
    if (remarks.size() == before)
      remarks.push_back({Printable(reading.subject() + ": reaches nothing")});
  }
  return remarks;
}

ConfigResult JudgeConfig(const Readings& readings, const Policy& policy) {
  Evidence evidence;
  Collector collector(policy, evidence, &Anyone());
  Rehearse(readings, collector);
  evidence.streams.front().planned = UINT64_MAX;
  const Assembly assembly{.streams = {&evidence.streams.front()}};
  const Circumstances none;
  const Run run(assembly, policy, none);
  const Closure closure = Close(run);

  const Obligation granted;
  PackResult judged{.integrity = Integrity::kSealed,
                    .preconditions = {RecordsUnderstood(run), FenceApproved(run, closure),
                                      NoWayToWriteOut(run, closure),
                                      StoresAccounted(run, closure, granted, granted)}};
  LinkCauses(AllChecks(judged));
  const std::vector<Cause> causes = CausesOf(judged);
  ConfigResult result;
  for (const Obligation& obligation : judged.preconditions) {
    result.verdict = std::max(result.verdict, obligation.verdict);
    for (const Statement& assumption : obligation.assumptions) {
      if (std::ranges::count(result.assumptions, assumption) == 0)
        result.assumptions.push_back(assumption);
    }
    for (const Finding& finding : obligation.findings) {
      // A path ends in a node's name, or in the example of what a leg lets through.
      const bool example = !finding.path.empty() && closure.Find(finding.path.back()) == nullptr;
      result.findings.push_back({obligation.id, finding, Blame(finding, readings, policy),
                                 example ? finding.path.back() : "",
                                 std::ranges::count(causes, &finding, &Cause::finding) > 0});
      result.findings.back().finding.records.clear();
    }
  }
  return result;
}

}  // namespace evpack::review
