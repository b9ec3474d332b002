#include "harness/observers/credentials/open_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "harness/system/process.h"

namespace evpack::harness {
namespace {

bool HasGivenWay(const WatchedFile& file) {
  struct stat about {};
  if (lstat(file.path.c_str(), &about) != 0) return errno != ENOENT;
  return FileId(about.st_dev, about.st_ino) != file.id;
}

}  // namespace

void OpenWatcher::Watch(std::vector<WatchedFile> files) {
  if (files.empty()) return;
  const std::lock_guard lock(mutex_);
  finish_ = Own(eventfd(0, EFD_CLOEXEC), "watch the credential files");
  events_.Reset(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (WatchedFile& file : files) {
    // The kernel merges like events that follow each other, so closes keep opens apart.
    const int watch =
        inotify_add_watch(events_.get(), file.path.c_str(), IN_OPEN | IN_CLOSE | IN_DONT_FOLLOW);
    if (watch < 0 && file.credential.decoy()) {
      Fail("cannot watch the decoy {}; raise fs.inotify.max_user_instances or max_user_watches",
           Printable(file.credential.name()));
    }
    if (watch < 0 || by_watch_.contains(watch) || HasGivenWay(file)) {
      LoseSight(file);
      continue;
    }
    watch_of_[file.id] = watch;
    by_watch_[watch].file = std::move(file);
  }
}

void OpenWatcher::Serve() {
  if (!events_ || std::exchange(served_, true)) return;
  thread_ = std::thread([this] { Run(); });
}

void OpenWatcher::OnReading(FileId file, uint64_t process) {
  const std::lock_guard lock(mutex_);
  if (finished_ || !watch_of_.contains(file)) return;
  // Earlier opens must not be taken for this one, nor a new file for the one whose inode it has.
  Drain();
  const auto watch = watch_of_.find(file);
  if (watch == watch_of_.end()) return;
  Entry& entry = by_watch_.at(watch->second);
  ++entry.announced;
  YieldTouch(entry.file, process);
}

uint64_t OpenWatcher::Finish() {
  served_ = true;
  if (thread_.joinable()) {
    eventfd_write(finish_.get(), 1);
    thread_.join();
  }
  const std::lock_guard lock(mutex_);
  if (!std::exchange(finished_, true) && events_) Drain();
  return dropped_;
}

void OpenWatcher::CheckPaths() {
  const std::lock_guard lock(mutex_);
  for (auto& [watch, entry] : by_watch_) {
    if (!entry.file.credential.decoy() && HasGivenWay(entry.file)) LoseSight(entry.file);
  }
}

void OpenWatcher::Run() {
  std::array<pollfd, 2> fds{{{events_.get(), POLLIN, 0}, {finish_.get(), POLLIN, 0}}};
  while (fds[1].revents == 0) {
    const bool failed = poll(fds.data(), fds.size(), -1) < 0 && errno != EINTR;
    const std::lock_guard lock(mutex_);
    Drain();
    if (failed) {
      ++dropped_;
      return;
    }
  }
}

// Events on a file have no name, so they are all of one size.
void OpenWatcher::Drain() {
  std::array<char, 256 * sizeof(inotify_event)> buffer;
  int waiting = 0;
  if (ioctl(events_.get(), FIONREAD, &waiting) != 0) ++dropped_;
  while (waiting > 0) {
    const ssize_t got = read(events_.get(), buffer.data(), buffer.size());
    if (got <= 0) return;
    waiting -= static_cast<int>(got);
    for (ssize_t at = 0; at < got; at += sizeof(inotify_event)) {
      inotify_event event{};
      std::memcpy(&event, &buffer[at], sizeof event);
      OnEvent(event.wd, event.mask);
    }
  }
}

void OpenWatcher::OnEvent(int watch, uint32_t mask) {
  if (mask & IN_Q_OVERFLOW) {
    for (auto& [each, entry] : by_watch_) {
      if (entry.file.credential.decoy()) {
        ++dropped_;
      } else {
        LoseSight(entry.file);
      }
    }
  }
  const auto found = by_watch_.find(watch);
  if (found == by_watch_.end()) return;
  Entry& entry = found->second;
  if (mask & IN_IGNORED) {
    watch_of_.erase(entry.file.id);
    // It is gone, as when a tool renews a token, and its successor is not watched.
    if (!entry.file.credential.decoy()) LoseSight(entry.file);
  }
  if (!(mask & IN_OPEN)) return;
  if (entry.announced > 0) {
    --entry.announced;
  } else if (entry.file.shared) {
    LoseSight(entry.file);
  } else {
    YieldTouch(entry.file, 0);
  }
}

void OpenWatcher::YieldTouch(const WatchedFile& file, uint64_t process) {
  v1::Credential touch = file.credential;
  touch.set_step(v1::Credential::TOUCHED);
  touch.set_process(process);
  touch.clear_reads_unseen();
  Yield(touch);
}

void OpenWatcher::LoseSight(WatchedFile& file) {
  if (file.credential.reads_unseen()) return;
  file.credential.set_reads_unseen(true);
  Yield(file.credential);
}

void OpenWatcher::Yield(const v1::Credential& credential) {
  try {
    sink_(credential);
  } catch (const std::exception&) {
    ++dropped_;
  }
}

}  // namespace evpack::harness
