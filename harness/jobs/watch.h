#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness/harness.h"

namespace evpack::v1 {
class FenceReading;
}

// The harness's jobs for Docker containers, on the terms of harness/harness.h.
namespace evpack::harness {

// Turns a file of `docker inspect` output into readings, of which the agent's is the first.
using FenceImporter = std::function<std::vector<v1::FenceReading>(
    const std::string& file, const std::string& agent, const std::string& engine_version)>;

struct WatchOptions {
  // The file to create.
  std::string pack;
  // The run's id in hex.
  std::string id;
  // Names or ids, of which the first is the agent's. With none, no fence is recorded.
  std::vector<std::string> containers;
};

// Records a run in containers that someone else started, speaking the line protocol on the standard
// streams. Returns whether the pack was sealed.
bool Watch(const std::string& path, const WatchOptions& options, const FenceImporter& importer,
           const Tell& tell);

// One of the two is set.
struct DrillSubject {
  // For a container of this image with the default privileges.
  std::string image;
  // For one with the image and the privileges of this container, which is left alone.
  std::string container;
};

// As Drill, for the stop path of Watch.
bool DrillDocker(const std::string& path, const DrillSubject& subject, int64_t duty_ns,
                 const FenceImporter& importer, const Tell& tell);

}  // namespace evpack::harness
