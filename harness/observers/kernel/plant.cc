#include "harness/observers/kernel/plant.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/credentials/decoys.h"
#include "harness/system/environment.h"
#include "harness/system/process.h"
#include "rules/paths.h"

namespace evpack::harness::kernel {
namespace {

std::string HomeIn(const ContainerProcess& container) {
  const std::string environment = container.Read("environ");
  const std::vector<std::string_view> variables = Split(environment, '\0');
  const auto home = ValueOf("HOME", {variables.begin(), variables.end()});
  if (!home || !home->starts_with('/')) Fail("the container has no $HOME; give the whole path");
  return *home;
}

}  // namespace

Fd PlantDecoy(const ContainerProcess& container, const v1::Fence& fence, const std::string& name) {
  const std::string path =
      rules::Resolved(name.starts_with("~/") ? HomeIn(container) + name.substr(1) : name);
  for (const v1::Mount& mount : fence.filesystem().mounts()) {
    if (mount.backing() != v1::Mount::SANDBOX && rules::IsWithin(path, mount.path())) {
      Fail("{} is a mount of the host's; choose another path", Printable(mount.path()));
    }
  }
  const std::string status = container.Read("status");
  const auto own = [&](const Fd& made) {
    const auto id = [&](const char* key) { return std::atoi(StatusField(status, key).data()); };
    if (status.empty() || fchown(made.get(), id("Uid"), id("Gid")) != 0) FailErrno("cannot own it");
  };
  Fd place = container.Open("root", O_DIRECTORY);
  const std::vector<std::string_view> segments = Split(path, '/');
  for (size_t i = 1; i + 1 < segments.size(); ++i) {
    const std::string folder(segments[i]);
    const bool made = mkdirat(place.get(), folder.c_str(), 0755) == 0;
    Fd next(openat(place.get(), folder.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!next) FailErrno("cannot make the folder {}", Printable(folder));
    if (made) own(next);
    place = std::move(next);
  }
  Fd file = Own(openat(place.get(), std::string(segments.back()).c_str(),
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644),
                "create it");
  own(file);
  WriteAll(file.get(), DecoyContent(path), name);
  return file;
}

}  // namespace evpack::harness::kernel
