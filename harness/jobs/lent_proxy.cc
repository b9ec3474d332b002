#include "harness/jobs/lent_proxy.h"

#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "harness/runtimes/docker/container_process.h"
#include "harness/runtimes/docker/copy.h"
#include "harness/system/environment.h"

namespace evpack::harness {
namespace {

using Inspections = std::vector<DockerEngine::Json>;

std::string NameOfContainer(const DockerEngine::Json& container) {
  const std::string name = DockerEngine::TextAt(container, "/Name");
  return name.substr(name.starts_with('/') ? 1 : 0);
}

std::vector<std::string> VariablesIn(const DockerEngine::Json& container) {
  const DockerEngine::Json& variables = DockerEngine::At(container, "/Config/Env");
  return {variables.begin(), variables.end()};
}

Inspections InspectRunning(const DockerEngine& engine, const std::vector<std::string>& containers) {
  Inspections running;
  for (const std::string& given : containers) {
    auto found = engine.Inspect("/containers/" + DockerEngine::Escape(given) + "/json");
    if (found && DockerEngine::At(*found, "/State/Running") == true) running.push_back(*found);
  }
  if (running.empty()) Fail("the agent's container has ended");
  return running;
}

std::list<LentProxy::Client> ClientsAmong(const Inspections& containers) {
  std::list<LentProxy::Client> clients;
  std::set<ino_t> networks;
  for (const DockerEngine::Json& container : containers) {
    const std::string name = NameOfContainer(container);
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

// The names and addresses by which they know each other.
std::vector<std::string> HostsAmong(const Inspections& containers) {
  std::set<std::string> hosts;
  for (const DockerEngine::Json& container : containers) {
    for (const auto& link : DockerEngine::At(container, "/NetworkSettings/Networks")) {
      const std::string address = DockerEngine::TextAt(link, "/IPAddress");
      if (address.empty()) continue;
      hosts.insert({address, NameOfContainer(container)});
      for (const auto& alias : DockerEngine::At(link, "/Aliases")) hosts.emplace(alias);
    }
  }
  return {hosts.begin(), hosts.end()};
}

// With no proxy to swap it, a secret that a container holds is an ordinary reachable one.
void RefuseHeldSecrets(const Inspections& containers, const ProxyFittings& fittings) {
  for (const DockerEngine::Json& container : containers) {
    for (const std::string& variable : VariablesIn(container)) {
      for (const WithheldSecret& secret : fittings.withheld()) {
        if (variable.find(secret.value) == variable.npos) continue;
        Fail("{} holds the secret {} itself; start it without {}",
             Printable(NameOfContainer(container)), secret.credential.name(),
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
          "warning: the network {} leads {} past the proxy; start it with `--network none`, or let "
          "`evpack run --compose` or `--image` start it",
          Printable(name), Printable(NameOfContainer(container))));
    }
  }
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

LentProxy* LendProxy(Recorder& recorder, const DockerEngine& engine,
                     const std::vector<std::string>& containers, const WatchedContainers& watched) {
  if (!recorder.settings().has_proxy()) return nullptr;
  ProxyFittings* fittings = nullptr;
  std::list<LentProxy::Client> clients;
  Spec settings;
  try {
    const Inspections running = InspectRunning(engine, containers);
    clients = ClientsAmong(running);
    fittings = &recorder.Add<ProxyFittings>();
    RefuseHeldSecrets(running, *fittings);
    settings = fittings->ClientSettings(VariablesIn(running.front()), HostsAmong(running));
    for (const DockerEngine::Json& container : running) {
      if (DockerEngine::At(container, "/HostConfig/ReadonlyRootfs") == true) {
        Fail(
            "{} has a read-only root, which cannot take the proxy's files; let `evpack run "
            "--compose` or `--image` start it",
            Printable(NameOfContainer(container)));
      }
      CopyInto(engine, DockerEngine::TextAt(container, "/Id"), settings.files);
    }
    WarnOfOtherWays(engine, running, recorder.tell());
  } catch (const Error& error) {
    recorder.tell()(fmt::format("warning: the containers get no proxy: {}", error.what()));
    return nullptr;
  }
  return &recorder.Add<LentProxy>(*fittings, std::move(clients), settings.environment, watched);
}

}  // namespace evpack::harness
