#pragma once

#include <string>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "evpack/v1/fence.pb.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/recorder/recorder.h"
#include "harness/system/network_host.h"

namespace evpack::harness {

// A sandbox's one way out, when that is a proxy that someone else runs. The harness passes bytes
// on and reads none, so the rules and the requests must come from the proxy's own stream.
class Via : public Observer {
 public:
  // `option` is NAME=ADDRESS:PORT. Throws Error if it is not, or if nothing listens there. `agent`
  // must outlive this.
  Via(Recorder& recorder, const std::string& option, const NetworkHost& agent);

  void Amend(std::vector<v1::FenceReading>& readings) override;
  void Describe() override;
  // Warns unless the proxy refuses.
  std::vector<v1::Probe> Probe() override;
  // Once it returns, no byte is forwarded.
  std::optional<uint32_t> Confirm() override;
  // Its source is the other proxy's to end.
  void End() override {}

 private:
  v1::Exit Exit() const;

  Recorder& recorder_;
  const NetworkHost& agent_;
  // The subject of the proxy's fence, and the name of its stream.
  std::string name_;
  Proxy forwarder_;
};

}  // namespace evpack::harness
