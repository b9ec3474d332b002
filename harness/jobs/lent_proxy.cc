#include "harness/jobs/lent_proxy.h"

#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "harness/runtimes/docker/container_process.h"
#include "harness/runtimes/docker/copy.h"
#include "harness/runtimes/docker/inspected.h"
#include "harness/system/environment.h"
#include "importers/container_relay.h"

namespace evpack::harness {
namespace {

using Inspections = std::vector<DockerEngine::Json>;

Inspections InspectRunning(const DockerEngine& engine, const std::vector<std::string>& containers) {
  Inspections running;
  for (const std::string& given : containers) {
    auto found = engine.FindContainer(given);
    if (found && DockerEngine::At(*found, "/State/Running") == true) running.push_back(*found);
  }
  if (running.empty()) Fail("the agent's container has ended");
  return running;
}

std::list<LentProxy::Client> ClientsAmong(const Inspections& containers) {
  std::list<LentProxy::Client> clients;
  std::set<ino_t> networks;
  for (const DockerEngine::Json& container : containers) {
    const std::string name = ContainerName(container);
    // Anyone on the host could use the proxy there, and its secrets.
    if (DockerEngine::TextAt(container, "/HostConfig/NetworkMode") == "host") {
      Fail("{} has the host's network; start it with `--network none`", Printable(name));
    }
    const std::optional<ContainerProcess> process = ContainerProcess::Of(container);
    Fd network = process ? process->Open("ns/net") : Fd();
    struct stat about {};
    if (fstat(network.get(), &about) != 0) {
      Fail(
          "only root on the engine's machine can enter the network of {}; run as root, or let "
          "`evpack run --compose` or `--image` start the containers",
          Printable(name));
    }
    if (!networks.insert(about.st_ino).second) continue;
    LentProxy::Client& client = clients.emplace_back();
    client.name = name;
    client.id = DockerEngine::TextAt(container, "/Id");
    client.network = std::move(network);
    client.Socket(AF_INET, SOCK_STREAM);
  }
  return clients;
}

// With no proxy to swap it, a secret that a container holds is an ordinary reachable one.
void RefuseHeldSecrets(const Inspections& containers, const ProxyFittings& fittings) {
  for (const DockerEngine::Json& container : containers) {
    for (const std::string& variable : ContainerVariables(container)) {
      for (const WithheldSecret& secret : fittings.withheld()) {
        if (variable.find(secret.value) == variable.npos) continue;
        Fail("{} holds the secret {} itself; start it without {}",
             Printable(ContainerName(container)), secret.credential.name(),
             Printable(NameOf(variable)));
      }
    }
  }
}

void WarnOfOtherWays(const DockerEngine& engine, const Inspections& containers, const Tell& tell) {
  for (const DockerEngine::Json& container : containers) {
    for (const auto& [name, link] :
         DockerEngine::At(container, "/NetworkSettings/Networks").items()) {
      if (name == "none") continue;
      const auto network = engine.Inspect("/networks/" + DockerEngine::Escape(name));
      if (network && DockerEngine::At(*network, "/Internal") == true) continue;
      tell(fmt::format(
          "warning: the network {} leads {} past the proxy; start it with `--network none`, give "
          "`evpack watch` the option `--seclude`, or let `evpack run --compose` start it",
          Printable(name), Printable(ContainerName(container))));
    }
  }
}

// A sidecar keeps its networks: it is the way out that the project chose.
Inspections SandboxAmong(Inspections containers, DockerRuntime& runtime,
                         const DockerEngine& engine) {
  for (const v1::FenceReading& reading : runtime.ReadFences()) {
    if (reading.subject().starts_with(importers::kSidecarPrefix)) {
      std::erase_if(containers, [&](const DockerEngine::Json& container) {
        return DockerEngine::TextAt(container, "/Id") == reading.instance();
      });
    } else if (reading.fence().enforcers(0).name() != engine.name()) {
      Fail("the runtime of {} has a network stack of its own; use runc or crun",
           Printable(reading.subject()));
    }
  }
  return containers;
}

}  // namespace

LentProxy::LentProxy(Recorder& recorder, ProxyFittings& fittings, std::list<Client> clients,
                     std::vector<std::string> variables, const WatchedContainers& watched)
    : recorder_(recorder),
      fittings_(fittings),
      clients_(std::move(clients)),
      variables_(std::move(variables)),
      network_(fittings.AddNetwork(clients_.front(), watched)) {
  for (const Client& client : clients_) {
    if (&client != &clients_.front()) network_.AddPeer(client.name, client.id, client);
  }
}

std::map<std::string, std::string> LentProxy::Start(const v1::Plan& plan) {
  network_.Start(recorder_.Identity(), fittings_.secrets(), plan);
  std::map<std::string, std::string> values;
  for (const auto* variables : {&variables_, &fittings_.secrets().environment}) {
    for (const std::string& variable : *variables) {
      values[std::string(NameOf(variable))] = variable.substr(variable.find('=') + 1);
    }
  }
  return values;
}

void LentProxy::Seclude(const DockerEngine& engine, Inspections containers,
                        DockerRuntime& runtime) {
  try {
    containers = SandboxAmong(std::move(containers), runtime, engine);
    rewiring_.emplace(engine, containers);
  } catch (const Error& error) {
    recorder_.tell()(
        fmt::format("warning: the containers keep their ways past the proxy: {}", error.what()));
    return;
  }
  const std::vector<std::string> moved = rewiring_->Apply();
  if (moved.empty()) return;
  runtime.ExpectHub(moved);
  for (const DockerEngine::Json& container : containers) {
    if (DockerEngine::At(container, "/HostConfig/PortBindings").empty()) continue;
    recorder_.tell()(
        fmt::format("the ports of {} are no longer published, since the proxy is the only way",
                    Printable(ContainerName(container))));
  }
}

LentProxy* LendProxy(Recorder& recorder, const DockerEngine& engine,
                     const std::vector<std::string>& containers, const WatchedContainers& watched,
                     bool seclude) {
  if (!recorder.settings().has_proxy()) return nullptr;
  ProxyFittings* fittings = nullptr;
  std::list<LentProxy::Client> clients;
  Spec settings;
  Inspections running;
  try {
    running = InspectRunning(engine, containers);
    clients = ClientsAmong(running);
    fittings = &recorder.Add<ProxyFittings>();
    RefuseHeldSecrets(running, *fittings);
    settings = fittings->ClientSettings(ContainerVariables(running.front()), HostsAmong(running));
    for (const DockerEngine::Json& container : running) {
      if (DockerEngine::At(container, "/HostConfig/ReadonlyRootfs") == true) {
        Fail(
            "{} has a read-only root, which cannot take the proxy's files; let `evpack run "
            "--compose` or `--image` start it",
            Printable(ContainerName(container)));
      }
      CopyInto(engine, DockerEngine::TextAt(container, "/Id"), settings.files);
    }
    if (!seclude) WarnOfOtherWays(engine, running, recorder.tell());
  } catch (const Error& error) {
    recorder.tell()(fmt::format("warning: the containers get no proxy: {}", error.what()));
    return nullptr;
  }
  auto& proxy =
      recorder.Add<LentProxy>(*fittings, std::move(clients), settings.environment, watched);
  if (seclude) proxy.Seclude(engine, std::move(running), watched.runtime);
  return &proxy;
}

}  // namespace evpack::harness
