#include "harness/runtimes/docker/container_process.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {

std::optional<ContainerProcess> ContainerProcess::Of(const DockerEngine::Json& inspected) {
  const DockerEngine::Json& number = DockerEngine::At(inspected, "/State/Pid");
  const std::string id = DockerEngine::TextAt(inspected, "/Id");
  if (!number.is_number_integer() || number <= 0 || id.empty()) return std::nullopt;
  ContainerProcess process{.pid = number.get<pid_t>()};
  process.folder.Reset(open(fmt::format("/proc/{}", process.pid).c_str(), O_PATH | O_CLOEXEC));
  const std::string cgroups = process.Read("cgroup");
  if (cgroups.find(id) == cgroups.npos) return std::nullopt;
  for (const std::string_view line : Split(cgroups, '\n')) {
    const size_t at = line.find(id);
    if (!line.starts_with("0::") || at == line.npos) continue;
    process.cgroup = line.substr(0, line.find('/', at)).substr(3);
  }
  return process;
}

Fd ContainerProcess::Open(const char* name, int flags) const {
  return Fd(openat(folder.get(), name, flags | O_CLOEXEC));
}

std::string ContainerProcess::Read(const char* name) const {
  try {
    const Fd file = Open(name);
    return file ? Reread(file, name) : "";
  } catch (const Error&) {
    return "";  // The process has ended.
  }
}

}  // namespace evpack::harness
