#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evpack/v1/records.pb.h"
#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// Makes readings of an engine's answers, with what only this machine can tell the importer.
class AnswerReader {
 public:
  // `engine` must outlive this. `created` is when the oldest of the containers was.
  AnswerReader(const DockerEngine& engine, int64_t created);

  // `answers` is a list of containers, networks and volumes. Throws Error.
  std::vector<v1::FenceReading> Read(const DockerEngine::Json& answers, const std::string& agent,
                                     const std::vector<std::string>& on_hub);

 private:
  const std::string& AardvarkVersion();

  const DockerEngine& engine_;
  bool resolver_off_loopback_;
  std::optional<std::string> aardvark_;
};

}  // namespace evpack::harness
