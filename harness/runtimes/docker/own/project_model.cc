// How a Project reads its files, and what it refuses in any run.
#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/yaml.h"
#include "harness/runtimes/docker/own/project.h"
#include "importers/build.h"
#include "importers/compose_project.h"
#include "importers/container.h"

namespace evpack::harness {
namespace {

// The keys of a service that only shape its container, so that the engine reports what came of
// them. Any other, such as `provider`, `models` or a later Compose's, may have Compose itself act.
constexpr std::string_view kKeysOfAContainer =
    "annotations attach blkio_config build cap_add cap_drop cgroup cgroup_parent command configs "
    "container_name cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime "
    "cpu_shares cpus cpuset depends_on deploy develop device_cgroup_rules devices dns dns_opt "
    "dns_search domainname entrypoint env_file environment expose extends external_links "
    "extra_hosts gpus group_add healthcheck hostname image init ipc isolation label_file labels "
    "links logging mac_address mem_limit mem_reservation mem_swappiness memswap_limit network_mode "
    "networks oom_kill_disable oom_score_adj pid pids_limit platform ports post_start pre_stop "
    "privileged profiles pull_policy pull_refresh_after read_only restart runtime scale secrets "
    "security_opt shm_size stdin_open stop_grace_period stop_signal storage_opt sysctls tmpfs tty "
    "ulimits user userns_mode uts volumes volumes_from working_dir";

void RefuseWhatActsOutside(Project& project, const std::string& name) {
  for (const auto& [key, value] : project.service(name).items()) {
    if (!key.starts_with("x-") && !importers::IsAmong(key, kKeysOfAContainer)) {
      project.Refuse(name, fmt::format("has `{}`, by which Compose may act outside the fence; "
                                       "remove that",
                                       Printable(key)));
    }
    if (key != "post_start" && key != "pre_stop") continue;
    for (const Project::Json& hook : value) {
      if (DockerEngine::At(hook, "/privileged") != true) continue;
      project.Refuse(name, fmt::format("has a privileged `{}` hook, which no fence would show; "
                                       "remove its `privileged`",
                                       key));
    }
  }
}

}  // namespace

void Project::ReadModel() {
  for (const std::string& file : files_) {
    std::error_code error;
    if (std::filesystem::is_regular_file(file, error)) continue;
    Fail("--compose {}: is no file; name a project's compose.yaml", Printable(file));
  }
  model_ = client_.Resolve(files_);
  if (DockerEngine::At(model_, "/services").empty()) {
    Fail("--compose {}: has no services; add one", Printable(files_.front()));
  }
  for (const auto& [name, settings] : model_["services"].items()) {
    names_.push_back(name);
    RefuseWhatActsOutside(*this, name);
    // Compose has left out those of the other profiles, but not what optionally depends on them.
    settings.erase("profiles");
    const Json waits = DockerEngine::At(settings, "/depends_on");
    for (const auto& wait : waits.items()) {
      if (!model_["services"].contains(wait.key())) settings["depends_on"].erase(wait.key());
    }
  }
  if (model_.contains("networks")) {
    for (const auto& [key, network] : model_["networks"].items()) {
      // Under a name of the user's, two runs would share it.
      if (DockerEngine::At(network, "/external") != true) network["name"] = name_ + "_" + key;
    }
  }
  ReadVariables();
}

// Compose prints no value of a secret or a config that comes from a variable. It is given the one
// that we read, so what we examine is what the containers get.
void Project::ReadVariables() {
  std::vector<std::string> env_files;
  if (const auto named = variables_.find("COMPOSE_ENV_FILES"); named != variables_.end()) {
    for (const std::string_view file : Split(named->second, ',')) env_files.emplace_back(file);
  } else {
    env_files.push_back(std::filesystem::path(files_.front()).replace_filename(".env"));
  }
  for (const std::string& file : env_files) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(file, error)) continue;
    variables_ = importers::compose::WithEnvFiles(variables_, {file});
  }
  // These refer to a variable that is not set.
  std::erase_if(variables_, [](const auto& entry) { return entry.second.starts_with('\0'); });
  for (const std::string section : {"secrets", "configs"}) {
    for (const auto& [name, source] : DockerEngine::At(model_, "/" + section).items()) {
      const std::string variable = DockerEngine::TextAt(source, "/environment");
      if (variable.empty()) continue;
      if (!variables_.contains(variable)) {
        RefuseAt(fmt::format("{}.{}", section, name),
                 fmt::format("comes from {}, which is not set; export it", Printable(variable)));
      }
      client_.Set(variable, variables_[variable]);
    }
  }
}

void Project::ChooseAgent(const std::string& wanted) {
  std::string agent = !wanted.empty() ? wanted : names_.size() == 1 ? names_.front() : "default";
  if (wanted.empty() && names_.size() > 1) {
    // Inspect's mark, which Compose leaves out of JSON.
    for (const config::Node& document : config::ParseYaml(client_.Run(files_, {"config"}), name_)) {
      for (const std::string& name : names_) {
        const config::Node* its = importers::Member(importers::Member(&document, "services"), name);
        if (importers::Text(its, "x-default") == "true") agent = name;
      }
    }
  }
  const auto found = std::ranges::find(names_, agent);
  if (found == names_.end()) {
    Fail("{}: which service runs the agent? Give --service one of {}", Printable(files_.front()),
         Printable(Join(names_, ", ")));
  }
  std::rotate(names_.begin(), found, found + 1);
}

}  // namespace evpack::harness
