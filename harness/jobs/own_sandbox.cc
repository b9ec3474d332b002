#include "harness/jobs/own_sandbox.h"

#include "harness/observers/credentials/credentials.h"
#include "harness/observers/proxy/clients.h"
#include "harness/observers/proxy/network.h"
#include "harness/observers/proxy/via.h"
#include "harness/observers/tracer/tracing.h"

namespace evpack::harness {
namespace {

std::vector<MountedPath> MountedBy(const Recorder& recorder, const Spec& agent) {
  std::vector<MountedPath> paths{{"/usr", false}};
  const auto add = [&](const Spec& spec) {
    for (const Bind& bind : spec.binds) paths.push_back({bind.source, bind.writable});
  };
  add(agent);
  for (const auto& service : recorder.settings().services()) {
    add(recorder.folder().SpecFor(service));
  }
  return paths;
}

}  // namespace

OwnSandbox AddOwnSandbox(Recorder& recorder, Spec spec, const std::string& via,
                         const std::string& identity) {
  const bool has_proxy = recorder.settings().has_proxy();
  spec.hidden.insert(spec.hidden.end(), recorder.hidden().begin(), recorder.hidden().end());
  auto& tls = recorder.Add<TlsEquipment>();
  if (has_proxy) tls.Equip(kAgentExit, recorder.settings().proxy(), spec);
  if (!via.empty()) PointAtProxy(spec);
  auto& safe_exit = recorder.Add<TracedSafeExit>(spec);

  auto& outputs = recorder.Add<Outputs>(spec.connected ? MountedBy(recorder, spec)
                                                       : std::vector<MountedPath>());
  auto& credentials = recorder.Add<Credentials>();
  credentials.AddTo(spec);
  auto& tracing = recorder.Add<Tracing>([&outputs, &safe_exit](const v1::FileWrite& next) {
    safe_exit.Notice(next);
    outputs.CatchUp(next);
  });
  auto& runtime = recorder.Add<BubblewrapRuntime>(spec, tracing.sink());

  Sandbox& sandbox = runtime.sandbox();
  outputs.AddMounts([&sandbox](MountedTrees& mounts) { sandbox.AddMounts(mounts); });
  credentials.SetVariables(sandbox.ReadEnvironment());
  tracing.Use(sandbox.tracer());
  if (!via.empty()) recorder.Add<Via>(via, sandbox);
  if (has_proxy) {
    auto& network = recorder.Add<Network>(sandbox, spec, credentials.tokens(), tls, outputs);
    if (!recorder.settings().services().empty()) outputs.Begin();
    network.Start(identity, spec, recorder.plan());
  }
  return {runtime, outputs, safe_exit};
}

}  // namespace evpack::harness
