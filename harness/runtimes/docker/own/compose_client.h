#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/runtimes/docker/engine.h"

namespace evpack::harness {

// `docker compose`, for one project on one engine.
class ComposeClient {
 public:
  // `environment` is all that the project's files may interpolate, besides their `.env`. A call
  // gives up when `interrupt` is readable.
  ComposeClient(const DockerEngine& engine, std::string project,
                std::vector<std::string> environment, int interrupt);

  // Adds a variable, unless there is one of that name.
  void Set(const std::string& name, const std::string& value);

  // The model of these files, and a call on a model, to which nothing is then added. As for Run.
  nlohmann::json Resolve(const std::vector<std::string>& files) const;
  void Apply(const nlohmann::json& model, const std::vector<std::string>& words,
             const std::function<void()>& meanwhile = nullptr) const;

  // It does not outlive our process. Returns its output. `input` is for a file named `-`.
  // `meanwhile`, which must not throw, is called several times a second. Throws Error, with the end
  // of its errors.
  std::string Run(const std::vector<std::string>& files, const std::vector<std::string>& words,
                  const std::string& input = "",
                  const std::function<void()>& meanwhile = nullptr) const;

 private:
  std::string project_;
  std::vector<std::string> environment_;
  int interrupt_;
};

}  // namespace evpack::harness
