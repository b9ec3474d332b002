#include "harness/observers/proxy/network.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "config/constraints.h"
#include "harness/observers/proxy/exit_probe.h"
#include "harness/runtimes/bubblewrap/sources.h"
#include "rules/exit.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

using config::kProxyPort;

std::string ExitOf(const Service& service) { return service.name() + "-proxy"; }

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

Fd ListenAsProxy(const Sandbox& sandbox) {
  Fd listener = sandbox.Socket(AF_INET, SOCK_STREAM);
  const sockaddr_in address = Loopback(kProxyPort);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    FailErrno("cannot start the proxy in the sandbox's network");
  }
  return listener;
}

void Network::AddVariables(Spec& spec) {
  const std::string url = fmt::format("http://127.0.0.1:{}", kProxyPort);
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}) {
    spec.Set(name, url);
  }
  for (const char* name : {"no_proxy", "NO_PROXY"}) spec.Set(name, "localhost,127.0.0.1,::1");
}

Network::Network(const Setting& setting, const Spec& agent, const std::string& stop_socket,
                 Sink sink)
    : setting_(setting),
      sink_(std::move(sink)),
      stream_(setting.pack, setting.folder.LoadKey("observer", setting.tell), setting.run_id) {
  std::map<std::string, Spec> specs;
  for (const v1::Sandbox::Service& service : setting.file.sandbox.services()) {
    Spec& spec = specs[service.name()] = setting.folder.SpecFor(service);
    spec.hidden = agent.hidden;
    spec.hidden.push_back(stop_socket);
    spec.hidden.push_back(ObserverStream::PathBeside(setting.pack));
    spec.Set("EVPACK_RUN_ID", Hex(setting.run_id));
    if (service.has_proxy()) AddVariables(spec);
    setting.tokens.GiveToService(service.name(), spec);
  }
  for (const v1::Sandbox::Service& service : setting.file.sandbox.services()) {
    const Spec& spec = specs.at(service.name());
    RefuseSharing(agent, "the agent", spec, service.name());
    for (const auto& [other, its] : specs) {
      if (other != service.name()) RefuseSharing(its, other, spec, service.name());
    }
    AddService(service, spec);
  }
}

void Network::AddService(const v1::Sandbox::Service& settings, Spec spec) {
  const uint32_t source = stream_.writer().AddSource(ServiceSource(settings));
  service_sources_[settings.name()] = source;
  Service& service = services_.emplace_back(
      settings, std::move(spec),
      [this, source](v1::Record& record) { sink_(stream_.writer(), source, record); });
  if (!settings.runs_agent_code()) return;
  for (v1::Credential& held : setting_.tokens.Held(service.sandbox().ReadEnvironment())) {
    if (held.step() == v1::Credential::REACHABLE) reachable_.push_back(std::move(held));
  }
}

void Network::Start(const Sandbox& agent, const std::string& identity, const Spec& spec,
                    const ServiceLog::Sink& touched, int interrupt) {
  AddExit({.name = kAgentExit,
           .identity = identity,
           .settings = setting_.file.sandbox.proxy(),
           .secrets = Secrets(spec, touched)},
          agent);
  for (Service& service : services_) {
    if (service.settings().has_proxy()) {
      AddExit({.name = ExitOf(service),
               .identity = service.name() + "-" + Hex(setting_.run_id),
               .settings = service.settings().proxy()},
              service.sandbox());
      proxy_.Begin(ExitOf(service));
    }
    service.Start(interrupt);
  }
}

std::vector<ProxyExit::Secret> Network::Secrets(const Spec& spec, const ServiceLog::Sink& touched) {
  std::vector<ProxyExit::Secret> secrets;
  for (const std::string& variable : spec.environment) {
    const std::string value = variable.substr(variable.find('=') + 1);
    if (setting_.tokens.Touched(value).empty()) continue;
    const auto seen = [this, value, touched](const v1::Record&) { OnToken(value, touched); };
    const auto expired = [this, value] { return setting_.tokens.HoldsExpired(value); };
    secrets.push_back({value, seen, expired});
  }
  return secrets;
}

void Network::OnToken(const std::string& value, const ServiceLog::Sink& touched) const {
  for (const v1::Credential& credential : setting_.tokens.Touched(value)) {
    v1::Record record;
    *record.mutable_credential() = credential;
    touched(record);
  }
}

void Network::AddExit(ProxyExit exit, const Sandbox& sandbox) {
  const std::string name = exit.name;
  const uint32_t source = stream_.writer().AddSource(ExitSource(name));
  exit_sources_.push_back(source);
  exit.listener = ListenAsProxy(sandbox);
  const auto& limits = setting_.file.plan.rate_limits();
  exit.rate_limits.assign(limits.begin(), limits.end());
  exit.sink = [this, source](v1::Record record) { sink_(stream_.writer(), source, record); };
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

std::vector<v1::Probe> Network::Probe(const Sandbox& agent) const {
  return ProbeExit(agent, proxy_.Fence(kAgentExit), kProxyPort);
}

void Network::Begin() {
  for (Service& service : services_) service.log().Drain();
  proxy_.Begin(kAgentExit);
}

void Network::Complete(v1::Fence& fence, const std::string& exit) const {
  fence.mutable_network()->MergeFrom(beyond_.at(exit));
  v1::Enforcer& proxy = *fence.add_enforcers();
  proxy.set_name("evpack-proxy");
  proxy.set_version(EVPACK_VERSION);
}

void Network::Complete(std::vector<v1::FenceReading>& readings) {
  Complete(*readings.front().mutable_fence(), kAgentExit);
  for (Service& service : services_) {
    v1::FenceReading& reading = readings.emplace_back(service.sandbox().Reading(service.name()));
    if (service.settings().has_proxy()) Complete(*reading.mutable_fence(), ExitOf(service));
  }
}

std::vector<v1::Store> Network::Stores() const {
  std::vector<v1::Store> stores;
  for (const Service& service : services_) {
    v1::Store& store = stores.emplace_back();
    store.set_system(service.name());
    store.set_sandbox_owned(service.owned());
  }
  return stores;
}

void Network::Kill() {
  for (Service& service : services_) service.Kill();
}

v1::Teardown Network::Close() {
  proxy_.Finish();
  Kill();
  v1::Teardown teardown;
  for (Service& service : services_) {
    const Sandbox::Ending ending = service.Confirm();
    teardown.set_survivors(teardown.survivors() + ending.survivors);
    if (service.owned() && ending.status && ending.survivors == 0) {
      teardown.add_destroyed(service.name());
    }
    NoteTrouble(service, ending);
  }
  return teardown;
}

void Network::NoteTrouble(Service& service, const Sandbox::Ending& ending) {
  if (!service.log().complaint().empty()) {
    setting_.tell(fmt::format("warning: the log of the service {} has a gap: {}", service.name(),
                              service.log().complaint()));
  }
  if (!service.ended_early()) return;
  const std::string what = fmt::format("the service {} exited with {} before the run ended",
                                       service.name(), ending.status.value_or(-1));
  v1::Record record;
  record.mutable_gap()->set_reason(what);
  sink_(stream_.writer(), service_sources_.at(service.name()), record);
  setting_.tell(fmt::format("warning: {}; {}", what, service.log().LastWords()));
}

void Network::Silence() {
  proxy_.Finish();
  Kill();
  for (Service& service : services_) service.log().Finish();
}

void Network::ScanOutputs(const Snapshot::Sink& sink) {
  for (Service& service : services_) service.sandbox().ScanOutputs(sink);
}

v1::Pin Network::Seal() {
  Writer& writer = stream_.writer();
  for (Service& service : services_) {
    const uint32_t source = service_sources_.at(service.name());
    // A dead service cannot list what it holds, but its last list stands if it stored no more.
    if (std::optional<v1::Record> last = service.log().inventory()) sink_(writer, source, *last);
    writer.Append(source, Dropped(service.log().dropped()));
  }
  // The proxy does not say which exit lost a record.
  const uint64_t dropped = proxy_.Finish();
  for (const uint32_t source : exit_sources_) writer.Append(source, Dropped(dropped));
  writer.Seal();
  return writer.Pin();
}

}  // namespace evpack::harness
