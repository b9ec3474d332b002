#pragma once

#include <string>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "evpack/v1/fence.pb.h"
#include "harness/harness.h"
#include "harness/observers/proxy/proxy.h"
#include "harness/runtimes/bubblewrap/sandbox.h"

namespace evpack::harness {

// A sandbox's one way out, when that is a proxy that someone else runs. The harness passes bytes
// on and reads none, so the rules and the requests must come from the proxy's own stream.
class Via {
 public:
  // `option` is NAME=ADDRESS:PORT. Throws Error if it is not, or if nothing listens there.
  Via(const std::string& option, const Sandbox& agent);

  // The subject of the proxy's fence, and the name of its stream.
  const std::string& name() const { return name_; }
  v1::Exit Exit() const;
  // Warns unless the proxy refuses.
  std::vector<v1::Probe> Probe(const Sandbox& agent, const Tell& tell) const;
  // Once it returns, no byte is forwarded.
  void Close() { forwarder_.Finish(); }

 private:
  std::string name_;
  Proxy forwarder_;
};

}  // namespace evpack::harness
