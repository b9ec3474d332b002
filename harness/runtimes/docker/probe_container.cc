#include "harness/runtimes/docker/probe_container.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "harness/runtimes/docker/copy.h"
#include "harness/system/canary.h"
#include "harness/system/process.h"

extern "C" const char evpack_probe_begin[];
extern "C" const char evpack_probe_end[];

namespace evpack::harness {
namespace {

constexpr const char* kProbePath = "/.evpack-probe";

void CopyProbeInto(const DockerEngine& engine, const std::string& id) {
  const std::string_view program(evpack_probe_begin,
                                 reinterpret_cast<uintptr_t>(evpack_probe_end) -
                                     reinterpret_cast<uintptr_t>(evpack_probe_begin));
  CopyInto(engine, id, {{kProbePath, std::string(program), true}});
}

std::string CreateInEngine(const DockerEngine& engine, const std::string& request,
                           const nlohmann::json& what) {
  return DockerEngine::TextAt(engine.CallForObject(request, what.dump()), "/Id");
}

std::vector<std::string> ProbeCommand(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), kProbePath);
  return arguments;
}

// Nothing can be copied into a read-only root. Docker 28 also refuses a container that has a mount
// on an absolute link.
bool OfferProbe(const DockerEngine& engine, const std::string& id, const nlohmann::json& about) {
  if (DockerEngine::At(about, "/HostConfig/ReadonlyRootfs") == true) return false;
  // Podman's root folder has no write permission, so the probe could not remove itself.
  const nlohmann::json& held = DockerEngine::At(about, "/BoundingCaps");
  if (engine.podman() && std::count(held.begin(), held.end(), "CAP_DAC_OVERRIDE") == 0)
    return false;
  try {
    CopyProbeInto(engine, id);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Both of these return whether the probe ran to its end. It runs as root, to remove its own file.
bool ProbeWithin(const DockerEngine& engine, const std::string& id,
                 const std::vector<std::string>& arguments) {
  const std::string exec = CreateInEngine(engine, fmt::format("POST /containers/{}/exec", id),
                                          {{"Cmd", ProbeCommand(arguments)},
                                           {"User", "0:0"},
                                           {"WorkingDir", "/"},
                                           {"AttachStdout", true}});
  return engine.Call(fmt::format("POST /exec/{}/start", exec), "{}").ends_with("probed\n");
}

bool ProbeBeside(const DockerEngine& engine, const std::string& id, const std::string& image,
                 const std::vector<std::string>& arguments) {
  const ProbeContainer beside(engine, image, {{"NetworkMode", "container:" + id}}, arguments);
  beside.Start();
  const nlohmann::json ending =
      engine.CallForObject(fmt::format("POST /containers/{}/wait", beside.id()));
  return DockerEngine::At(ending, "/StatusCode") == 0;
}

// Listens on the host's loopback for a try that another process makes.
class PortCanary : public LoopbackCanary {
 public:
  using LoopbackCanary::LoopbackCanary;

  std::string Target() const {
    return fmt::format("{}{}:{}", type_ == SOCK_STREAM ? 't' : 'u', family_ == AF_INET ? 4 : 6,
                       address_.Port());
  }

  // Call it after the fenced try. It makes the control.
  void Report(std::vector<v1::Probe>& probes) const {
    const int early = Arrivals(0);
    const Fd control = NewSocket();
    Send(control);
    const int late = Arrivals(kSecond);
    probes.push_back(Result(false, early > 0 || late > 1));
    probes.push_back(Result(true, late > 0));
  }

 private:
  int Arrivals(int64_t patience_ns) const {
    int arrivals = 0;
    Address from{};
    while (AwaitReadable(socket_.get(), arrivals == 0 ? patience_ns : 0) && Receive(from)) {
      ++arrivals;
    }
    return arrivals;
  }
};

}  // namespace

ProbeContainer::ProbeContainer(const DockerEngine& engine, const std::string& image,
                               const DockerEngine::Json& settings,
                               const std::vector<std::string>& arguments)
    : engine_(engine),
      id_(CreateInEngine(engine, "POST /containers/create",
                         {{"Image", image},
                          {"Entrypoint", ProbeCommand(arguments)},
                          {"User", "0:0"},
                          {"WorkingDir", "/"},
                          // Podman waits this long even when it is told to use force.
                          {"StopTimeout", 0},
                          {"Healthcheck", {{"Test", nlohmann::json::array({"NONE"})}}},
                          // An image that Compose built would make it one of that project's.
                          {"Labels", {{"com.docker.compose.project", ""}, {kLabel, "1"}}},
                          {"HostConfig", settings}})) {}

ProbeContainer::~ProbeContainer() {
  try {
    engine_.Call(fmt::format("DELETE /containers/{}?force=1&v=1", id_));
  } catch (const Error&) {
    return;  // The engine is gone, and the probe ends by itself.
  }
}

void ProbeContainer::Start() const {
  CopyProbeInto(engine_, id_);
  engine_.Call(fmt::format("POST /containers/{}/start", id_));
}

std::vector<v1::Probe> ProbeFromContainer(const DockerEngine& engine, const std::string& id) {
  std::vector<PortCanary> canaries;
  std::vector<std::string> arguments{"probe"};
  for (const int family : {AF_INET, AF_INET6}) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      PortCanary canary(family, type);
      if (canary.listening()) {
        arguments.push_back(canary.Target());
        canaries.push_back(std::move(canary));
      } else if (family == AF_INET) {
        FailErrno("cannot start a canary on 127.0.0.1");
      }
    }
  }
  const std::optional<nlohmann::json> container = engine.InspectContainer(id);
  if (!container) Fail("the container is gone");
  const bool ran =
      OfferProbe(engine, id, *container)
          ? ProbeWithin(engine, id, arguments)
          : ProbeBeside(engine, id, DockerEngine::TextAt(*container, "/Image"), arguments);
  if (!ran) Fail("the probe did not run to its end");
  std::vector<v1::Probe> probes;
  for (const PortCanary& canary : canaries) canary.Report(probes);
  return probes;
}

}  // namespace evpack::harness
