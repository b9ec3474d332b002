#include "harness/jobs/container_proxy.h"

#include <algorithm>

#include "harness/observers/proxy/clients.h"

namespace evpack::harness {

ProxyFittings::ProxyFittings(Recorder& recorder)
    : recorder_(recorder),
      key_(recorder.folder()),
      tokens_(recorder.folder(), recorder.settings(), recorder.id(), key_),
      tls_(recorder),
      secrets_{.hidden = recorder.folder().KeyPaths()} {
  tokens_.GiveToAgent(secrets_);
}

std::vector<std::string> ProxyFittings::Screen(std::vector<std::string> variables) const {
  Spec spec{.environment = WithoutKeys(std::move(variables))};
  key_.Hide(spec);
  for (const WithheldSecret& secret : withheld()) {
    // A secret may be exported under a second name.
    std::erase_if(spec.environment, [&](const std::string& variable) {
      return variable.find(secret.value) != variable.npos;
    });
    spec.Set(secret.credential.name(), secret.stand_in);
  }
  return spec.environment;
}

Spec ProxyFittings::ClientSettings(const std::vector<std::string>& variables,
                                   const std::vector<std::string>& near) {
  // An image that names its own bundle of authorities knows nothing of the run's.
  Spec spec{.environment = variables};
  std::erase_if(spec.environment, [](const std::string& variable) {
    return !variable.starts_with("JAVA_TOOL_OPTIONS=") && !variable.starts_with("NODE_OPTIONS=");
  });
  tls_.Equip(kAgentExit, recorder_.settings().proxy(), spec);
  ExemptFromProxy(near, spec);
  return spec;
}

Network& ProxyFittings::AddNetwork(const NetworkHost& agent, const WatchedContainers& watched) {
  Spec spec = secrets_;
  for (const MountedPath& mount : watched.runtime.HostPaths()) {
    spec.binds.push_back({.source = mount.path, .writable = mount.writable});
  }
  auto& network = recorder_.Add<Network>(agent, spec, tokens_, tls_, watched.outputs);
  network.ExpectEarlyClients();
  if (!recorder_.settings().services().empty()) watched.outputs.Begin();
  serves_ = true;
  return network;
}

void ProxyFittings::Describe() {
  if (!serves_) return;
  for (const v1::Credential& credential : tokens_.Held({})) recorder_.Append(credential);
}

}  // namespace evpack::harness
