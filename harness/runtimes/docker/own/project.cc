#include "harness/runtimes/docker/own/project.h"

#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

constexpr const char* kProjectLabel = "com.docker.compose.project";
constexpr const char* kServiceLabel = "com.docker.compose.service";
// How long the engine must have made nothing more, after a client was cut off.
constexpr int64_t kEngineSettles = 3 * kSecond;

std::shared_ptr<bool> FlagSharedWithChildren() {
  void* const page =
      mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) FailErrno("cannot map memory");
  return {static_cast<bool*>(page), [](bool* flag) { munmap(flag, sizeof *flag); }};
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

Project::Project(const DockerEngine& engine, const ContainerOptions& options,
                 const Setting& setting)
    : engine_(engine),
      name_(setting.name),
      folder_(setting.folder),
      files_(options.compose),
      client_(engine, setting.name, setting.environment, setting.interrupt),
      creating_(FlagSharedWithChildren()),
      watchdog_([this] { Remove(); }) {
  for (const std::string& variable : setting.environment) {
    variables_.emplace(NameOf(variable), variable.substr(variable.find('=') + 1));
  }
  if (files_.empty()) {
    names_ = {"agent"};
    service(agent()) = {{"image", options.image}, {"network_mode", "none"}};
    return;
  }
  ReadModel();
  ChooseAgent(options.service);
}

void Project::Refuse(const std::string& service, const std::string& what) const {
  if (files_.empty()) Fail("the container {}", what);
  Fail("{}: the service {} {}", Printable(Join(files_, ", ")), Printable(service), what);
}

void Project::RefuseAt(const std::string& place, const std::string& what) const {
  Fail("{}: {} {}", Printable(Join(files_, ", ")), Printable(place), what);
}

void Project::FetchImages(const std::vector<std::string>& services, const Tell& tell) {
  const auto inspect = [this](const std::string& name) {
    return engine_.Inspect(ImageTarget(service(name)["image"]));
  };
  for (const std::string& name : services) {
    Json& its = service(name);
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
    client_.Apply(model_, words);
  }
  for (const std::string& name : services) {
    const std::optional<Json> found = inspect(name);
    if (!found) {
      Refuse(name, fmt::format("needs the image {}, which the engine lacks; pull or build it first",
                               Printable(service(name).value("image", ""))));
    }
    images_[name] = DockerEngine::At(*found, "/Config");
    if (engine_.podman()) {
      // Its answer for Docker's clients leaves out the health check, which it runs all the same.
      const Json own = engine_.CallForObject(std::string("GET ") + DockerEngine::kPodmanApi +
                                             ImageTarget(DockerEngine::TextAt(*found, "/Id")));
      images_[name]["Healthcheck"] = DockerEngine::At(own, "/Healthcheck");
    }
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

std::vector<std::string> Project::HealthCheckOf(const std::string& name) {
  const Json& image = images_.at(name);
  if (DockerEngine::At(service(name), "/healthcheck/disable") == true) return {};
  std::vector<std::string> test = WordsIn(DockerEngine::At(service(name), "/healthcheck/test"));
  if (test.empty()) test = WordsIn(DockerEngine::At(image, "/Healthcheck/Test"));
  if (test.size() < 2 || test.front() == "NONE") return {};
  std::vector<std::string> words;
  if (test.front() == "CMD-SHELL") {
    words = WordsIn(DockerEngine::At(image, "/Shell"));
    if (words.empty()) words = {"/bin/sh", "-c"};
  }
  words.insert(words.end(), test.begin() + 1, test.end());
  return words;
}

void Project::SetHealthCheck(const std::string& name, std::vector<std::string> words) {
  Json& check = service(name)["healthcheck"];
  words.insert(words.begin(), "CMD");
  check["test"] = words;
  // With another test, Podman would forget the rest of the image's.
  for (const auto& [key, in_image] : {std::pair("interval", "Interval"),
                                      {"timeout", "Timeout"},
                                      {"start_period", "StartPeriod"},
                                      {"retries", "Retries"}}) {
    const Json& value = DockerEngine::At(images_.at(name), std::string("/Healthcheck/") + in_image);
    if (check.contains(key) || !value.is_number()) continue;
    check[key] = std::string_view(key) == "retries" ? value : Json(value.dump() + "ns");
  }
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
  *creating_ = true;
  if (files_.empty()) {
    StartAlone();
  } else {
    client_.Apply(model_, {"up", "--detach"}, visit);
  }
  *creating_ = false;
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
  *creating_ = true;
  client_.Apply({{"services", {{agent(), alone}}}}, {"create"});
  *creating_ = false;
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

// The engine finishes what a client asked for, even once that client is dead.
void Project::Remove() const noexcept {
  std::set<std::string> seen;
  int64_t until = 0;
  do {
    const size_t before = seen.size();
    Sweep(seen);
    if (until == 0 || seen.size() > before) until = MonoNow() + kEngineSettles;
  } while (*creating_ && MonoNow() < until && !AwaitReadable(-1, 100 * kMillisecond));
  std::error_code error;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, error);
}

void Project::Sweep(std::set<std::string>& seen) const noexcept {
  const auto each = [this, &seen](const char* list, const char* items, const auto& remove) {
    try {
      // An image that Podman has built may lack the project's label.
      const bool all = engine_.podman() && std::string_view(list).starts_with("/images/");
      const Json answer = all ? Json::parse(engine_.Call("GET /images/json")) : ListOurs(list);
      std::vector<EngineCall> calls;
      for (const Json& item : DockerEngine::At(answer, items)) {
        const std::string target = remove(item);
        if (target.empty()) continue;
        seen.insert(target);
        calls.push_back(engine_.Send("DELETE " + target));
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
}

}  // namespace evpack::harness
