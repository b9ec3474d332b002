#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "config/config.h"
#include "evpack/v1/records.pb.h"
#include "harness/folder/folder.h"
#include "harness/harness.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/observers/proxy/service.h"
#include "harness/recorder/observer_stream.h"

namespace evpack::harness {

// The name of the agent's exit.
inline constexpr const char* kAgentExit = "proxy";

// A socket that listens in the sandbox's network, where Network::AddVariables points. Throws Error.
Fd ListenAsProxy(const Sandbox& sandbox);

// The proxied tier: the agent's proxy, the services behind it, and the stream of both. In order:
// construct, Start, Probe, Begin, Close, and Seal. Only Kill may be called from other threads.
class Network {
 public:
  // What it is built from. All of it must outlive the network.
  struct Setting {
    const Folder& folder;
    const config::PlanFile& file;
    const Tokens& tokens;
    const Tell& tell;
    const std::string& run_id;
    // The pack's resolved path.
    const std::string& pack;
  };
  // Dates a record of activity and appends it to `stream`. It is called on any thread.
  using Sink = std::function<void(Writer& stream, uint32_t source, v1::Record&)>;

  // The variables that point a sandbox at its proxy.
  static void AddVariables(Spec& spec);

  // Builds the services' sandboxes. None sees what `agent` hides, or `stop_socket`. Throws Error.
  Network(const Setting& setting, const Spec& agent, const std::string& stop_socket, Sink sink);

  // Opens the exits and starts the services, in the plan's order. `touched` gets a record for each
  // use of a token in `spec`. Throws Error if a service fails, or `interrupt` becomes readable
  // meanwhile.
  void Start(const Sandbox& agent, const std::string& identity, const Spec& spec,
             const ServiceLog::Sink& touched, int interrupt);
  std::vector<v1::Probe> Probe(const Sandbox& agent) const;
  // Takes in what the services have logged so far, and starts to record the agent's requests.
  void Begin();

  // Given the agent's reading alone, adds its exit to it, and then a reading of each service.
  void Complete(std::vector<v1::FenceReading>& readings);
  std::vector<v1::Store> Stores() const;
  // The secrets that the agent's code could read in a service.
  const std::vector<v1::Credential>& reachable() const { return reachable_; }
  ObserverStream& stream() { return stream_; }

  // Kills every service, and does not wait.
  void Kill();
  // Closes the proxy, kills the services and drains their logs. The sink gets no act afterwards.
  v1::Teardown Close();
  // The same for a run that is given up: it only sees to it that the sink is not called again.
  void Silence();
  void ScanOutputs(const Snapshot::Sink& sink);
  // Ends the sources and the stream. Call it after the teardown is recorded.
  v1::Pin Seal();

 private:
  void AddService(const v1::Sandbox::Service& settings, Spec spec);
  void AddExit(ProxyExit exit, const Sandbox& sandbox);
  std::vector<ProxyExit::Secret> Secrets(const Spec& spec, const ServiceLog::Sink& touched);
  void OnToken(const std::string& value, const ServiceLog::Sink& touched) const;
  void Complete(v1::Fence& fence, const std::string& exit) const;
  void NoteTrouble(Service& service, const Sandbox::Ending& ending);

  const Setting setting_;
  const Sink sink_;
  ObserverStream stream_;
  std::vector<uint32_t> exit_sources_;
  std::map<std::string, uint32_t> service_sources_;
  // What each exit adds to the network of its sandbox.
  std::map<std::string, v1::Network> beyond_;
  std::vector<v1::Credential> reachable_;
  std::list<Service> services_;
  // Last, because it calls the services.
  Proxy proxy_;
};

}  // namespace evpack::harness
