// What survives kills, failing disks, power cuts and forks. The linker sends the writer's calls of
// `write` and `fsync` through this file, which other systems' linkers cannot do.
#ifdef __linux__

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "evpack/writer.h"
#include "format/limits.h"
#include "format/reader.h"

extern "C" ssize_t __real_write(int fd, const void* bytes, size_t size);
extern "C" int __real_fsync(int fd);

namespace evpack {
namespace {

using State = format::Ending::State;

struct Fault {
  enum Call { kNone, kWrite, kSync } call = kNone;
  // A short write comes first.
  bool tears = false;
  // The errno, or 0 for a write that takes nothing.
  std::optional<int> error;
  // Part of the writer's error, or null if the writer must carry on.
  const char* reported = nullptr;
};

// Has one fault, at the call numbered `countdown`, and is well again afterwards: the worst case,
// since a second fsync then succeeds although the kernel dropped the bytes.
struct Disk {
  bool Strikes(Fault::Call call) { return fault.call == call && countdown-- == 0; }
  int Refuse() {
    failed = fault.reported != nullptr;
    errno = *fault.error;
    return errno == 0 ? 0 : -1;
  }

  ssize_t Write(int fd, const void* bytes, size_t size) {
    calls_after_failure += failed;
    if (std::exchange(torn, false) && fault.error) return Refuse();
    if (!Strikes(Fault::kWrite)) return __real_write(fd, bytes, size);
    torn = fault.tears;
    return torn ? __real_write(fd, bytes, size / 2) : Refuse();
  }

  int Sync(int fd) {
    calls_after_failure += failed;
    if (Strikes(Fault::kSync)) return Refuse();
    struct stat status = {};
    if (fstat(fd, &status) != 0) return -1;
    if (S_ISDIR(status.st_mode)) named = true;
    if (S_ISREG(status.st_mode)) synced = static_cast<size_t>(status.st_size);
    return 0;
  }

  // How many bytes a power cut must leave. A file whose folder was never synced may vanish.
  size_t durable() const { return named ? synced : 0; }

  Fault fault;
  int countdown = 0;
  bool torn = false;
  bool failed = false;
  int calls_after_failure = 0;
  bool named = false;
  size_t synced = 0;
};

// Where it is not set, calls go straight to the kernel.
thread_local std::optional<Disk> disk;

struct Step {
  enum Call { kOpen, kAppend, kAttach, kFlush, kSeal, kClose } call;
  std::string item;
};

// A record of 1 MiB makes its append write.
std::vector<Step> Script(size_t attachment, size_t record) {
  return {{Step::kOpen},
          {Step::kAppend, "a"},
          {Step::kFlush},
          {Step::kAppend, "b"},
          {Step::kAttach, std::string(attachment, 'c')},
          {Step::kFlush},
          {Step::kAppend, std::string(record, 'd')},
          {Step::kFlush},
          {Step::kAppend, "e"},
          {Step::kSeal, "seal"},
          {Step::kClose}};
}

struct Contents : format::PackVisitor {
  explicit Contents(std::string_view pack) { format::ReadPack(pack, "pack", *this); }
  bool OnStream(const format::StreamHeader& /*header*/) override { return true; }
  void OnRecord(uint64_t /*index*/, const v1::Record* record) override {
    ASSERT_NE(record, nullptr);
    items.push_back(record->has_seal() ? "seal" : record->gap().reason());
  }
  void OnAttachment(bool /*redacted*/, std::string_view, std::string_view content) override {
    items.emplace_back(content);
  }
  void OnEnd(const format::Ending& ending) override { states.push_back(ending.state); }

  std::vector<std::string> items;
  std::vector<State> states;
};

// Empty if the call succeeds.
std::string ErrorOf(const std::function<void()>& call) {
  try {
    call();
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

// Lowers a limit of this process while it lives.
class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    EXPECT_EQ(getrlimit(resource, &before_), 0);
    const rlimit lower{value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lower), 0);
  }
  ~Limit() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

class Crash : public testing::Test {
 protected:
  struct Outcome {
    // How many items a flush or the seal has vouched for.
    size_t acknowledged = 0;
    std::string error;
    bool error_stayed = true;
  };

  void TearDown() override {
    disk.reset();
    unlink(path_.c_str());
  }

  void Take(const Step& step) {
    v1::Gap gap;
    switch (step.call) {
      case Step::kOpen:
        writer_.emplace(path_, key_, options_);
        return;
      case Step::kAppend:
        gap.set_reason(step.item);
        return writer_->Append(1, gap);
      case Step::kAttach:
        return writer_->Attach("name", step.item);
      case Step::kFlush:
        return writer_->Flush();
      case Step::kSeal:
        return writer_->Seal();
      case Step::kClose:
        return writer_.reset();
    }
  }

  // Takes every step, even after an error, and tells `before` of each.
  Outcome Play(const std::function<void(size_t step, const Outcome&)>& before = {}) {
    unlink(path_.c_str());
    Outcome outcome;
    size_t items = 0;
    for (size_t i = 0; i < script_.size() && (i == 0 || writer_); ++i) {
      if (before) before(i, outcome);
      const Step& step = script_[i];
      const std::string error = ErrorOf([&] { Take(step); });
      if (outcome.error.empty()) outcome.error = error;
      if (step.call != Step::kClose && error != outcome.error) outcome.error_stayed = false;
      items += !step.item.empty();
      const bool vouches = step.call == Step::kFlush || step.call == Step::kSeal;
      if (vouches && error.empty()) outcome.acknowledged = items;
    }
    return outcome;
  }

  // The pack must hold the start of the script, with all that was acknowledged, and be undamaged.
  // Returns whether it is sealed.
  bool ExpectKeeps(std::string_view pack, size_t acknowledged) const {
    // With less than its magic number a file is no pack yet.
    if (acknowledged == 0 && pack.find_last_not_of('\0') + 1 < 4) return false;
    const Contents read(pack);
    EXPECT_GE(read.items.size(), acknowledged);
    size_t found = 0;
    for (const Step& step : script_) {
      if (found < read.items.size() && !step.item.empty()) {
        EXPECT_TRUE(read.items[found++] == step.item);
      }
    }
    EXPECT_EQ(found, read.items.size());
    const bool sealed = found > 0 && read.items.back() == "seal";
    EXPECT_EQ(read.states, std::vector{sealed ? State::kSealed : State::kUnfinished});
    return sealed;
  }

  std::string Bytes() const {
    return access(path_.c_str(), F_OK) == 0 ? ReadFile(path_, 16 * format::kMiB) : "";
  }

  const Key key_ = Key::Generate("tester");
  const StreamOptions options_{"harness", NewRunId()};
  const std::string path_ = testing::TempDir() + Hex(options_.run_id) + ".evpack";
  std::vector<Step> script_ = Script(10, 10);
  std::optional<Writer> writer_;
};

TEST_F(Crash, AThousandKillsLoseNothingAcknowledged) {
  // Long enough for a kill to land inside the write.
  script_ = Script(64 << 10, format::kMiB);
  std::mt19937 random(1);
  int sealed = 0;
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    unlink(path_.c_str());
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    const Fd ours(ends[0]);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    char acknowledged = 0;
    if (child == 0) {
      close(ends[0]);
      const Outcome outcome = Play([&](size_t /*step*/, const Outcome& so_far) {
        acknowledged = static_cast<char>(so_far.acknowledged);
        send(ends[1], &acknowledged, 1, 0);
      });
      // Waits for the kill, or for the test to go away.
      if (outcome.error.empty()) recv(ends[1], &acknowledged, 1, 0);
      _exit(1);
    }
    close(ends[1]);
    // Counting from a step spreads the kills over the script on a machine of any speed.
    for (size_t steps = 1 + random() % script_.size(); steps > 0; --steps) {
      recv(ours.get(), &acknowledged, 1, 0);
    }
    usleep(random() % 500);
    ASSERT_EQ(kill(child, SIGKILL), 0);
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
    while (recv(ours.get(), &acknowledged, 1, 0) == 1) {
    }
    sealed += ExpectKeeps(Bytes(), static_cast<size_t>(acknowledged));
  }
  RecordProperty("sealed", sealed);
  EXPECT_GT(sealed, 0);
  EXPECT_LT(sealed, 1000);
}

TEST_F(Crash, ADiskThatFillsAtAnyByteLosesNothingAcknowledged) {
  for (size_t room = 0; !HasFailure(); ++room) {
    SCOPED_TRACE(room);
    disk.emplace();
    const Outcome outcome = (Limit(RLIMIT_FSIZE, room), Play());
    const std::string pack = Bytes();
    EXPECT_EQ(ExpectKeeps(pack, outcome.acknowledged), outcome.error.empty());
    if (outcome.error.empty()) {
      RecordProperty("bytes", static_cast<int>(room));
      break;
    }
    EXPECT_EQ(pack.size(), room);
    EXPECT_EQ(outcome.error, path_ + ": cannot write: File too large");
    EXPECT_TRUE(outcome.error_stayed);
  }
}

TEST_F(Crash, AFullDeviceIsReported) {
  const Fd full(open("/dev/full", O_WRONLY));
  ASSERT_TRUE(full);
  const std::string error = ErrorOf([&] { writer_.emplace(full.get(), key_, options_); });
  EXPECT_TRUE(error.ends_with("cannot write: No space left on device")) << error;
}

TEST_F(Crash, RunningOutOfDescriptorsLeavesNoFile) {
  const auto first_free = static_cast<rlim_t>(OpenToRead("/dev/null").get());
  const Outcome outcome = (Limit(RLIMIT_NOFILE, first_free + 1), Play());
  EXPECT_EQ(outcome.error, path_ + ": cannot open its folder: Too many open files");
  EXPECT_NE(access(path_.c_str(), F_OK), 0);
}

TEST_F(Crash, AFaultInAnyCallIsRiddenOutOrStaysTheError) {
  script_ = Script(10, format::kMiB);
  const Fault faults[] = {{Fault::kWrite, false, ENOSPC, "No space left"},
                          {Fault::kWrite, true, ENOSPC, "No space left"},
                          {Fault::kWrite, false, 0, "takes no more bytes"},
                          {Fault::kWrite, true, std::nullopt},
                          {Fault::kWrite, false, EINTR},
                          {Fault::kWrite, true, EINTR},
                          {Fault::kSync, false, EIO, "cannot sync"},
                          {Fault::kSync, false, ENOSPC, "cannot sync"},
                          {Fault::kSync, false, EINTR}};
  for (const Fault& fault : faults) {
    int call = 0;
    for (; !HasFailure(); ++call) {
      SCOPED_TRACE(fmt::format("fault {} in call {}", &fault - faults, call));
      disk = Disk{fault, call};
      const Outcome outcome = Play();
      if (disk->countdown >= 0) break;
      const std::string pack = Bytes();
      ExpectKeeps(pack, outcome.acknowledged);
      const bool sealed = ExpectKeeps(pack.substr(0, disk->durable()), outcome.acknowledged);
      EXPECT_EQ(sealed, fault.reported == nullptr);
      EXPECT_EQ(outcome.error.empty(), fault.reported == nullptr) << outcome.error;
      if (fault.reported == nullptr) continue;
      EXPECT_NE(outcome.error.find(fault.reported), std::string::npos) << outcome.error;
      EXPECT_TRUE(outcome.error_stayed);
      EXPECT_EQ(disk->calls_after_failure, 0);
    }
    // Three flushes, the seal and the folder are synced; six parts are written, each with a note.
    EXPECT_GE(call, fault.call == Fault::kSync ? 5 : 12);
  }
}

TEST_F(Crash, APowerCutLosesNothingAcknowledged) {
  disk.emplace();
  std::map<size_t, size_t> acknowledged_by_durable_size;
  Play([&](size_t /*step*/, const Outcome& so_far) {
    acknowledged_by_durable_size[disk->durable()] = so_far.acknowledged;
  });
  const std::string pack = Bytes();
  ASSERT_EQ(acknowledged_by_durable_size[pack.size()], 6U);
  for (size_t kept = 0; kept <= pack.size() && !HasFailure(); ++kept) {
    SCOPED_TRACE(kept);
    const size_t acknowledged = std::prev(acknowledged_by_durable_size.upper_bound(kept))->second;
    ExpectKeeps(pack.substr(0, kept), acknowledged);
    // A file's size can reach the disk without its bytes.
    ExpectKeeps(pack.substr(0, kept) + std::string(pack.size() - kept, '\0'), acknowledged);
  }
}

TEST_F(Crash, ABrokenPipeIsAnErrorAndLeavesSignalsAsTheyWere) {
  sigset_t only_pipe;
  sigemptyset(&only_pipe);
  sigaddset(&only_pipe, SIGPIPE);
  const auto handler = signal(SIGPIPE, SIG_DFL);
  for (const auto& [blocked, pending] : {std::pair{1, 1}, {1, 0}, {0, 0}}) {
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &only_pipe, nullptr);
    if (pending) raise(SIGPIPE);
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const Fd ours(ends[1]);
    Writer writer(ours.get(), key_, options_);
    close(ends[0]);
    const std::string error = ErrorOf([&] { writer.Seal(); });
    EXPECT_TRUE(error.ends_with("Broken pipe")) << error;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_EQ(sigismember(&mask, SIGPIPE), blocked);
    const timespec no_wait{};
    EXPECT_EQ(sigtimedwait(&only_pipe, nullptr, &no_wait), pending ? SIGPIPE : -1);
  }
  signal(SIGPIPE, handler);
}

TEST_F(Crash, AChildForkedWhileTheLockIsHeldNeitherWritesNorHangs) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const Fd in(ends[0]);
  Fd out(ends[1]);
  writer_.emplace(out.get(), key_, options_);
  const std::string large(4 * format::kMiB, 'x');
  std::thread holder([&] {
    writer_->Attach("large", large);
    writer_->Seal();
    out.Reset();
  });
  std::string pack;
  const auto read_past = [&](size_t size) {
    char buffer[4096];
    while (pack.size() <= size) {
      const size_t got = ReadSome(in.get(), buffer, sizeof(buffer), "pipe");
      if (got == 0) break;
      pack.append(buffer, got);
    }
  };
  // The attachment has begun and cannot fit in the pipe, so its writer keeps the lock.
  read_past(8192);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool refused = true;
    for (const Step::Call call : {Step::kAppend, Step::kAttach, Step::kFlush, Step::kSeal}) {
      refused &= ErrorOf([&] { Take({call, "child"}); }).find("forked child") != std::string::npos;
    }
    refused &= !ErrorOf([&] { writer_->Checkpoint(); }).empty();
    writer_.reset();
    // It can still write a stream of its own.
    _exit(refused && Play().error.empty() ? 0 : 1);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  read_past(SIZE_MAX);
  holder.join();
  EXPECT_EQ(status, 0);
  const Contents read(pack);
  EXPECT_EQ(read.states, std::vector{State::kSealed});
  EXPECT_TRUE((read.items == std::vector<std::string>{large, "seal"}));
  EXPECT_TRUE(ExpectKeeps(Bytes(), 6));
}

TEST_F(Crash, AChildLeavesWaitingRecordsToItsParent) {
  // The bare system call runs no fork handlers.
  const std::function<pid_t()> forks[] = {
      fork, [] { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); }};
  for (const auto& fork_by : forks) {
    const Outcome outcome = Play([&](size_t step, const Outcome& /*so_far*/) {
      if (script_[step].call != Step::kSeal) return;
      const std::string before = Bytes();
      const pid_t child = fork_by();
      if (child == 0) {
        const bool refused = !ErrorOf([&] { writer_->Flush(); }).empty();
        writer_.reset();
        _exit(refused ? 0 : 1);
      }
      int status = -1;
      EXPECT_EQ(waitpid(child, &status, 0), child);
      EXPECT_EQ(status, 0);
      EXPECT_EQ(Bytes(), before);
    });
    EXPECT_TRUE(ExpectKeeps(Bytes(), outcome.acknowledged));
  }
}

}  // namespace
}  // namespace evpack

extern "C" ssize_t __wrap_write(int fd, const void* bytes, size_t size) {
  return evpack::disk ? evpack::disk->Write(fd, bytes, size) : __real_write(fd, bytes, size);
}

extern "C" int __wrap_fsync(int fd) {
  return evpack::disk ? evpack::disk->Sync(fd) : __real_fsync(fd);
}

#endif  // __linux__
