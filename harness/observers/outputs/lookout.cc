#include "harness/observers/outputs/lookout.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "base/time.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/state.h"

namespace evpack::harness::scanning {
namespace {

constexpr uint32_t kChanges = IN_CREATE | IN_MOVED_TO | IN_MOVED_FROM | IN_CLOSE_WRITE | IN_ATTRIB;
constexpr int64_t kBatchEvery = 5 * kMillisecond;
constexpr int64_t kPollEvery = 100 * kMillisecond;
constexpr int64_t kPollAtLeastEvery = 400 * kMillisecond;
// Of work without a pause. Files may come and go meanwhile, and a stop's confirmation may wait.
constexpr int64_t kLongestBacklog = 2 * kSecond;
constexpr size_t kMostVersions = 100'000;

int64_t TimeWorked() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

bool IsGone() { return errno == ENOENT || errno == ENOTDIR || errno == ELOOP; }

ssize_t AttributeBytes(const Fd& file) { return listxattr(ProcPath(file).c_str(), nullptr, 0); }

bool IsFollowed(const Role& role) {
  return role.at_worst >= rules::Runs::kPerhaps && !IsOfAnOperation(role.git_state);
}

// Whether a path may matter although its name in the sandbox does not say so.
bool HasIndirectPaths(const Baseline& baseline) {
  const Layout& layout = baseline.layout;
  for (const Tree* tree : baseline.trees) {
    if (layout.LeadsInto(tree->path) ||
        rules::ListedAt(layout.SpotOf(tree->path, /*link=*/true)).runs >= rules::Runs::kPerhaps) {
      return true;
    }
  }
  return std::ranges::any_of(baseline.files, [](const auto& entry) {
    const auto& [path, file] = entry;
    return path.find("/.", file.change.root().size()) == path.npos &&
           (file.config || file.listing.runs >= rules::Runs::kPerhaps);
  });
}

}  // namespace

Lookout::Lookout(const Baseline& baseline, const std::vector<std::string>& shared_objects)
    : baseline_(baseline), events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (!events_) {
    ++seen_.lapses;
    return;
  }
  for (const Tree* tree : baseline.trees) {
    tree->ForEachNode([&](const Node& node, const std::string& path) {
      if (path == tree->path || (S_ISDIR(node.stamp.mode) && watches_.contains(ParentOf(path)) &&
                                 IsWorthWatching(path))) {
        AddWatch(path, path);
      }
    });
  }
  for (const auto& [path, file] : baseline.files) {
    const Stamp& stamp = FindIn(baseline.trees, path)->stamp;
    if (S_ISREG(stamp.mode) && IsFollowed(layout_.RoleOf(path, stamp.mode)))
      followed_[path] = {stamp};
  }
  for (const std::string& path : shared_objects) Share(path);
  indirect_ = HasIndirectPaths(baseline);
  thread_ = std::thread(&Lookout::Run, this);
}

Lookout::~Lookout() {
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  finish_.Set();
  if (thread_.joinable()) thread_.join();
}

// The descriptor shows the file's mode after the agent has taken its name away.
void Lookout::Share(const std::string& path) {
  if (rlimit files{}; shared_.size() == 64 && getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  Fd file = OpenPath(path, Locks::kRespect);
  struct stat about {};
  const int watch =
      inotify_add_watch(events_.get(), ProcPath(file).c_str(), IN_MODIFY | IN_CLOSE_WRITE);
  if (watch < 0 || fstat(file.get(), &about) != 0) {
    ++seen_.lapses;
    return;
  }
  const ssize_t attributes = AttributeBytes(file);
  shared_[watch] = {path, std::move(file), about.st_mode, attributes};
}

void Lookout::Run() {
  std::array<pollfd, 2> fds{{{events_.get(), POLLIN, 0}, {finish_.fd(), POLLIN, 0}}};
  for (int64_t next_poll = 0;;) {
    poll(fds.data(), fds.size(),
         static_cast<int>((fds[0].fd < 0 ? kBatchEvery : kPollEvery) / kMillisecond));
    const std::lock_guard lock(mutex_);
    Drain();
    if (finished_) break;
    // A tracer catches up when it matters, and waking for each event would get in its way.
    fds[0].fd = traced_.exchange(false) ? -1 : events_.get();
    if (MonoNow() < next_poll) continue;
    const int64_t polled = MonoNow();
    Poll();
    next_poll = polled + std::clamp(20 * (MonoNow() - polled), kPollEvery, kPollAtLeastEvery);
  }
  // Nothing reads it once the look-out is finished. This waits for the kernel, for about as long as
  // a small scan takes.
  events_.Reset();
}

void Lookout::CatchUp(const v1::FileWrite& next) {
  traced_ = true;
  if (next.operation() == v1::FileWrite::LINK) indirect_ = true;
  const std::string& path = next.path();
  if (!indirect_ && next.operation() != v1::FileWrite::RENAME && path.find("/.") == path.npos &&
      rules::ListedAt({path, path.size()}).runs < rules::Runs::kPerhaps) {
    return;
  }
  const std::lock_guard lock(mutex_);
  Drain();
}

Lookout::Seen Lookout::Finish() {
  const std::lock_guard lock(mutex_);
  Drain();
  finished_ = true;
  finish_.Set();
  for (const auto& [watch, shared] : shared_) {
    struct stat about {};
    // Making it writable or executable for its owner, or private, does the origin no harm.
    if (fstat(shared.file.get(), &about) != 0 || (about.st_mode & ~shared.mode & 06022) != 0 ||
        (shared.mode & ~about.st_mode & S_IRUSR) != 0 ||
        AttributeBytes(shared.file) != shared.attributes) {
      seen_.shared_changed.insert(shared.path);
    }
  }
  return std::move(seen_);
}

bool Lookout::GivesUp() {
  const int64_t now = TimeWorked();
  if (!working_since_) working_since_ = now;
  if (!finished_ && now - *working_since_ > kLongestBacklog) {
    ++seen_.lapses;
    finished_ = true;
  }
  return finished_;
}

void Lookout::Drain() {
  std::array<char, size_t{16} << 10> buffer;
  working_since_.reset();
  while (!finished_) {
    const ssize_t got = read(events_.get(), buffer.data(), buffer.size());
    if (got <= 0 || GivesUp()) return;
    for (size_t at = 0; at < static_cast<size_t>(got) && !finished_;) {
      inotify_event event{};
      std::memcpy(&event, &buffer[at], sizeof event);
      const std::string_view padded(buffer.data() + at + sizeof event, event.len);
      at += sizeof event + event.len;
      try {
        OnEvent(event, padded.substr(0, padded.find('\0')));
      } catch (const std::exception&) {
        ++seen_.lapses;
      }
    }
  }
}

void Lookout::OnEvent(const inotify_event& event, std::string_view name) {
  if ((event.mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) != 0) ++seen_.lapses;
  if (shared_.contains(event.wd) && (event.mask & IN_IGNORED) == 0)
    seen_.shared_changed.insert(shared_.at(event.wd).path);
  const auto watched = paths_.find(event.wd);
  if (watched == paths_.end()) return;
  const std::string path =
      name.empty() ? watched->second : watched->second + "/" + std::string(name);
  if ((event.mask & IN_IGNORED) != 0) {
    if (watches_.contains(path) && watches_.at(path) == event.wd) watches_.erase(path);
    paths_.erase(watched);
  } else if ((event.mask & IN_ISDIR) == 0) {
    if ((event.mask & IN_MOVED_FROM) == 0) Notice(path, (event.mask & IN_CREATE) != 0);
  } else if ((event.mask & IN_MOVED_FROM) != 0) {
    Leave(path);
  } else if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0 || !watches_.contains(path)) {
    Enter(path);
  }
}

// Nothing listed lies in git's objects, or deep among packages but for a repository's hooks.
bool Lookout::IsWorthWatching(const std::string& folder) const {
  if (LastName(folder) == "objects" && layout_.RoleOf(folder, S_IFDIR).git_path == "objects")
    return false;
  const std::string parent = ParentOf(folder);
  return !rules::IsAmongPackages(layout_.SpotOf(parent, /*link=*/false)) ||
         layout_.LeadsInto(folder);
}

void Lookout::AddWatch(const std::string& path, const std::string& through) {
  const int watch = inotify_add_watch(events_.get(), through.c_str(), kChanges);
  if (watch < 0) {
    // Nothing runs from a folder that cannot be entered, and its parent tells when that changes.
    const bool locked = errno == EACCES && watches_.contains(ParentOf(path)) &&
                        faccessat(AT_FDCWD, through.c_str(), X_OK, AT_EACCESS) != 0;
    if (!locked && !IsGone() && seen_.lapses++ == 0) seen_.unwatched = path;
    return;
  }
  paths_[watch] = path;
  watches_[path] = watch;
}

// What is in it may be older than its watch.
void Lookout::Enter(const std::string& folder) {
  if (!IsWorthWatching(folder) || GivesUp()) return;
  std::vector<std::pair<std::string, bool>> entries;
  {
    const Fd opened = folder.size() > kLongestPath ? Fd() : OpenPath(folder, Locks::kRespect);
    struct stat about {};
    if (!opened && (folder.size() > kLongestPath || !IsGone())) ++seen_.lapses;
    if (!opened || fstat(opened.get(), &about) != 0 || !S_ISDIR(about.st_mode)) return;
    AddWatch(folder, ProcPath(opened));
    std::error_code error;
    for (std::filesystem::directory_iterator at(ProcPath(opened), error), end; !error && at != end;
         at.increment(error)) {
      std::error_code gone;
      const std::string path = folder + "/" + at->path().filename().native();
      const mode_t mode = at->is_symlink(gone)     ? S_IFLNK
                          : at->is_directory(gone) ? S_IFDIR
                                                   : S_IFREG;
      if (mode == S_IFDIR || IsFollowed(layout_.RoleOf(path, mode)))
        entries.emplace_back(path, mode == S_IFDIR);
    }
  }
  for (const auto& [path, is_folder] : entries) is_folder ? Enter(path) : Look(path);
}

void Lookout::Leave(const std::string& folder) {
  // The kernel keeps the watches, since it would send an event for each that is removed.
  const auto drop = [&](auto first, auto end) {
    for (auto at = first; at != end; ++at) paths_.erase(at->second);
    watches_.erase(first, end);
  };
  drop(watches_.lower_bound(folder), watches_.upper_bound(folder));
  drop(watches_.lower_bound(folder + '/'), watches_.lower_bound(folder + char{'/' + 1}));
}

void Lookout::Notice(const std::string& path, bool created) {
  // A link is listed wherever a file is, and a new file's mode is seen as it is closed.
  if (created && !IsFollowed(layout_.RoleOf(path, S_IFLNK | 0777))) return;
  struct stat about {};
  if (lstat(path.c_str(), &about) != 0) about.st_mode = S_IFREG;
  if (!IsFollowed(layout_.RoleOf(path, about.st_mode))) return;
  followed_.try_emplace(path);
  // A new file is still being written, unless it is a further name for an old one.
  if (!created || !S_ISREG(about.st_mode) || about.st_nlink != 1) Look(path);
}

void Lookout::Look(const std::string& path) {
  if (GivesUp()) return;
  const Fd file = OpenPath(path, Locks::kRespect);
  struct stat about {};
  const bool there = file && fstat(file.get(), &about) == 0;
  const bool locked = !there && !IsGone();
  const Stamp stamp = there ? ToStamp(about) : Stamp();
  if (there &&
      (S_ISDIR(about.st_mode) || std::exchange(followed_[path], {stamp}).examined == stamp)) {
    // Two writes within one tick of the clock leave one stamp, so only an old stamp is trusted.
    if (S_ISDIR(about.st_mode) || WallNow() - stamp.changed_ns > 3 * kSecond) return;
  }
  std::string target(S_ISLNK(about.st_mode) ? PATH_MAX : 0, '\0');
  if (!target.empty())
    target.resize(std::max<ssize_t>(readlinkat(file.get(), "", target.data(), target.size()), 0));
  bool missing = !there && !locked;
  const auto read = [&](size_t limit) {
    std::optional<std::string> content = ReadRegular(path, limit, Locks::kRespect);
    // If it is empty, or is no longer that file, the next version is being written.
    struct stat now {};
    missing = missing ||
              (content ? content->empty()
                       : there && (lstat(path.c_str(), &now) != 0 || now.st_ino != about.st_ino) &&
                             about.st_size <= static_cast<off_t>(limit));
    return missing ? std::nullopt : content;
  };
  Examined version = Examine({path, there ? about.st_mode : S_IFREG | 0755, target, false, read},
                             layout_, &baseline_);
  version.missing = missing;
  if ((version.listing.runs < rules::Runs::kPerhaps && (missing || !version.unreadable)) ||
      !keys_.insert(fmt::format("{}\n{}\n{}", path, version.Key(), missing)).second) {
    return;
  }
  version.config.reset();
  if (seen_.versions.size() < kMostVersions) return seen_.versions.push_back(std::move(version));
  ++seen_.lapses;
}

// One that differs twice in a row is no longer in the middle of an ordinary write.
void Lookout::Poll() {
  for (auto at = followed_.begin(); at != followed_.end();) {
    struct stat about {};
    if (lstat(at->first.c_str(), &about) != 0) {
      at = followed_.erase(at);
      continue;
    }
    const bool differs = ToStamp(about) != at->second.examined;
    if (std::exchange(at->second.differed, differs) && differs) Look(at->first);
    ++at;
  }
}

}  // namespace evpack::harness::scanning
