#include "harness/jobs/containers.h"

#include "harness/observers/credentials/credential_files.h"
#include "harness/observers/kernel/kernel.h"
#include "harness/observers/outputs/outputs.h"
#include "harness/observers/sidecar/sidecars.h"

namespace evpack::harness {

DockerRuntime& AddContainers(Recorder& recorder, const DockerEngine& engine,
                             const std::vector<std::string>& containers) {
  recorder.Add<CredentialFiles>().SearchFences();
  recorder.Add<KernelObserver>(engine, containers);
  auto& sidecars = recorder.Add<Sidecars>(engine, containers);
  auto& runtime = recorder.Add<DockerRuntime>(engine, containers);
  sidecars.Use(runtime);
  recorder.Add<Outputs>(runtime.HostPaths()).AddMounts([&runtime](MountedTrees& mounts) {
    runtime.AddMounts(mounts);
  });
  return runtime;
}

}  // namespace evpack::harness
