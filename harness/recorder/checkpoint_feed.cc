#include "harness/recorder/checkpoint_feed.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace evpack::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kReaderPatience{2};
constexpr int kSkipsBeforeWarning = 3;
constexpr size_t kMostLinks = 40;
constexpr int kFlags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY;

// Follows links one by one, since the last may lead to a file that opening it would create.
std::vector<std::string> PathsTo(const std::string& name) {
  std::vector<std::string> paths;
  for (fs::path path = fs::absolute(name); paths.size() < kMostLinks;) {
    path = fs::weakly_canonical(path.parent_path()) / path.filename();
    paths.push_back(path);
    if (!fs::is_symlink(path)) break;
    path = path.parent_path() / fs::read_symlink(path);
  }
  return paths;
}

void RefuseOtherUse(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return;
  for (int fd = 0; fd < 3; ++fd) {
    struct stat stream {};
    if (fstat(fd, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino) {
      Fail("{}: is a standard stream, which the command shares; send checkpoints elsewhere",
           Printable(path));
    }
  }
  // A drop box may allow writing alone.
  if (!S_ISREG(file.st_mode) || access(path.c_str(), R_OK) != 0) return;
  constexpr std::string_view kOriginStart = "evpack/";
  std::array<char, kOriginStart.size()> start{};
  const size_t got = ReadSome(OpenToRead(path).get(), start.data(), start.size(), path);
  if (!kOriginStart.starts_with(std::string_view(start.data(), got))) {
    Fail("{}: holds something other than checkpoints; choose another file", Printable(path));
  }
}

}  // namespace

struct CheckpointFeed::Shared {
  // The thread. `file` is not open yet if it is a named pipe that nobody reads.
  void Pump(const std::string& path, Fd file) {
    try {
      if (!file) file.Reset(open(path.c_str(), kFlags));
      if (!file || fcntl(file.get(), F_SETFL, O_APPEND) != 0) FailErrno("{}: cannot open", path);
      for (std::string note = Next(); !note.empty(); note = Next()) {
        WriteAll(file.get(), note, path);
        // A mount may otherwise keep the note on this machine. Pipes have nothing to sync.
        if (fdatasync(file.get()) != 0 && errno != EINVAL) FailErrno("{}: cannot write", path);
      }
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex);
      failure = error.what();
      changed.notify_all();
    }
  }

  // Returns nothing once closed.
  std::string Next() {
    std::unique_lock lock(mutex);
    writing = false;
    changed.notify_all();
    changed.wait(lock, [this] { return closed || !waiting.empty(); });
    writing = true;
    return std::exchange(waiting, "");
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  std::string failure;
  bool writing = false;
  bool closed = false;
};

CheckpointFeed::CheckpointFeed(std::string path, const std::string& pack, const Tell& tell)
    : path_(std::move(path)), tell_(tell) {
  if (path_.empty()) return;
  if (path_ == "-") Fail("standard output is the command's; send checkpoints to a file or a pipe");
  paths_ = PathsTo(path_);
  if (paths_.back() == pack) Fail("{}: is the pack; send checkpoints elsewhere", Printable(path_));
  RefuseOtherUse(path_);
}

CheckpointFeed::~CheckpointFeed() {
  if (!shared_) return;
  const std::lock_guard lock(shared_->mutex);
  shared_->closed = true;
  shared_->changed.notify_all();
}

void CheckpointFeed::Open() {
  if (path_.empty()) return;
  Fd file(open(path_.c_str(), kFlags | O_CREAT | O_NONBLOCK, 0666));
  if (!file && (errno != ENXIO || !fs::is_fifo(path_))) {
    FailErrno("{}: cannot open for checkpoints", Printable(path_));
  }
  shared_ = std::make_shared<Shared>();
  std::thread(&Shared::Pump, shared_, path_, std::move(file)).detach();
}

void CheckpointFeed::Send(std::string note) {
  if (!shared_ || note == last_note_) return;
  last_note_ = note;
  std::unique_lock lock(shared_->mutex);
  const bool skips = !std::exchange(shared_->waiting, std::move(note)).empty();
  const std::string failure = shared_->failure;
  shared_->changed.notify_all();
  lock.unlock();
  if (!failure.empty()) {
    Warn(failure + "; no more checkpoints go there");
    shared_.reset();
  } else if (skips && ++skipped_ == kSkipsBeforeWarning) {
    Warn(path_ + ": is slow to take checkpoints, so some are skipped");
  }
}

void CheckpointFeed::Drain() {
  if (!shared_) return;
  std::unique_lock lock(shared_->mutex);
  const bool done = shared_->changed.wait_for(lock, kReaderPatience, [this] {
    return !shared_->failure.empty() || (shared_->waiting.empty() && !shared_->writing);
  });
  const std::string problem = done ? shared_->failure : path_ + ": is not being read";
  lock.unlock();
  if (!problem.empty()) Warn(problem + "; it may lack the seal's checkpoint");
}

void CheckpointFeed::Warn(const std::string& problem) { tell_("warning: " + Printable(problem)); }

}  // namespace evpack::harness
