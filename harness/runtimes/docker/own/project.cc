#include "harness/runtimes/docker/own/project.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/yaml.h"
#include "importers/build.h"

namespace evpack::harness {
namespace {

constexpr const char* kProjectLabel = "com.docker.compose.project";
constexpr const char* kServiceLabel = "com.docker.compose.service";

// Compose writes, and reads, each `$` as two.
std::string WithDollars(const std::string& text, std::string_view from, std::string_view to) {
  std::string changed;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != text.npos; done = at + from.size()) {
    changed.append(text, done, at - done).append(to);
  }
  return changed.append(text, done);
}

std::vector<std::string> WordsIn(const nlohmann::json& list) {
  return list.is_array() ? list.get<std::vector<std::string>>() : std::vector<std::string>();
}

std::string ImageTarget(const std::string& image) {
  return "/images/" + DockerEngine::Escape(image) + "/json";
}

}  // namespace

std::string Project::NameFor(const std::string& run_id) {
  return "evpack-" + Hex(run_id).substr(0, 24);
}

Project::Project(const DockerEngine& engine, const ContainerOptions& options, Setting setting)
    : engine_(engine),
      name_(setting.name),
      folder_(setting.folder),
      files_(options.compose),
      client_(engine, setting.name, std::move(setting.environment), setting.interrupt),
      watchdog_([this] { Remove(); }) {
  if (files_.empty()) {
    names_ = {"agent"};
    service(agent()) = {{"image", options.image}, {"network_mode", "none"}};
    return;
  }
  for (const std::string& file : files_) {
    std::error_code error;
    if (std::filesystem::is_regular_file(file, error)) continue;
    Fail("--compose {}: is no file; name a project's compose.yaml", Printable(file));
  }
  model_ = Json::parse(WithDollars(client_.Run(files_, {"config", "--format=json"}), "$$", "$"),
                       nullptr, false);
  if (DockerEngine::At(model_, "/services").empty()) {
    Fail("--compose {}: has no services; add one", Printable(files_.front()));
  }
  for (const auto& [name, settings] : model_["services"].items()) {
    names_.push_back(name);
    // Compose has left out those of the other profiles.
    settings.erase("profiles");
  }
  ChooseAgent(options.service);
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

void Project::Refuse(const std::string& service, const std::string& what) const {
  if (files_.empty()) Fail("the container {}", what);
  Fail("{}: the service {} {}", Printable(Join(files_, ", ")), Printable(service), what);
}

std::string Project::Compose(const Json& model, const std::vector<std::string>& words,
                             const std::function<void()>& meanwhile) const {
  const std::string text = model.dump(-1, ' ', false, Json::error_handler_t::replace);
  return client_.Run({"-"}, words, WithDollars(text, "$", "$$"), meanwhile);
}

void Project::FetchImages(const std::vector<std::string>& services, const Tell& tell) {
  const auto inspect = [this](const std::string& name) {
    return engine_.Inspect(ImageTarget(service(name)["image"]));
  };
  for (const std::string& name : services) {
    Json& its = service(name);
    if (its.contains("provider")) Refuse(name, "has a `provider`, and is no container; remove it");
    if (!its.contains("image")) its["image"] = name_ + "-" + Lower(name);
  }
  // Builds come first, since another service may use what they make.
  for (const bool builds : {true, false}) {
    std::vector<std::string> words;
    for (const std::string& name : services) {
      if (files_.empty() || service(name).contains("build") != builds) continue;
      const std::string policy = service(name).value("pull_policy", "");
      if (policy == "build" || policy == "always" || !inspect(name)) words.push_back(name);
    }
    if (words.empty()) continue;
    tell(fmt::format("{} for {}", builds ? "building" : "pulling", Printable(Join(words, ", "))));
    words.insert(words.begin(), builds ? "build" : "pull");
    Compose(model_, words);
  }
  for (const std::string& name : services) {
    const std::optional<Json> found = inspect(name);
    if (!found) {
      Refuse(name, fmt::format("needs the image {}, which the engine lacks; pull or build it first",
                               Printable(service(name).value("image", ""))));
    }
    images_[name] = DockerEngine::At(*found, "/Config");
    // Or `up` might put another image in the place of the one that was read.
    service(name).erase("build");
    service(name)["pull_policy"] = "never";
  }
}

// As the engine has it: another entrypoint voids the image's command too.
std::vector<std::string> Project::CommandOf(const std::string& name) {
  const Json& image = images_.at(name);
  const Json& entrypoint = DockerEngine::At(service(name), "/entrypoint");
  const Json& command = DockerEngine::At(service(name), "/command");
  std::vector<std::string> words =
      WordsIn(entrypoint.is_null() ? DockerEngine::At(image, "/Entrypoint") : entrypoint);
  if (words == std::vector<std::string>{""}) words.clear();
  const bool images_own = command.empty() && entrypoint.is_null();
  for (std::string& word : WordsIn(images_own ? DockerEngine::At(image, "/Cmd") : command)) {
    words.push_back(std::move(word));
  }
  return words;
}

std::vector<std::string> Project::VariablesOf(const std::string& name) {
  Spec spec{.environment = WordsIn(DockerEngine::At(images_.at(name), "/Env"))};
  for (const auto& [variable, value] : DockerEngine::At(service(name), "/environment").items()) {
    if (value.is_string()) spec.Set(variable, value);
  }
  return spec.environment;
}

void Project::Mount(const std::string& name, const Bind& bind) {
  Json& mounts = service(name)["volumes"];
  for (const Json& mount : mounts) {
    if (DockerEngine::TextAt(mount, "/target") != bind.target) continue;
    Refuse(name, fmt::format("would have two mounts at {}; move one", Printable(bind.target)));
  }
  mounts.push_back({{"type", "bind"},
                    {"source", bind.source},
                    {"target", bind.target},
                    {"read_only", !bind.writable}});
}

void Project::Up(const std::function<void(const std::string& id)>& meanwhile) {
  const auto visit = [&] {
    try {
      for (const Json& one : ListOurs("/containers/json?"))
        meanwhile(DockerEngine::TextAt(one, "/Id"));
    } catch (const Error&) {
      return;  // If it matters, Compose says so.
    }
  };
  if (files_.empty()) {
    StartAlone();
  } else {
    Compose(model_, {"up", "--detach"}, visit);
  }
  ListContainers();
}

// It takes just what we put into the model of an image, so that an image needs no Compose.
void Project::StartAlone() {
  Json& its = service(agent());
  Json host{{"NetworkMode", "none"},
            {"ExtraHosts", its["extra_hosts"]},
            {"Memory", its["mem_limit"]},
            {"MemorySwap", its["memswap_limit"]},
            {"PidsLimit", its["pids_limit"]}};
  for (const Json& mount : its["volumes"]) {
    host["Mounts"].push_back({{"Type", "bind"},
                              {"Source", mount["source"]},
                              {"Target", mount["target"]},
                              {"ReadOnly", mount["read_only"]}});
  }
  const Json wish{{"Image", its["image"]},
                  {"Hostname", its["hostname"]},
                  {"Entrypoint", its["entrypoint"]},
                  {"Env", VariablesOf(agent())},
                  {"WorkingDir", its["working_dir"]},
                  {"Healthcheck", {{"Test", Json::array({"NONE"})}}},
                  {"Labels", {{kProjectLabel, name_}, {kServiceLabel, agent()}}},
                  {"HostConfig", host}};
  const Json made =
      engine_.CallForObject("POST /containers/create?name=" + name_,
                            wish.dump(-1, ' ', false, Json::error_handler_t::replace));
  engine_.Call(fmt::format("POST /containers/{}/start", DockerEngine::TextAt(made, "/Id")));
}

std::string Project::CreateAgent() {
  Json alone{{"entrypoint", Json::array({"none"})}, {"network_mode", "none"}};
  for (const auto& [key, value] : service(agent()).items()) {
    const bool confines = key.starts_with("cap_") || key == "privileged" || key == "security_opt" ||
                          key == "devices" || key == "runtime";
    if (key == "image" || confines ||
        (value == "host" && (key.ends_with("_mode") || key == "pid" || key == "ipc"))) {
      alone[key] = value;
    }
  }
  Compose({{"services", {{agent(), alone}}}}, {"create"});
  ListContainers();
  return containers(agent()).front();
}

Project::Json Project::ListOurs(const std::string& target) const {
  const Json filters{{"label", Json::array({fmt::format("{}={}", kProjectLabel, name_)})}};
  return Json::parse(
      engine_.Call(fmt::format("GET {}filters={}", target, DockerEngine::Escape(filters.dump()))),
      nullptr, false);
}

void Project::ListContainers() {
  for (const Json& container : ListOurs("/containers/json?all=1&")) {
    ids_[DockerEngine::TextAt(container, std::string("/Labels/") + kServiceLabel)].push_back(
        DockerEngine::TextAt(container, "/Id"));
  }
  if (containers(agent()).size() != 1) {
    Refuse(agent(), "runs the agent, so it must have one container; set its `scale` to 1");
  }
}

std::vector<std::string> Project::Containers() {
  std::vector<std::string> all;
  for (const std::string& name : names_) {
    all.insert(all.end(), containers(name).begin(), containers(name).end());
  }
  return all;
}

void Project::Remove() const noexcept {
  const auto each = [this](const char* list, const char* items, const auto& remove) {
    try {
      // An image that Podman has built may lack the project's label.
      const bool all = engine_.podman() && std::string_view(list).starts_with("/images/");
      const Json answer = all ? Json::parse(engine_.Call("GET /images/json")) : ListOurs(list);
      std::vector<EngineCall> calls;
      for (const Json& item : DockerEngine::At(answer, items)) {
        const std::string target = remove(item);
        if (!target.empty()) calls.push_back(engine_.Send("DELETE " + target));
      }
      for (EngineCall& call : calls) call.AwaitHead();
    } catch (const std::exception&) {
      return;  // The engine is gone.
    }
  };
  const auto text = [](const Json& item, const char* pointer) {
    return DockerEngine::Escape(DockerEngine::TextAt(item, pointer));
  };
  // Podman keeps a container whose namespace another has joined, so that takes a second round.
  for (int round = 0; round < 2; ++round) {
    each("/containers/json?all=1&", "",
         [&](const Json& item) { return "/containers/" + text(item, "/Id") + "?force=1&v=1"; });
  }
  if (!files_.empty()) {
    // One with a name of the user's choosing is meant to last.
    each("/volumes?", "/Volumes", [&](const Json& item) {
      return text(item, "/Name").starts_with(name_) ? "/volumes/" + text(item, "/Name") : "";
    });
    each("/networks?", "", [&](const Json& item) { return "/networks/" + text(item, "/Id"); });
    // Only the names that we gave. The layers stay, as the next build's cache.
    each("/images/json?", "", [&](const Json& item) {
      for (const std::string& tag : WordsIn(DockerEngine::At(item, "/RepoTags"))) {
        if (tag.find(name_) != tag.npos)
          return "/images/" + DockerEngine::Escape(tag) + "?noprune=1";
      }
      return std::string();
    });
  }
  std::error_code error;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, error);
}

}  // namespace evpack::harness
