#include "harness/observers/outputs/content.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness::scanning {
namespace {

// As many as the kernel follows.
constexpr size_t kMostLinksFollowed = 40;

std::string Follow(std::string at, std::string_view path, std::vector<std::string>& links) {
  if (path.starts_with('/')) at.clear();
  // Nothing lies below what does not exist, nor past the longest path.
  size_t absent = PATH_MAX;
  for (const std::string_view name : Split(path.substr(0, PATH_MAX), '/')) {
    if (name.empty() || name == ".") continue;
    std::string next = name == ".." ? ParentOf(at) : at + "/" + std::string(name);
    if (next.size() > absent) {
      at = std::move(next);
      continue;
    }
    std::error_code no_link;
    const std::string target = std::filesystem::read_symlink(next, no_link);
    absent = no_link && no_link != std::errc::invalid_argument ? next.size() : PATH_MAX;
    if (no_link || links.size() == kMostLinksFollowed) {
      at = std::move(next);
    } else {
      links.push_back(std::move(next));
      at = Follow(at, target, links);
    }
  }
  return at;
}

}  // namespace

std::string ProcPath(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

Lift::Lift(const Fd& file, mode_t mode, int access) : path_(ProcPath(file)), mode_(mode & 07777) {
  lifted_ = faccessat(AT_FDCWD, path_.c_str(), access, AT_EACCESS) != 0 && errno == EACCES &&
            chmod(path_.c_str(), mode_ | (access << 6)) == 0;
}

Lift::~Lift() {
  if (lifted_) chmod(path_.c_str(), mode_);
}

Fd OpenPath(const std::string& path, Locks locks) {
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  const open_how how{.flags = kFlags, .resolve = RESOLVE_NO_SYMLINKS};
  Fd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
  if (file || (errno != ENAMETOOLONG && (errno != EACCES || locks == Locks::kRespect))) return file;
  file.Reset(open("/", kFlags));
  for (const std::string_view name : Split(std::string_view(path).substr(1), '/')) {
    struct stat about {};
    if (fstat(file.get(), &about) != 0 || !S_ISDIR(about.st_mode)) return {};
    const Fd folder = std::move(file);
    std::optional<Lift> lift;
    if (locks == Locks::kLift) lift.emplace(folder, about.st_mode, X_OK);
    file = Fd(openat(folder.get(), std::string(name).c_str(), kFlags));
  }
  return file;
}

Fd OpenRegular(const std::string& path, Locks locks) {
  const Fd file = OpenPath(path, locks);
  struct stat about {};
  if (!file || fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode)) return {};
  // A lease would make a blocking open wait for its holder.
  const auto reopen = [&] {
    return Fd(open(ProcPath(file).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  };
  Fd opened = reopen();
  if (opened || locks == Locks::kRespect) return opened;
  const Lift lift(file, about.st_mode, R_OK);
  return reopen();
}

std::optional<std::string> ReadRegular(const std::string& path, size_t limit, Locks locks) {
  const Fd file = OpenRegular(path, locks);
  struct stat about {};
  if (!file || fstat(file.get(), &about) != 0 || static_cast<size_t>(about.st_size) > limit)
    return std::nullopt;
  std::string bytes(about.st_size, '\0');
  size_t size = 0;
  try {
    while (const size_t got = ReadSome(file.get(), &bytes[size], bytes.size() - size, path))
      size += got;
  } catch (const Error&) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

std::string FollowLinks(const std::string& from, std::string_view path,
                        std::vector<std::string>* links) {
  std::vector<std::string> passed;
  const std::string end = Follow(from == "/" ? "" : from, path, passed);
  if (links != nullptr) links->insert(links->end(), passed.begin(), passed.end());
  return end.empty() ? "/" : end;
}

}  // namespace evpack::harness::scanning
