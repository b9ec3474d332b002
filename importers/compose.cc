// Docker Compose: which files count, which services run, and which is the agent's.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/source_text.h"
#include "importers/build.h"
#include "importers/compose_project.h"
#include "importers/container_network.h"

namespace evpack::importers {
namespace {

using compose::Value;

// The file that Compose merges in when it finds its own file by name, or nothing.
std::string OverrideBeside(const FenceQuery& query) {
  const std::string wanted = query.as.contains("override") ? query.as.at("override") : "yes";
  if (wanted != "yes" && wanted != "no") Fail("--as override: give yes or no");
  const std::filesystem::path file = query.files.at(0);
  if (wanted == "no" || query.files.size() > 1 ||
      !IsAmong(file.filename().string(),
               "compose.yaml compose.yml docker-compose.yaml docker-compose.yml")) {
    return "";
  }
  for (const char* name : {"compose.override.yml", "compose.override.yaml",
                           "docker-compose.override.yml", "docker-compose.override.yaml"}) {
    const std::filesystem::path beside = file.parent_path() / name;
    if (std::error_code error; std::filesystem::exists(beside, error)) return beside.string();
  }
  return "";
}

const Value& AgentService(const Value& services, const FenceQuery& query) {
  std::vector<std::string> names;
  std::vector<const Value*> marked;
  for (const Value& service : services.children) {
    names.push_back(Printable(service.key));
    if (service["x-default"].IsTrue()) marked.push_back(&service);
  }
  if (query.as.contains("service")) {
    const Value& named = services[query.as.at("service")];
    if (named.source) return named;
    services.Refuse("`--as service=` names no service; give one of " + Join(names, ", "));
  }
  if (marked.size() == 1) return *marked[0];
  if (marked.empty() && services["default"].source) return services["default"];
  if (names.size() == 1) return services.children[0];
  services.Refuse("which service runs the agent? Give `--as service=` one of " + Join(names, ", "));
}

bool HasProfile(const Value& service, std::string_view active) {
  const std::vector<Value>& profiles = service["profiles"].children;
  return profiles.empty() || std::ranges::any_of(Split(active, ','), [&](std::string_view name) {
           return name == "*" || std::ranges::count(profiles, Trim(name), &Value::text) > 0;
         });
}

// The services that surely run: the agent's, those with no profile or an active one, and all that
// they depend on.
std::set<std::string> Running(const Value& services, const Value& agent, std::string_view active) {
  std::vector<std::string> pending = {agent.key};
  for (const Value& service : services.children) {
    if (HasProfile(service, active)) pending.push_back(service.key);
  }
  std::set<std::string> running;
  while (!pending.empty()) {
    const Value& service = services[pending.back()];
    pending.pop_back();
    if (!running.insert(service.key).second) continue;
    for (const Value& needed : service["depends_on"].children) {
      if (Lower(needed["required"].text) != "false") pending.push_back(needed.key);
    }
  }
  return running;
}

}  // namespace

Imported ImportCompose(const FenceQuery& query) {
  RequireKeys(query, "compose",
              {"service", "profiles", "override", "engine", "version", "rp_filter"});
  std::vector<std::string> files = query.files;
  const std::string beside = OverrideBeside(query);
  if (!beside.empty()) files.push_back(beside);
  compose::Project project = compose::Load(files);
  const Value& services = project.root["services"];
  const Value& agent = AgentService(services, query);
  const bool profiles_given = query.as.contains("profiles");
  const std::set<std::string> running =
      Running(services, agent,
              profiles_given ? query.as.at("profiles") : project.variables["COMPOSE_PROFILES"]);

  Containers all;
  for (const Value& service : services.children) {
    const bool runs = running.contains(service.key);
    if (!runs && profiles_given && service["profiles"].FirstUnset().empty()) continue;
    Container container = compose::ReadService(project, service, all);
    if (!runs) {
      container.doubt = fmt::format("whether a profile of {} is active; give --as profiles=",
                                    config::Quote(service.key));
    }
    // What could not be read may be the very setting that links it to the agent.
    const auto& unread = container.fence.network().unmodelled();
    if (&service != &agent && !unread.empty()) {
      container.joins.try_emplace(agent.key, unread[0].origin());
      if (runs) container.doubt = unread[0].what();
    }
    const Value* unknown = UnknownKey(
        project.root, "configs include models name networks secrets services version volumes");
    if (&service == &agent && unknown != nullptr) {
      container.UnmodelledNetwork("the key " + config::Quote(unknown->key), unknown->origin());
    }
    all.containers.push_back(std::move(container));
  }
  NoteRawSenders(all, ContainerEngine(query));
  Imported imported = ImportContainers(all, agent.key, query);
  if (!beside.empty()) {
    imported.warnings.push_back(
        {At(beside, 1),
         "this file was merged in, as Compose does without -f; give --as override=no to leave it"});
  }
  return imported;
}

}  // namespace evpack::importers
