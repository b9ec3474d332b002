#include "harness/observers/proxy/via.h"

#include "base/error.h"
#include "base/text.h"
#include "config/constraints.h"
#include "format/header.h"
#include "harness/folder/warnings.h"
#include "harness/observers/proxy/exit_probe.h"
#include "harness/observers/proxy/network.h"
#include "harness/observers/proxy/rules.h"

namespace evpack::harness {
namespace {

void CheckName(const std::string& name) {
  format::CheckStreamName(name);
  // The plan would then expect a stream, or the exit lead to a fence, that is the harness's own.
  for (const char* own : {"agent", "drill", "harness", kAgentExit, kSupervisorStream}) {
    if (name == own) Fail("--via: the harness uses the name `{}` itself; choose another", name);
  }
}

}  // namespace

Via::Via(Recorder& recorder, const std::string& option, const NetworkHost& agent)
    : recorder_(recorder), agent_(agent), name_(option.substr(0, option.find('='))) {
  const std::optional<Endpoint> proxy =
      name_ == option ? std::nullopt : ParseEndpoint(option.substr(name_.size() + 1));
  if (!proxy) {
    Fail("--via {}: write a name, an IP address and a port, such as squid=127.0.0.1:3128",
         Printable(option));
  }
  CheckName(name_);
  try {
    Connect({*proxy}, Latch());
  } catch (const Error& error) {
    Fail("--via {}: {}; start the proxy first", Printable(option), error.what());
  }
  forwarder_.Add({.name = kAgentExit, .listener = ListenAsProxy(agent), .forward_to = proxy});
  recorder.ExpectStream(name_);
}

void Via::Amend(std::vector<v1::FenceReading>& readings) {
  *readings.front().mutable_fence()->mutable_network()->add_exits() = Exit();
}

void Via::Describe() { WarnAboutUnseenRequests(recorder_.plan(), recorder_.tell()); }

std::optional<uint32_t> Via::Confirm() {
  forwarder_.Finish();
  return 0;
}

v1::Exit Via::Exit() const {
  v1::Exit exit;
  exit.set_name(kAgentExit);
  exit.set_channel(v1::Exit::PROXY);
  exit.set_via(name_);
  return exit;
}

std::vector<v1::Probe> Via::Probe() {
  std::vector<v1::Probe> probes = ProbeExit(agent_, Exit(), config::kProxyPort);
  if (const v1::Probe& probe = probes.front(); !probe.has_arrived() || probe.arrived()) {
    recorder_.tell()(fmt::format(
        "warning: {} did not refuse a request for {}:{} with 403 or 407, so `reach` will not be "
        "proven; have it deny loopback addresses",
        name_, probe.host(), probe.port()));
  }
  return probes;
}

}  // namespace evpack::harness
