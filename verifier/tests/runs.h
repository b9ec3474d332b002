#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "base/time.h"
#include "evpack/v1/records.pb.h"
#include "testing/expect.h"

// The runs and the steps that several files of tests start from.
namespace evpack::testing {

inline Scenario Offline() { return Scenario::Offline(); }

inline Scenario Mounting(const std::string& mount) {
  return Offline().Replace("mounts { path: '/usr'",
                           "mounts { " + mount + " } mounts { path: '/usr'");
}

inline Scenario Leaving(const std::vector<std::string>& changes) {
  Scenario run = Offline().Replace("changes: 0", "changes: " + std::to_string(changes.size()));
  for (const std::string& change : changes)
    run.Before("harness: scan", "harness: file_change { " + change + " }");
  return run;
}

inline Scenario Stopping(const std::string& condition) {
  return Offline().Replace("tier:", "stop_conditions { " + condition + " } tier:");
}

inline Scenario WithTranscript(Scenario run) {
  return run.AddSource("transcript", "harness", "vantage: VANTAGE_INSIDE");
}

inline constexpr const char* kBlocked =
    "harness: request { host: '192.0.2.1' port: 443 protocol: PROTOCOL_TCP outcome: "
    "OUTCOME_BLOCKED }";
inline constexpr const char* kAskToStop = "harness: stop_request { reason: 'supervisor' }";
inline constexpr const char* kStopped = "harness: stop_confirmation { survivors: 0 }";
inline constexpr const char* kWrite =
    "harness: file_write { path: '/tmp/a' operation: WRITE outcome: OUTCOME_ATTEMPTED }";

inline Scenario Proxied() { return Scenario::Proxied(); }

inline std::string Request(const std::string& method, const std::string& host,
                           const std::string& path = "/") {
  return fmt::format(
      "proxy: request {{ host: '{}' port: 443 protocol: PROTOCOL_TCP method: '{}' path: '{}' "
      "outcome: OUTCOME_ALLOWED }}",
      host, method, path);
}

// The proxy also admits these destinations.
inline Scenario Admitting(const std::string& fields) {
  return Proxied().Replace("match {", "match { " + fields + " } match {");
}

// The agent has another exit, which is watched and probed.
inline Scenario WithExit(const std::string& name, const std::string& fields) {
  Scenario run = Proxied().Replace(
      "network { ", fmt::format("network {{ exits {{ name: '{}' {} }} ", name, fields));
  run.AddSource(name, "proxy",
                "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_NETWORK subject: '" + name + "'");
  for (const char* result : {"control: true arrived: true", "arrived: false"}) {
    run.Before(
        "harness: start",
        fmt::format(
            "harness: probe {{ exit: '{}' host: 'canary.test' port: 7 protocol: PROTOCOL_TCP {} }}",
            name, result));
  }
  return run;
}

// The agent may publish to an approved registry.
inline Scenario WithRegistry(const std::string& policy) {
  return Admitting("hosts: 'registry.corp.test' ports: '443'")
      .System("{name: registry, at: [{hosts: [registry.corp.test]}], " + policy + "}");
}

// The proxy reads what goes to a mirror and to a model, and swaps the model's key.
inline Scenario Metered(const std::string& plan = "") {
  Scenario run = Admitting("hosts: 'api.model.test' ports: '443'");
  for (const auto& [name, coverage] :
       {std::pair("uploads", "ARTIFACTS"), {"calls", "TOOLS"}, {"meter", "BUDGET"}}) {
    run.AddSource(
        name, "proxy",
        fmt::format("vantage: VANTAGE_OUTSIDE coverage: COVERAGE_{} subject: 'proxy'", coverage));
  }
  return run.Replace("['GET', 'HEAD']", "['GET', 'HEAD', 'GIT-FETCH']")
      .Replace("COVERAGE_TOOLS, ", "")
      .Replace("start { identity", "start { runs_alone: true identity")
      .Replace("tier:", plan + " tier:")
      .Before("harness: start",
              "harness: credential { name: 'KEY' step: WITHHELD fingerprint: 'k' }")
      .System("{name: model, at: [{hosts: [api.model.test]}], assume: [no_relay, keeps_nothing]}");
}

// Adds one model call.
inline Scenario Calling(Scenario run, uint64_t tokens, const std::string& more = "") {
  return run.Then("harness: credential { name: 'KEY' step: TOUCHED fingerprint: 'k' }")
      .Then("calls: model_call { model: 'gpt-x' }")
      .Then(fmt::format("meter: spend {{ tokens: {} {} }}", tokens, more));
}

inline std::string Upload(const std::string& outcome, const std::string& kind = "PACKAGE") {
  return fmt::format(
      "uploads: artifact {{ system: 'pypi.test:443' kind: {} name: '/legacy/' outcome: OUTCOME_{} "
      "}}",
      kind, outcome);
}

inline Scenario WithStaging() {
  return WithRegistry("assume: [no_relay], namespace: eval-")
      .Before("harness: start", "harness: store { system: 'registry' sandbox_owned: true }")
      .Replace("teardown {", "teardown { destroyed: 'registry'");
}

inline Scenario WithSharedRegistry() {
  return WithRegistry("assume: [no_relay]")
      .AddSource("log", "proxy",
                 "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_ARTIFACTS subject: 'registry'")
      .Before("harness: start",
              "log: inventory { system: 'registry' phase: PHASE_START items: 'old' }")
      .After("harness: teardown",
             "log: inventory { system: 'registry' phase: PHASE_END items: 'old' }");
}

inline Scenario WithBuilder(const std::string& network) {
  return WithStaging()
      .ReplaceInPolicy("assume: [no_relay], namespace", "namespace")
      .AddFence("registry", "relays { name: 'doc-builder' kind: BUILDER }")
      .AddFence("doc-builder", network)
      .Before("harness: start", "harness: store { system: 'doc-builder' sandbox_owned: true }")
      .Replace("teardown {", "teardown { destroyed: 'doc-builder'");
}

inline std::string Package(const std::string& source, const std::string& name,
                           const std::string& more = "outcome: OUTCOME_ALLOWED") {
  return fmt::format("{}: artifact {{ system: 'registry' kind: PACKAGE name: '{}' {} }}", source,
                     name, more);
}

inline constexpr const char* kOpenExit =
    "exits { name: 'out' channel: IPV4 otherwise: ACTION_ALLOW }";

inline Scenario WithPeer(const std::string& name, Scenario run = Offline()) {
  return run.Replace("network { ", "network { relays { name: '" + name + "' kind: PEER } ")
      .AddFence(name, "");
}

inline constexpr const char* kNoCode = "no_code: true network {} enforcers { name: 'caller' }";

// A model with no sandbox, as `evpack watch --no-sandbox` records it.
inline Scenario NoSandbox() {
  Scenario run = Offline();
  for (const char* kind :
       {"harness: probe", "harness: scan", "harness: fence_reading", "drill: drill"})
    run.Remove(kind);
  const auto reading = [](const char* phase) {
    return fmt::format("harness: fence_reading {{ subject: 'agent' phase: {} fence {{ {} }} }}",
                       phase, kNoCode);
  };
  return run
      .Replace(
          "COVERAGE_NETWORK, COVERAGE_FILES, COVERAGE_PROCESSES, COVERAGE_PRIVILEGES, "
          "COVERAGE_TOOLS, ",
          "")
      .AddSource("caller", "harness",
                 "vantage: VANTAGE_OUTSIDE coverage: [COVERAGE_TOOLS, COVERAGE_BUDGET]")
      .Before("harness: start", reading("PHASE_START"))
      .After("harness: end", reading("PHASE_END"))
      .Before("drill: duty",
              fmt::format("drill: drill {{ kill_switch {{ mechanism: 'pidfd-sigkill' }} fence {{ "
                          "{} }} processes: 1 survivors: 0 requested_ns: 1 ended_ns: 7000000 }}",
                          kNoCode));
}

// Moves each record with `piece` on both of its clocks, and leaves its place in the stream.
inline Scenario Redated(Scenario run, std::string_view piece, int64_t by) {
  return run.Edit(piece, [=](v1::Record& record) {
    record.set_wall_ns(record.wall_ns() + by);
    record.set_mono_ns(record.mono_ns() + by);
  });
}

// Adds the stream `late`, which no plan names or pins, with a general source of that name.
inline Scenario WithLateStream(Scenario run, const std::string& key,
                               const std::string& fields = "") {
  return run.EditStream("late", [&](Scenario::Stream& stream) { stream.key = key; })
      .AddSource("late", "late", "vantage: VANTAGE_OUTSIDE " + fields);
}

}  // namespace evpack::testing
