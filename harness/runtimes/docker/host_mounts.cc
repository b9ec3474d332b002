#include "harness/runtimes/docker/host_mounts.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/time.h"
#include "harness/runtimes/bubblewrap/mounts.h"
#include "harness/runtimes/docker/probe_container.h"
#include "rules/paths.h"

namespace evpack::harness {
namespace {

std::optional<Snapshot> SnapshotIfPossible(const std::string& path) {
  const auto within = [&](const char* folder) { return rules::IsWithin(path, folder); };
  if (path == "/" || within("/proc") || within("/sys")) return std::nullopt;
  try {
    return Snapshot(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<int64_t> ModifiedHere(const std::string& path) {
  struct stat about {};
  if (stat(path.c_str(), &about) != 0) return std::nullopt;
  return about.st_mtim.tv_sec * kSecond + about.st_mtim.tv_nsec;
}

// Docker 28 shows no file of a container that has a mount on an absolute link, and Podman shows
// what lies under that mount. Both do show it in another container, where it is at a plain path.
// That one need never start.
std::optional<int64_t> ModifiedBeside(const DockerEngine& engine, const std::string& container,
                                      const std::string& path) {
  try {
    const nlohmann::json about = engine.InspectContainer(container).value_or(nullptr);
    for (const auto& mount : DockerEngine::At(about, "/Mounts")) {
      if (DockerEngine::TextAt(mount, "/Destination") != path) continue;
      // Podman shows a file only through its folder, until the container starts.
      const std::filesystem::path source = DockerEngine::TextAt(mount, "/Source");
      std::error_code error;
      const bool file = std::filesystem::is_regular_file(source, error) && engine.podman();
      const std::filesystem::path target = "/.evpack-mount";
      const nlohmann::json bind{{"Type", "bind"},
                                {"Source", file ? source.parent_path() : source},
                                {"Target", target},
                                {"ReadOnly", true}};
      const ProbeContainer beside(
          engine, DockerEngine::TextAt(about, "/Image"),
          {{"NetworkMode", "none"}, {"Mounts", nlohmann::json::array({bind})}}, {});
      return engine.ModifiedIn(beside.id(), file ? target / source.filename() : target);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

HostMounts::Folder HostMounts::Survey(const std::string& container, const v1::Mount& mount) const {
  const std::string& path = mount.host_path();
  Folder folder{.before = SnapshotIfPossible(path)};
  if (!folder.before) return folder;
  // In a container of our own, or beside an engine in a virtual machine, one path names two
  // folders. Another run may be writing there, so our two looks enclose the engine's.
  const std::optional<int64_t> early = ModifiedHere(path);
  const auto fits = [&](const std::optional<int64_t>& theirs) {
    return early && early <= theirs && theirs <= ModifiedHere(path);
  };
  folder.same_for_engine = fits(engine_.ModifiedIn(container, mount.path())) ||
                           fits(ModifiedBeside(engine_, container, mount.path()));
  folder.writable_below = WritableMountBelow(path);
  return folder;
}

void HostMounts::Examine(const std::string& container, v1::Fence& fence) {
  const auto doubt = [&](const std::string& what) { fence.add_unmodelled()->set_what(what); };
  const v1::Filesystem given = fence.filesystem();
  for (const v1::Mount& mount : given.mounts()) {
    if (mount.backing() != v1::Mount::HOST) continue;
    const std::string& path = mount.host_path();
    if (!Contains(path)) folders_.emplace(path, Survey(container, mount));
    Folder& folder = folders_.at(path);
    folder.writable = folder.writable || mount.writable();
    if (!folder.before || folder.before->unreadable() > 0) {
      doubt(path + " has entries that could not be examined");
    }
    if (!folder.before) continue;
    if (!folder.same_for_engine) doubt(path + " is not the same here as in the container");
    if (!mount.writable() && folder.writable_below) {
      doubt(*folder.writable_below + " is mounted below a read-only mount, and may stay writable");
    }
    if (mount.writable() && !folder.before->linked_outside().empty()) {
      doubt(folder.before->linked_outside().front() +
            " is in a writable mount, with a hard link outside it");
      fence.mutable_unmodelled()->rbegin()->set_hard_link(true);
    }
    for (const std::string& found : folder.before->sockets()) {
      v1::Mount& socket = *fence.mutable_filesystem()->add_mounts() = mount;
      socket.set_backing(v1::Mount::SOCKET);
      socket.set_path(mount.path() + found.substr(path.size()));
      socket.set_host_path(found);
    }
  }
}

bool HostMounts::MayBeRedirected() const {
  return folders_.size() > 1 &&
         std::ranges::any_of(folders_, [](const auto& entry) { return entry.second.writable; });
}

void HostMounts::AddTo(MountedTrees& mounts) const {
  for (const auto& [path, folder] : folders_) {
    if (!folder.before || !folder.same_for_engine) continue;
    folder.writable ? mounts.writable.push_back(&*folder.before) : mounts.read_only.push_back(path);
  }
}

}  // namespace evpack::harness
