#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "harness/observers/credentials/tokens.h"
#include "harness/observers/outputs/outputs.h"
#include "harness/observers/proxy/equipment.h"
#include "harness/observers/proxy/exit_sources.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/observers/proxy/service.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness {

// A socket that listens in the sandbox's network, where PointAtProxy points. Throws Error.
Fd ListenAsProxy(const NetworkHost& sandbox);

// The proxied tier: the agent's proxy, the services behind it, and the stream of both.
class Network : public Observer {
 public:
  // Builds the services' sandboxes, of which none sees what `spec` hides, or the stop socket. All
  // but `spec` must outlive this. Throws Error.
  Network(Recorder& recorder, const NetworkHost& agent, const Spec& spec, const Tokens& tokens,
          TlsEquipment& tls, Outputs& outputs);

  // Before Start: another container of the sandbox, which gets an exit with the agent's settings,
  // secrets and limits. `instance` is that of its reading, and `sandbox` must last until Start.
  void AddPeer(const std::string& name, const std::string& instance, const NetworkHost& sandbox);
  // Before Start: what is behind the exits is not held back until Begin.
  void ExpectEarlyClients() { early_clients_ = true; }

  // Opens the exits and starts the services, in the plan's order. Each use of a token in `spec`, or
  // of a stand-in, is a touch. Throws Error if a service fails, or the run is stopped meanwhile.
  void Start(const std::string& identity, const Spec& spec, const v1::Plan& plan);

  void Amend(std::vector<v1::FenceReading>& readings) override;
  void Describe() override;
  std::vector<v1::Probe> Probe() override;
  // Takes in what the services have logged so far, and starts to record the agent's requests.
  void Begin() override;
  void Kill() noexcept override;
  void AddLastResort(LastResort& resort) override;
  // Closes the proxy, and drains the services' logs.
  std::optional<uint32_t> Confirm() override;
  void TearDown(v1::Teardown& teardown) override;
  void End() override;

 private:
  struct Peer {
    std::string exit;
    std::string instance;
    const NetworkHost& sandbox;
  };

  void AddService(const v1::Sandbox::Service& settings, Spec spec);
  void AddExit(ProxyExit exit, const NetworkHost& sandbox);
  std::vector<ProxyExit::Secret> Secrets(const Spec& spec);
  void OnToken(const std::string& value) const;
  void Complete(v1::Fence& fence, const std::string& exit) const;
  void NoteTrouble(Service& service, const Sandbox::Ending& ending);

  Recorder& recorder_;
  const NetworkHost& agent_;
  const Tokens& tokens_;
  TlsEquipment& tls_;
  const size_t stream_;
  std::list<ExitSources> exit_sources_;
  std::map<std::string, SourceId> service_sources_;
  // What each exit adds to the network of its sandbox.
  std::map<std::string, v1::Network> beyond_;
  // The secrets that the agent's code could read in a service.
  std::vector<v1::Credential> reachable_;
  std::vector<Peer> peers_;
  bool early_clients_ = false;
  bool started_ = false;
  // Once it is confirmed.
  std::optional<v1::Teardown> left_;
  std::list<Service> services_;
  // Last, because it calls the services.
  Proxy proxy_;
};

}  // namespace evpack::harness
