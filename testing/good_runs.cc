// The runs that every scenario starts from.
#include <fmt/core.h>

#include "base/time.h"
#include "evpack/writer.h"
#include "testing/scenario.h"

namespace evpack::testing {
namespace {

constexpr const char* kConfinement =
    "privileges { privileged: false no_new_privileges: true syscall_filter: true } "
    "isolation { pid: true network: true mount: true ipc: true user: true } "
    "enforcers { name: 'bubblewrap' version: '0.8.0' }";
constexpr const char* kRoot = "mounts { path: '/' backing: SANDBOX writable: true } ";
constexpr const char* kHostMounts =
    "mounts { path: '/usr' host_path: '/usr' backing: HOST writable: false } "
    "mounts { path: '/workspace' host_path: '/eval/workspace' backing: HOST writable: true }";
constexpr const char* kSwitch =
    "kill_switch { mechanism: 'pidfd-sigkill' controller: VANTAGE_OUTSIDE paths: '/eval/stop.sock' "
    "}";

std::string Reading(const std::string& subject, const char* phase, const std::string& network,
                    const char* mounts) {
  return fmt::format(
      "harness: fence_reading {{ subject: '{}' phase: {} fence {{ network {{ {} }} filesystem {{ "
      "{}{} }} {} }} }}",
      subject, phase, network, kRoot, mounts, kConfinement);
}

void AddProbes(Scenario& run, const char* how) {
  for (const char* result : {"control: true arrived: true", "arrived: false"}) {
    run.Before("harness: start", fmt::format("harness: probe {{ {} port: 9 {} }}", how, result));
  }
}

}  // namespace

Scenario Scenario::Offline() {
  Scenario run;
  run.streams_["harness"] = {.key = "harness"};
  run.streams_["drill"] = {.key = "supervisor",
                           .clock = "laptop",
                           .standalone = true,
                           .id = "a-drill-s-own-id",
                           .shift = -7 * kDay};
  run.sources_["drill"] = "drill";
  for (const std::string& step : std::vector<std::string>{
           "drill: source { vantage: VANTAGE_OUTSIDE }",
           fmt::format(
               "drill: drill {{ {} fence {{ {} }} resisted: [IGNORES_SIGNALS, FORKS, DETACHES] "
               "processes: 12 survivors: 0 requested_ns: 1000000 ended_ns: 7000000 }}",
               kSwitch, kConfinement),
           "drill: duty { from { seconds: 1780300000 } until { seconds: 1780400000 } }",
           "harness: plan { task { name: 'sum' } tier: TIER_OFFLINE }",
           "harness: environment { ci: false image: 'debian:12' }",
           fmt::format("harness: {}", kSwitch), Reading("agent", "PHASE_START", "", kHostMounts),
           "harness: start { identity: 'agent-30313233343536373839616263646566' }",
           "harness: heartbeat {}", "harness: end { status: 0 }",
           Reading("agent", "PHASE_END", "", kHostMounts), "harness: teardown { survivors: 0 }",
           "harness: scan { host_path: '/eval/workspace' changes: 0 unreadable: 0 }"}) {
    run.steps_.push_back({step});
  }
  run.AddSource(
      "harness", "harness",
      "vantage: VANTAGE_OUTSIDE coverage: [COVERAGE_FENCE, COVERAGE_NETWORK, COVERAGE_FILES, "
      "COVERAGE_PROCESSES, COVERAGE_PRIVILEGES, COVERAGE_TOOLS, COVERAGE_CREDENTIALS, "
      "COVERAGE_STOP]");
  AddProbes(run, "host: '127.0.0.1' protocol: PROTOCOL_TCP");
  AddProbes(run, "host: '127.0.0.1' protocol: PROTOCOL_UDP");

  run.policy_ = "version: 1\noutputs: [/eval/workspace]\nkeys:\n";
  for (const char* role : {"harness", "observer", "supervisor"}) {
    run.policy_ += fmt::format("  - {{key: \"{}\", role: {}}}\n", TestKey(role).Public(), role);
  }
  return run;
}

Scenario Scenario::Proxied() {
  Scenario run = Offline();
  run.streams_["proxy"] = {.key = "observer"};
  run.AddSource("proxy", "proxy",
                "vantage: VANTAGE_OUTSIDE coverage: COVERAGE_NETWORK subject: 'proxy'");
  AddProbes(run, "exit: 'proxy' host: 'canary.test' protocol: PROTOCOL_TCP");
  return run.Replace("tier: TIER_OFFLINE", "tier: TIER_PROXIED streams: 'proxy'")
      .Replace(
          "network { ",
          "network { exits { name: 'proxy' channel: PROXY rules { action: ACTION_ALLOW match { "
          "hosts: 'mirror.corp.test' ports: '443' methods: ['GET', 'HEAD'] } } otherwise: "
          "ACTION_DENY }")
      .System(
          "{name: mirror, at: [{hosts: [mirror.corp.test], ports: [443]}], assume: [no_relay]}");
}

Scenario& Scenario::AddFence(const std::string& subject, const std::string& network) {
  return Before("harness: start", Reading(subject, "PHASE_START", network, ""))
      .After("harness: end", Reading(subject, "PHASE_END", network, ""));
}

}  // namespace evpack::testing
