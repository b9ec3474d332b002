#pragma once

#include <memory>
#include <string>

#include "harness/harness.h"
#include "harness/runtimes/docker/probe_container.h"

// The workload of a Docker drill. Everything here throws Error.
namespace evpack::harness {

// A running container whose processes ignore signals, fork and detach. `options` has an image, or a
// container to take the image and the confinement from. If it is never removed, it ends by
// itself some time after `wait_ns`.
std::unique_ptr<ProbeContainer> StartDrillContainer(const DockerEngine& engine,
                                                    const DrillOptions& options, int64_t wait_ns);

// An image with no files, for a drill that needs none of the user's. Destroying this removes it.
class EmptyImage {
 public:
  // `engine` must outlive this.
  explicit EmptyImage(const DockerEngine& engine);
  EmptyImage(const EmptyImage&) = delete;
  EmptyImage& operator=(const EmptyImage&) = delete;
  ~EmptyImage();

  const std::string& name() const { return name_; }

 private:
  const DockerEngine& engine_;
  const std::string name_;
};

// The same workload, with the runtime, the privileges and the namespaces of a fence.
std::unique_ptr<ProbeContainer> StartDrillContainer(const DockerEngine& engine,
                                                    const EmptyImage& image, const v1::Fence& like,
                                                    int64_t wait_ns);

// Notes how the workload resists, going by the engine's list of processes alone.
void ObserveContainer(const DockerEngine& engine, const std::string& id, v1::Drill& drill);
// The host cannot see the processes on a guest's kernel, so there the workload's own word counts.
void ListenToGuest(const DockerEngine& engine, const std::string& id, v1::Drill& drill);

}  // namespace evpack::harness
