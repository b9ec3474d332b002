#pragma once

#include <string>
#include <vector>

#include "harness/jobs/containers.h"
#include "harness/observers/credentials/tokens.h"
#include "harness/observers/proxy/network.h"

namespace evpack::harness {

// What the plan's proxy needs before there is one, whoever starts the containers.
class ProxyFittings : public Part {
 public:
  // Throws Error for a secret that is not set, or a bad key.
  explicit ProxyFittings(Recorder& recorder);

  const std::vector<WithheldSecret>& withheld() const { return tokens_.withheld(); }
  // The tokens and the stand-ins, as variables of the agent's. It also lists what is hidden.
  const Spec& secrets() const { return secrets_; }
  // Takes the fingerprint key out of these, and puts stand-ins in the place of withheld secrets.
  std::vector<std::string> Screen(std::vector<std::string> variables) const;

  // The files that a container with these variables needs, and the variables that are to be set or
  // changed. `near` are the hosts that it reaches without the proxy. Throws Error.
  Spec ClientSettings(const std::vector<std::string>& variables,
                      const std::vector<std::string>& near);
  // Adds the proxy and the plan's services, which are yet to be started. Throws Error.
  Network& AddNetwork(const NetworkHost& agent, const WatchedContainers& watched);

  void Describe() override;

 private:
  Recorder& recorder_;
  FingerprintKey key_;
  const Tokens tokens_;
  TlsEquipment tls_;
  Spec secrets_;
  bool serves_ = false;
};

}  // namespace evpack::harness
