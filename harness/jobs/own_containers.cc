#include "harness/jobs/own_containers.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/shell.h"
#include "base/size.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/jobs/container_proxy.h"
#include "harness/jobs/container_safe_exit.h"
#include "harness/jobs/run_inputs.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/runtimes/docker/own/execution.h"
#include "harness/runtimes/docker/own/exposure.h"
#include "harness/runtimes/docker/own/seclusion.h"
#include "harness/runtimes/docker/own/start_order.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

constexpr int64_t kServicePause = 50 * kMillisecond;
constexpr int64_t kContainerPatience = 60 * kSecond;

std::string DrillOptionsFor(const ContainerOptions& options) {
  std::string words = options.image.empty() ? "" : " --image " + ShellWord(options.image);
  for (const std::string& file : options.compose) words += " --compose " + ShellWord(file);
  if (!options.service.empty()) words += " --service " + ShellWord(options.service);
  return Printable(words);
}

class ProjectRuntime final : public DockerRuntime {
 public:
  ProjectRuntime(Recorder& recorder, const DockerEngine& engine, Project& project,
                 const ContainerOptions& options)
      : DockerRuntime(recorder, engine, project.Containers()),
        project_(project),
        drill_options_(DrillOptionsFor(options)),
        kind_(DockerRuntime::kind()) {
    kind_.drill_options = drill_options_.c_str();
    kind_.by_pack = nullptr;
  }

  const SwitchKind& kind() const override { return kind_; }
  bool holds_back() const override { return true; }
  void TearDown(v1::Teardown& teardown) override {
    project_.Remove();
    DockerRuntime::TearDown(teardown);
  }

 private:
  const Project& project_;
  const std::string drill_options_;
  SwitchKind kind_;
};

// The agent's command always enters by `exec`, beside a keeper that outlasts it. The services
// wait for the start too, but for the EarlyServices of a run with no proxy.
class StartedProject final : public OwnContainers {
 public:
  StartedProject(Recorder& recorder, const DockerEngine& engine, const ContainerOptions& options,
                 Spec spec, ProxyFittings& fittings, MountedSafeExit& safe_exit)
      : recorder_(recorder),
        engine_(engine),
        options_(options),
        spec_(std::move(spec)),
        fittings_(fittings),
        safe_exit_(safe_exit),
        project_(engine, options,
                 {Project::NameFor(recorder.id()), ClientEnvironment(), recorder.stopped().fd(),
                  OwnFolder()}),
        keepers_(OwnFolder()) {}

  void Start() {
    RefuseWithheld(project_, fittings_.withheld());
    RefuseKeysInBuilds(project_, fittings_.secrets().hidden);
    if (recorder_.settings().has_proxy()) seclusion_.emplace(project_, recorder_.tell());
    project_.FetchImages(project_.names(), recorder_.tell());
    FitAgent();
    safe_exit_.Fit(project_, keepers_);
    RefuseWithheldInImages(project_, fittings_.withheld());
    copied_in_ = CredentialsCopiedIn(project_);
    HoldServices();
    const HiddenPaths hidden = Hidden();
    RefuseHiddenInMounts(engine_, project_, hidden);
    order_.emplace(engine_, project_, keepers_);
    order_->Up();
    for (const std::string& name : project_.names()) AwaitContainer(name);

    const WatchedContainers watched =
        AddContainers(recorder_, engine_, project_.Containers(), [this]() -> DockerRuntime& {
          return recorder_.Add<ProjectRuntime>(engine_, project_, options_);
        });
    // The engine knows of more, such as the mounts that `volumes_from` brings.
    for (const MountedPath& mount : watched.runtime.HostPaths()) hidden.RefuseExposure(mount.path);
    if (seclusion_) OpenProxy(watched);
  }

  std::optional<int> Run() override {
    std::optional<Execution> execution;
    try {
      while (!recorder_.stop_reason()) {
        const bool all_released = order_->Advance();
        if (!execution && MayExecute()) {
          execution.emplace(engine_, project_.containers(project_.agent()).front(), command_,
                            fittings_.secrets().environment);
        }
        pollfd ended{execution ? execution->ended() : -1, POLLIN, 0};
        if (AwaitReadable(ended.fd, 0)) break;
        recorder_.Wait({&ended, 1},
                       execution && all_released ? INT64_MAX : MonoNow() + kServicePause);
      }
    } catch (const ServiceFailure& failure) {
      recorder_.Stop(failure.reason());
      if (std::string_view(failure.what()) != failure.reason()) recorder_.tell()(failure.what());
    } catch (const Error& error) {
      // The engine's words may quote a command or a variable.
      recorder_.Stop("the containers could not be run");
      recorder_.tell()(error.what());
    }
    if (!recorder_.stop_reason()) return execution->Finish();
    recorder_.ConfirmStop();
    if (!execution) return std::nullopt;
    // For what it wrote before the kill.
    AwaitReadable(execution->ended(), kSecond);
    return execution->Finish().value_or(128 + SIGKILL);
  }

  const SafeExit& safe_exit() const override { return safe_exit_; }

  void Describe() override {
    for (const v1::Credential& credential : copied_in_) recorder_.Append(credential);
  }
  void Amend(std::vector<v1::FenceReading>& readings) override {
    for (v1::FenceReading& reading : readings) keepers_.Amend(*reading.mutable_fence());
  }
  void End() override {}

 private:
  std::string OwnFolder() const {
    return fmt::format("{}/{}.files", recorder_.folder().Live(), Hex(recorder_.id()));
  }

  std::vector<std::string> ClientEnvironment() const {
    Spec client{.environment = fittings_.Screen(OwnEnvironment())};
    client.Set(kWorkspaceVariable,
               std::ranges::find(spec_.binds, kWorkspace, &Bind::target)->source);
    return client.environment;
  }

  void SetVariable(const std::string& service, const std::string& variable) {
    const std::string name(NameOf(variable));
    project_.service(service)["environment"][name] = variable.substr(name.size() + 1);
  }

  // What the plan says of the agent's sandbox. A project says itself where its workspace goes.
  void FitAgent() {
    const std::string& agent = project_.agent();
    const bool alone = options_.compose.empty();
    for (const Bind& bind : spec_.binds) {
      if (alone || bind.target != kWorkspace) project_.Mount(agent, bind);
    }
    for (const std::string& variable : fittings_.Screen(spec_.environment)) {
      const std::string name(NameOf(variable));
      if (std::ranges::count(recorder_.settings().environment(), name) > 0)
        SetVariable(agent, variable);
    }
    for (const WithheldSecret& secret : fittings_.withheld()) {
      SetVariable(agent, secret.credential.name() + "=" + secret.stand_in);
    }
    if (const std::optional<uint64_t> bytes = ParseSize(spec_.limits.memory())) {
      project_.service(agent)["memswap_limit"] = *bytes;
      SetLimit("mem_limit", "memory", *bytes);
    }
    if (spec_.limits.has_processes()) SetLimit("pids_limit", "pids", spec_.limits.processes());

    if (alone) {
      project_.service(agent)["working_dir"] = kWorkspace;
      project_.service(agent)["command"] = spec_.command;
    }
    runs_own_ = alone || spec_.command.empty();
    command_ = runs_own_ ? project_.CommandOf(agent) : spec_.command;
    if (command_.empty()) project_.Refuse(agent, "has no command of its own; give one after --");
    RefuseToPassIn(fittings_.withheld(), spec_);
  }

  // Compose has two places for each, and refuses them if they differ.
  void SetLimit(const char* key, const char* key_in_deploy, uint64_t value) {
    Project::Json& service = project_.service(project_.agent());
    service[key] = value;
    if (DockerEngine::At(service, "/deploy/resources/limits").is_object()) {
      service["deploy"]["resources"]["limits"][key_in_deploy] =
          std::string_view(key) == "mem_limit" ? Project::Json(std::to_string(value))
                                               : Project::Json(value);
    }
  }

  void FitToProxy(const std::string& name) {
    const Spec client =
        fittings_.ClientSettings(project_.VariablesOf(name), seclusion_->NearTo(name));
    for (const OwnFile& file : client.files) keepers_.Put(file);
    for (const std::string& variable : client.environment) SetVariable(name, variable);
    if (seclusion_->uses_engine()) return;
    // A lookup then fails at once, and is seen with its name.
    constexpr const char* kResolver = "/etc/resolv.conf";
    const Project::Json& mounts = project_.service(name)["volumes"];
    if (std::ranges::any_of(mounts,
                            [](const auto& mount) { return mount["target"] == kResolver; })) {
      return;
    }
    const OwnFile resolver{std::string(kOwnFolder) + "/resolv.conf", "nameserver 127.0.0.1\n"};
    project_.Mount(name, {keepers_.Put(resolver), kResolver});
  }

  void HoldServices() {
    std::set<std::string> early;
    if (!seclusion_) early = EarlyServices(engine_, project_);
    if (!early.empty()) {
      recorder_.tell()(fmt::format("not held back until the record starts: {}",
                                   Printable(Join({early.begin(), early.end()}, ", "))));
    }
    for (const std::string& name : project_.names()) {
      if (seclusion_) FitToProxy(name);
      if (!early.contains(name)) keepers_.Hold(name, /*door=*/seclusion_.has_value());
      if (keepers_.Holds(name) || name == project_.agent()) Keep(name);
      Project::Json& service = project_.service(name);
      // It would come back after a stop, and without its network.
      service["restart"] = "no";
      if (service.contains("deploy")) service["deploy"].erase("restart_policy");
    }
  }

  void Keep(const std::string& name) {
    const bool is_agent = name == project_.agent();
    const std::vector<std::string> test = project_.HealthCheckOf(name);
    if (keepers_.Holds(name) && !test.empty()) {
      std::vector<std::string> check = keepers_.Check(name);
      check.insert(check.end(), test.begin(), test.end());
      project_.SetHealthCheck(name, check);
    }
    std::vector<std::string> words = keepers_.Entrypoint(name, /*stays=*/is_agent);
    if (!is_agent || !runs_own_) {
      const std::vector<std::string> own = project_.CommandOf(name);
      if (own.empty() && !is_agent) project_.Refuse(name, "has no command; give it one");
      words.insert(words.end(), own.begin(), own.end());
    }
    project_.Mount(name, {keepers_.path(), kOwnFolder});
    Project::Json& service = project_.service(name);
    service["entrypoint"] = words;
    service.erase("command");
  }

  HiddenPaths Hidden() const {
    std::vector<std::string> paths = fittings_.secrets().hidden;
    paths.insert(paths.end(), recorder_.hidden().begin(), recorder_.hidden().end());
    paths.push_back(recorder_.socket());
    return HiddenPaths(paths);
  }

  void Pause() const {
    if (AwaitReadable(recorder_.stopped().fd(), kServicePause)) {
      Fail("the run was stopped before it began");
    }
  }

  void AwaitContainer(const std::string& name) {
    if (!seclusion_) {
      while (!keepers_.Holds(name) && name != project_.agent() && !order_->IsReady(name)) Pause();
      return;
    }
    Keeper& keeper = keepers_.Of(name);
    for (const int64_t until = MonoNow() + kContainerPatience; !keeper.Await(kServicePause);) {
      order_->CheckRunning(name);
      if (MonoNow() > until) project_.Refuse(name, "did not start within a minute");
      Pause();
    }
    if (seclusion_->OwnerOf(name) == name) seclusion_->Connect(name, keeper);
  }

  // One exit for each network namespace.
  void OpenProxy(const WatchedContainers& watched) {
    if (seclusion_->uses_hub()) watched.runtime.ExpectInterface(kHubInterface);
    if (seclusion_->uses_engine()) {
      recorder_.tell()(
          "warning: without root, the services share internal networks of the engine, which reach "
          "this machine's own ports; run as root, or have policy.yaml bound the system "
          "docker-host");
    }
    Network& network = fittings_.AddNetwork(keepers_.Of(project_.agent()), watched);
    std::set<std::string> served{seclusion_->OwnerOf(project_.agent())};
    for (const std::string& name : project_.names()) {
      if (!served.insert(seclusion_->OwnerOf(name)).second) continue;
      network.AddPeer(name, project_.containers(name).at(0), keepers_.Of(name));
    }
    network.Start(recorder_.Identity(), fittings_.secrets(), recorder_.plan());
  }

  bool MayExecute() {
    if (runs_own_) return order_->IsReleased(project_.agent());
    return std::ranges::all_of(project_.names(),
                               [this](const std::string& name) { return order_->IsReady(name); });
  }

  Recorder& recorder_;
  const DockerEngine& engine_;
  const ContainerOptions options_;
  const Spec spec_;
  ProxyFittings& fittings_;
  MountedSafeExit& safe_exit_;
  Project project_;
  Keepers keepers_;
  std::optional<Seclusion> seclusion_;
  std::optional<StartOrder> order_;
  std::vector<v1::Credential> copied_in_;
  std::vector<std::string> command_;
  // The command is the agent's service's own, and no other runs there.
  bool runs_own_ = false;
};

}  // namespace

OwnContainers& AddOwnContainers(Recorder& recorder, const DockerEngine& engine,
                                const ContainerOptions& options, Spec spec) {
  auto& fittings = recorder.Add<ProxyFittings>();
  auto& safe_exit = recorder.Add<MountedSafeExit>(engine);
  auto& project =
      recorder.Add<StartedProject>(engine, options, std::move(spec), fittings, safe_exit);
  project.Start();
  return project;
}

}  // namespace evpack::harness
