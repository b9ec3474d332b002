#include "harness/jobs/containers.h"

#include "harness/observers/credentials/credential_files.h"
#include "harness/observers/kernel/kernel.h"
#include "harness/observers/sidecar/sidecars.h"

namespace evpack::harness {

WatchedContainers AddContainers(Recorder& recorder, const DockerEngine& engine,
                                const std::vector<std::string>& containers,
                                const std::function<DockerRuntime&()>& add_runtime) {
  recorder.Add<CredentialFiles>().SearchFences();
  recorder.Add<KernelObserver>(engine, containers);
  auto& sidecars = recorder.Add<Sidecars>(engine, containers);
  auto& runtime = add_runtime ? add_runtime() : recorder.Add<DockerRuntime>(engine, containers);
  sidecars.Use(runtime);
  std::vector<MountedPath> paths = runtime.HostPaths();
  for (const v1::Sandbox::Service& service : recorder.settings().services()) {
    for (const Bind& bind : recorder.folder().SpecFor(service).binds) {
      paths.push_back({bind.source, bind.writable});
    }
  }
  auto& outputs = recorder.Add<Outputs>(paths);
  outputs.AddMounts([&runtime](MountedTrees& mounts) { runtime.AddMounts(mounts); });
  return {runtime, outputs};
}

}  // namespace evpack::harness
