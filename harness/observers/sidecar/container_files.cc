#include "harness/observers/sidecar/container_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

std::string PathOfOpen(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

int64_t NanosOfFileTime(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }

}  // namespace

std::optional<ContainerFiles::Version> ContainerFiles::VersionOf(const Fd& file) {
  struct stat about {};
  if (!file || fstat(file.get(), &about) != 0) return std::nullopt;
  return Version{about.st_ino, NanosOfFileTime(about.st_ctim), S_ISREG(about.st_mode)};
}

// To make, move or link something changes both it and the folder that it is then in. Either alone
// proves nothing, since a folder also changes when a log is made in it.
void ContainerFiles::CheckWayTo(const std::string& path) const {
  constexpr int kMostLinks = 40;
  std::vector<std::string> ahead;
  const auto follow = [&](std::string_view way) {
    const std::vector<std::string_view> names = Split(way, '/');
    ahead.insert(ahead.end(), names.rbegin(), names.rend());
  };
  follow(path);
  std::filesystem::path folder = "/";
  for (int links = 0; !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (name == "..") folder = folder.parent_path();
    if (name.empty() || name == "." || name == "..") continue;
    const std::filesystem::path step = folder / name;
    const Fd entry = OpenInRoot(root_, step, O_PATH | O_NOFOLLOW);
    struct stat its {};
    struct stat folders {};
    if (fstat(entry.get(), &its) != 0 ||
        fstat(OpenInRoot(root_, folder, O_PATH).get(), &folders) != 0) {
      Fail("{}, on the way to {}, is gone; restart the container", step.native(), path);
    }
    // The root changes with any `docker cp`, and in an overlay with the first write below it.
    const bool fixed =
        S_ISDIR(its.st_mode) && importers::squid::Among(step.native(), "/etc /tmp /usr /var");
    if (!fixed && NanosOfFileTime(its.st_ctim) > since_ &&
        NanosOfFileTime(folders.st_ctim) > since_) {
      Fail("{} may have been replaced after Squid read {}; restart the container", step.native(),
           path);
    }
    if (!S_ISLNK(its.st_mode)) {
      folder = step;
      continue;
    }
    std::array<char, PATH_MAX> target{};
    if (++links > kMostLinks || readlinkat(entry.get(), "", target.data(), PATH_MAX - 1) <= 0) {
      Fail("the link {} cannot be followed", step.native());
    }
    if (target[0] == '/') folder = "/";
    follow(target.data());
  }
}

void ContainerFiles::Remember(const std::string& path, const Fd& file) {
  const std::optional<Version> version = VersionOf(file);
  if (!version || version->changed_ns > since_) {
    Fail("{} was changed after Squid read it; restart the container", path);
  }
  CheckWayTo(path);
  versions_[path] = *version;
}

// What is not found is reported as unknown, and so is what this cannot resolve: Squid has left the
// folder in which it took a relative path.
std::vector<std::string> ContainerFiles::Find(const std::string& path, bool is_glob) {
  if (!path.starts_with('/')) return {};
  std::vector<std::string> found;
  if (is_glob) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    const Fd opened = OpenInRoot(root_, folder, O_PATH | O_DIRECTORY);
    if (!opened || folder.find_first_of("*?[") != folder.npos) return {};
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(PathOfOpen(opened), error)) {
      const std::string name = entry.path().filename();
      if (fnmatch(path.c_str() + folder.size(), name.c_str(), FNM_PERIOD) == 0) {
        found.push_back(folder + name);
      }
    }
    if (error) return {};
    Remember(folder, opened);
    std::ranges::sort(found);
  } else {
    found.push_back(path);
  }
  const bool regular = std::ranges::all_of(found, [&](const std::string& file) {
    return VersionOf(OpenInRoot(root_, file, O_PATH)).value_or(Version()).regular;
  });
  return regular ? found : std::vector<std::string>();
}

Fd ContainerFiles::OpenRegular(const std::string& path) const {
  const Fd place = OpenInRoot(root_, path, O_PATH);
  if (!place) FailErrno("{}: cannot open it in the container", path);
  if (!VersionOf(place).value_or(Version()).regular) Fail("{} is not a regular file", path);
  return Own(open(PathOfOpen(place).c_str(), O_RDONLY | O_CLOEXEC), "open " + path);
}

std::string ContainerFiles::Read(const std::string& path, size_t limit) {
  const Fd file = OpenRegular(path);
  std::string text;
  std::array<char, 16384> buffer;
  while (const size_t got = ReadSome(file.get(), buffer.data(), buffer.size(), path)) {
    text.append(buffer.data(), got);
    if (text.size() > limit) Fail("{}: larger than {} bytes; make it smaller", path, limit);
  }
  Remember(path, file);
  return text;
}

std::optional<std::string> ContainerFiles::Changed() const {
  for (const auto& [path, version] : versions_) {
    if (VersionOf(OpenInRoot(root_, path, O_PATH)) != version) return path;
  }
  return std::nullopt;
}

}  // namespace evpack::harness
