#include "harness/observers/proxy/network.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "config/constraints.h"
#include "harness/observers/proxy/exit_probe.h"
#include "harness/observers/proxy/rules.h"
#include "rules/exit.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

using config::kProxyPort;

v1::Source ServiceSource(const v1::Sandbox::Service& service) {
  v1::Source source = OutsideSource(service.name(), {});
  if (service.runs_agent_code()) source.set_vantage(v1::VANTAGE_INSIDE);
  source.set_subject(service.name());
  *source.mutable_coverage() = service.coverage();
  source.add_blind_spots("whatever the service does without logging it first");
  return source;
}

std::string ExitOf(const v1::Sandbox::Service& service) { return service.name() + "-proxy"; }
std::string ExitOf(const Service& service) { return ExitOf(service.settings()); }

bool Admits(const rules::DestinationSet& allowed, const Service& service) {
  v1::Destinations host;
  host.add_hosts(service.settings().host());
  return allowed.Intersects(rules::DestinationSet::Of(host));
}

// A shared directory would be a way to the service, even to its code, that no fence shows.
void RefuseSharing(const Spec& writer, const std::string& who, const Spec& service,
                   const std::string& name) {
  for (const Bind& written : writer.binds) {
    for (const Bind& seen : service.binds) {
      if (!written.writable || (!rules::IsWithin(written.source, seen.source) &&
                                !rules::IsWithin(seen.source, written.source))) {
        continue;
      }
      Fail("plan.yaml: the service {} mounts {}, and {} can write to {}; give each its own folder",
           name, Printable(seen.source), who, Printable(written.source));
    }
  }
}

}  // namespace

Fd ListenAsProxy(const NetworkHost& sandbox) {
  Fd listener = sandbox.Socket(AF_INET, SOCK_STREAM);
  const sockaddr_in address = Loopback(kProxyPort);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    FailErrno("cannot start the proxy in the sandbox's network");
  }
  return listener;
}

Network::Network(Recorder& recorder, const NetworkHost& agent, const Spec& spec,
                 const Tokens& tokens, TlsEquipment& tls, Outputs& outputs)
    : recorder_(recorder),
      agent_(agent),
      tokens_(tokens),
      tls_(tls),
      stream_(recorder.AddStream("proxy", "observer")) {
  std::map<std::string, Spec> specs;
  for (const v1::Sandbox::Service& service : recorder.settings().services()) {
    Spec& its = specs[service.name()] = recorder.folder().SpecFor(service);
    its.hidden = spec.hidden;
    its.hidden.insert(its.hidden.end(), recorder.hidden().begin(), recorder.hidden().end());
    its.hidden.push_back(recorder.socket());
    its.Set("EVPACK_RUN_ID", Hex(recorder.id()));
    if (service.has_proxy()) tls.Equip(ExitOf(service), service.proxy(), its);
    tokens.GiveToService(service.name(), its);
  }
  for (const v1::Sandbox::Service& service : recorder.settings().services()) {
    const Spec& its = specs.at(service.name());
    RefuseSharing(spec, "the agent", its, service.name());
    for (const auto& [other, others] : specs) {
      if (other != service.name()) RefuseSharing(others, other, its, service.name());
    }
    AddService(service, its);
    outputs.AddMounts(
        [&made = services_.back()](MountedTrees& mounts) { made.sandbox().AddMounts(mounts); });
  }
}

void Network::AddService(const v1::Sandbox::Service& settings, Spec spec) {
  const SourceId source = recorder_.Declare(ServiceSource(settings), stream_);
  service_sources_[settings.name()] = source;
  Service& service = services_.emplace_back(
      settings, std::move(spec),
      [this, source](v1::Record& record) { recorder_.Report(source, record); });
  if (!settings.runs_agent_code()) return;
  for (v1::Credential& held : tokens_.Held(service.sandbox().ReadEnvironment())) {
    if (held.step() == v1::Credential::REACHABLE) reachable_.push_back(std::move(held));
  }
}

// No service's name has a slash, and so no exit of theirs can have this name.
void Network::AddPeer(const std::string& name, const std::string& instance,
                      const NetworkHost& sandbox) {
  peers_.push_back({fmt::format("{}/{}", name, kAgentExit), instance, sandbox});
}

void Network::Start(const std::string& identity, const Spec& spec, const v1::Plan& plan) {
  const auto add = [&](const std::string& name, const NetworkHost& sandbox) {
    AddExit({.name = name,
             .identity = identity,
             .settings = recorder_.settings().proxy(),
             .plan = plan,
             .counts_with = name == kAgentExit ? "" : kAgentExit,
             .early_clients = early_clients_,
             .secrets = Secrets(spec)},
            sandbox);
  };
  add(kAgentExit, agent_);
  for (const Peer& peer : peers_) add(peer.exit, peer.sandbox);
  for (Service& service : services_) {
    if (service.settings().has_proxy()) {
      AddExit({.name = ExitOf(service),
               .identity = service.name() + "-" + Hex(recorder_.id()),
               .settings = service.settings().proxy(),
               .plan = plan},
              service.sandbox());
      proxy_.Begin(ExitOf(service));
    }
    service.Start(recorder_.stopped().fd());
  }
  started_ = true;
}

std::vector<ProxyExit::Secret> Network::Secrets(const Spec& spec) {
  std::vector<ProxyExit::Secret> secrets;
  for (const std::string& variable : spec.environment) {
    const std::string value = variable.substr(variable.find('=') + 1);
    if (tokens_.Touched(value).empty()) continue;
    const auto seen = [this, value](const v1::Record&) { OnToken(value); };
    const auto check = [this, value] {
      if (!tokens_.HoldsExpired(value)) return;
      throw Refusal{403, "expired token",
                    "the token has expired; in plan.yaml, give it a longer `life`"};
    };
    secrets.push_back({value, seen, check});
  }
  for (const WithheldSecret& secret : tokens_.withheld()) {
    const auto note = [this, &secret](v1::Credential::Step step) {
      v1::Record record = RecordOf(secret.credential);
      record.mutable_credential()->set_step(step);
      recorder_.Report(recorder_.own(), record);
    };
    const auto used = [note](const v1::Record&) { note(v1::Credential::TOUCHED); };
    secrets.push_back({.value = secret.stand_in, .seen = used, .withheld = &secret});
    // If the agent sends the secret itself, it was not withheld after all.
    const auto leaked = [note](const v1::Record&) {
      note(v1::Credential::REACHABLE);
      note(v1::Credential::TOUCHED);
    };
    const auto refuse = [&secret] {
      throw Refusal{
          403, "secret in the sandbox",
          fmt::format("the agent holds the secret {} itself; rotate it, and keep it out of "
                      "every mount",
                      secret.credential.name())};
    };
    secrets.push_back({secret.value, leaked, refuse});
  }
  return secrets;
}

void Network::OnToken(const std::string& value) const {
  for (const v1::Credential& credential : tokens_.Touched(value)) {
    v1::Record record = RecordOf(credential);
    recorder_.Report(recorder_.own(), record);
  }
}

void Network::AddExit(ProxyExit exit, const NetworkHost& sandbox) {
  const std::string name = exit.name;
  const ExitSources& sources = exit_sources_.emplace_back(recorder_, stream_, name);
  exit.listener = ListenAsProxy(sandbox);
  tls_.Equip(exit);
  exit.sink = [&sources](v1::Record record) { sources.Report(std::move(record)); };
  exit.gap = [&sources](v1::Coverage coverage, const std::string& reason) {
    sources.ReportGap(coverage, reason);
  };
  if (recorder_.is_run()) exit.tell = recorder_.tell();
  for (const Service& service : services_) {
    exit.services[service.settings().host()].connect = [&service] { return service.Connect(); };
  }
  proxy_.Add(std::move(exit));

  v1::Network& network = beyond_[name];
  *network.add_exits() = proxy_.Fence(name);
  const rules::DestinationSet allowed = rules::Passes(network.exits(0)).may;
  for (const Service& service : services_) {
    if (!service.settings().runs_agent_code() || ExitOf(service) == name) continue;
    if (!Admits(allowed, service)) continue;
    v1::Relay& relay = *network.add_relays();
    relay.set_name(service.name());
    relay.set_kind(v1::Relay::BUILDER);
  }
}

std::vector<v1::Probe> Network::Probe() {
  return ProbeExit(agent_, proxy_.Fence(kAgentExit), kProxyPort);
}

void Network::Begin() {
  for (Service& service : services_) service.log().Drain();
  proxy_.Begin();
}

void Network::Complete(v1::Fence& fence, const std::string& exit) const {
  fence.mutable_network()->MergeFrom(beyond_.at(exit));
  v1::Enforcer& proxy = *fence.add_enforcers();
  proxy.set_name("evpack-proxy");
  proxy.set_version(EVPACK_VERSION);
}

void Network::Amend(std::vector<v1::FenceReading>& readings) {
  if (!started_) return;
  Complete(*readings.front().mutable_fence(), kAgentExit);
  for (v1::FenceReading& reading : readings) {
    const auto peer = std::ranges::find(peers_, reading.instance(), &Peer::instance);
    if (peer != peers_.end()) Complete(*reading.mutable_fence(), peer->exit);
  }
  for (Service& service : services_) {
    v1::FenceReading& reading = readings.emplace_back(service.sandbox().Reading(service.name()));
    if (service.settings().has_proxy()) Complete(*reading.mutable_fence(), ExitOf(service));
  }
}

void Network::Describe() {
  for (const Service& service : services_) {
    v1::Store store;
    store.set_system(service.name());
    store.set_sandbox_owned(service.owned());
    recorder_.Append(store);
  }
  for (const v1::Credential& credential : reachable_) recorder_.Append(credential);
}

void Network::Kill() noexcept {
  for (Service& service : services_) service.Kill();
}

void Network::AddLastResort(LastResort& resort) {
  for (Service& service : services_) resort.pidfds.push_back(service.sandbox().ended());
}

std::optional<uint32_t> Network::Confirm() {
  if (left_) return left_->survivors();
  proxy_.Finish();
  left_.emplace();
  for (Service& service : services_) {
    const Sandbox::Ending ending = service.Confirm();
    left_->set_survivors(left_->survivors() + ending.survivors);
    if (service.owned() && ending.status && ending.survivors == 0) {
      left_->add_destroyed(service.name());
    }
    if (started_) NoteTrouble(service, ending);
  }
  return left_->survivors();
}

void Network::TearDown(v1::Teardown& teardown) {
  const uint32_t survivors = Confirm().value_or(0);
  if (teardown.has_survivors()) teardown.set_survivors(teardown.survivors() + survivors);
  teardown.mutable_destroyed()->MergeFrom(left_->destroyed());
  if (survivors > 0) return;
  for (const v1::Credential& credential : tokens_.Revoked()) recorder_.Append(credential);
}

void Network::NoteTrouble(Service& service, const Sandbox::Ending& ending) {
  if (!service.log().complaint().empty()) {
    recorder_.tell()(fmt::format("warning: the log of the service {} has a gap: {}", service.name(),
                                 service.log().complaint()));
  }
  if (!service.ended_early()) return;
  const std::string what = fmt::format("the service {} exited with {} before the run ended",
                                       service.name(), ending.status.value_or(-1));
  v1::Record record;
  record.mutable_gap()->set_reason(what);
  recorder_.Append(service_sources_.at(service.name()), record);
  recorder_.tell()(fmt::format("warning: {}; {}", what, service.log().LastWords()));
}

void Network::End() {
  for (Service& service : services_) {
    const SourceId source = service_sources_.at(service.name());
    // A dead service cannot list what it holds, but its last list stands if it stored no more.
    if (const auto& last = service.log().inventory()) recorder_.Append(source, *last);
    recorder_.Append(source, RecordOf(Dropped(service.log().dropped())));
  }
  // The proxy does not say which exit lost a record.
  const uint64_t dropped = proxy_.Finish();
  for (const ExitSources& sources : exit_sources_) sources.End(dropped);
}

}  // namespace evpack::harness
