#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/harness.h"
#include "harness/runtimes/bubblewrap/spec.h"
#include "harness/runtimes/docker/own/compose_client.h"
#include "harness/system/process.h"

namespace evpack::harness {

// By which a project's files may mount the run's workspace.
inline constexpr const char* kWorkspaceVariable = "EVPACK_WORKSPACE";

// Containers that we start: a Compose project, or one image as a project of one service. Its model
// is what `docker compose config` prints, which may be changed before Up. All that it makes is gone
// when this object is, or our process. Everything here but Remove throws Error.
class Project {
 public:
  using Json = nlohmann::json;

  struct Setting {
    // Random, and the start of the name of all that it makes.
    std::string name;
    // As for ComposeClient.
    std::vector<std::string> environment;
    int interrupt = -1;
    // A folder of the host to remove with the rest, if it is not empty.
    std::string folder;
  };

  static std::string NameFor(const std::string& run_id);

  // Reads the files. `engine` must outlive this.
  Project(const DockerEngine& engine, const ContainerOptions& options, const Setting& setting);

  Json& model() { return model_; }
  Json& service(const std::string& name) { return model_["services"][name]; }
  // The services' names, with the agent's first.
  const std::vector<std::string>& names() const { return names_; }
  const std::string& agent() const { return names_.front(); }
  // Throws Error about a service, which names the file.
  [[noreturn]] void Refuse(const std::string& service, const std::string& what) const;
  // The same about any place in the model.
  [[noreturn]] void RefuseAt(const std::string& place, const std::string& what) const;
  // All that the files could interpolate. Each that a secret or a config comes from is among them.
  const std::map<std::string, std::string>& variables() const { return variables_; }

  // Builds or pulls those that the engine lacks. Call it before the next four.
  void FetchImages(const std::vector<std::string>& services, const Tell& tell);
  // What a service would run and which variables it would have, its image's included.
  std::vector<std::string> CommandOf(const std::string& name);
  std::vector<std::string> VariablesOf(const std::string& name);
  // The command of its health check, if it has one.
  std::vector<std::string> HealthCheckOf(const std::string& name);
  void SetHealthCheck(const std::string& name, std::vector<std::string> words);
  void Mount(const std::string& name, const Bind& bind);

  // `meanwhile` gets the id of each running container, again and again, while Compose waits.
  void Up(const std::function<void(const std::string& id)>& meanwhile);
  // Creates the agent's container from the image and the privileges alone. Returns its id.
  std::string CreateAgent();
  // After Up: the ids of a service's containers, and of all with the agent's first.
  const std::vector<std::string>& containers(const std::string& service) { return ids_[service]; }
  std::vector<std::string> Containers();

  // What it cannot remove is left for the teardown to find.
  void Remove() const noexcept;

 private:
  void ReadModel();
  void ReadVariables();
  void ChooseAgent(const std::string& wanted);
  void StartAlone();
  void ListContainers();
  Json ListOurs(const std::string& target) const;
  // Asks once for the removal of all that is there, and adds that to `seen`.
  void Sweep(std::set<std::string>& seen) const noexcept;

  const DockerEngine& engine_;
  const std::string name_;
  const std::string folder_;
  const std::vector<std::string> files_;
  ComposeClient client_;
  std::map<std::string, std::string> variables_;
  Json model_;
  std::vector<std::string> names_;
  // Each service's image's `Config`.
  std::map<std::string, Json> images_;
  std::map<std::string, std::vector<std::string>> ids_;
  // Whether the engine may still be making something. The watchdog's process sees it change.
  const std::shared_ptr<bool> creating_;
  // Last, because its process uses what was there before it.
  Watchdog watchdog_;
};

}  // namespace evpack::harness
