#include "review/batch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "review/roster.h"

namespace evpack::review {
namespace {

constexpr unsigned kMostJobs = 256;
// Enough that the other jobs go on while one has a slow pack.
constexpr size_t kResultsPerJob = 16;
constexpr int kWaitForWriterMs = 3000;

unsigned UsableCores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

// Threads that work no more than a window ahead of whoever takes their results.
class OrderedJobs {
 public:
  OrderedJobs(size_t count, size_t jobs, const std::function<PackResult(size_t)>& verify)
      : count_(count), verify_(verify), window_(jobs * kResultsPerJob) {
    threads_.reserve(jobs);
    try {
      while (threads_.size() < jobs) threads_.emplace_back([this] { Work(); });
    } catch (const std::system_error&) {
      // The system allows no more threads, so those that started do it all.
    }
  }
  OrderedJobs(const OrderedJobs&) = delete;
  OrderedJobs& operator=(const OrderedJobs&) = delete;

  ~OrderedJobs() {
    {
      const std::lock_guard lock(mutex_);
      count_ = 0;
    }
    room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  PackResult Next() {
    if (threads_.empty()) return verify_(taken_++);
    std::unique_lock lock(mutex_);
    Slot& slot = window_[taken_ % window_.size()];
    filled_.wait(lock, [&] { return slot.result || slot.failure; });
    Slot done = std::exchange(slot, {});
    ++taken_;
    lock.unlock();
    room_.notify_one();
    if (done.failure) std::rethrow_exception(done.failure);
    return std::move(*done.result);
  }

 private:
  struct Slot {
    std::optional<PackResult> result;
    std::exception_ptr failure;
  };

  void Work() {
    std::unique_lock lock(mutex_);
    while (true) {
      room_.wait(lock, [&] { return started_ >= count_ || started_ < taken_ + window_.size(); });
      if (started_ >= count_) return;
      const size_t index = started_++;
      lock.unlock();
      Slot done;
      try {
        done.result = verify_(index);
      } catch (...) {
        done.failure = std::current_exception();
      }
      lock.lock();
      window_[index % window_.size()] = std::move(done);
      if (index == taken_) filled_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable filled_;
  size_t count_;
  size_t started_ = 0;
  size_t taken_ = 0;
  const std::function<PackResult(size_t)>& verify_;
  std::vector<Slot> window_;
  std::vector<std::thread> threads_;
};

// A plain open would wait for ever for a named pipe's writer, and so hide the packs after it. Here
// a pipe that has none after a while reads as empty. A slow writer is waited for.
PackResult VerifyAmongOthers(const std::string& path, const Policy& policy, const Options& options,
                             const Circumstances& circumstances) {
  struct stat status {};
  const bool is_pipe = path != "-" && stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
  const Fd pipe(is_pipe ? open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1);
  if (!pipe) return VerifyFile(path, policy, options, circumstances);
  pollfd wanted{.fd = pipe.get(), .events = POLLIN};
  poll(&wanted, 1, kWaitForWriterMs);
  fcntl(pipe.get(), F_SETFL, 0);
  return VerifyOpenFile(pipe.get(), path, policy, options, circumstances);
}

void ForEachRunWithoutPack(const KeptCheckpoints& kept, const RollCall& roll,
                           const TakeResult& take) {
  std::set<std::string> told;
  for (const auto& [origin, checkpoints] : kept) {
    const std::string run(Split(origin, '/').at(1));
    if (roll.Saw(run) || !told.insert(run).second) continue;
    take(Unjudged(checkpoints.front().line,
                  fmt::format("no trusted pack of run {} was given; find that run's pack", run)));
  }
}

}  // namespace

void VerifyInOrder(size_t count, unsigned jobs, const std::function<PackResult(size_t)>& verify,
                   const TakeResult& take) {
  const size_t wanted = std::min<size_t>({jobs == 0 ? UsableCores() : jobs, kMostJobs, count});
  OrderedJobs work(count, wanted > 1 ? wanted : 0, verify);
  for (size_t i = 0; i < count; ++i) take(work.Next());
}

Summary VerifyAll(const InputFiles& inputs, const Policy& policy, const Options& options,
                  const BatchOptions& batch, const TakeResult& take) {
  RollCall roll;
  std::vector<PackResult> bad_rosters;
  for (const InputFile& roster : inputs.rosters) {
    if (auto problem = roll.AddRoster(roster, policy)) bad_rosters.push_back(std::move(*problem));
  }

  SummaryBuilder builder(policy, options.at, batch.audit);
  const TakeResult add = [&](const PackResult& pack) {
    roll.AddPack(pack);
    builder.Add(pack);
    take(pack);
  };
  // Jobs that have no pack of their own help with the others.
  Options shared = options;
  const size_t jobs = batch.jobs == 0 ? UsableCores() : batch.jobs;
  shared.jobs = static_cast<unsigned>(jobs / std::max<size_t>(inputs.packs.size(), 1));
  const auto verify = [&](size_t index) {
    const InputFile& file = inputs.packs[index];
    if (!file.error.empty()) return Unjudged(file.path, file.error);
    Circumstances circumstances;
    try {
      circumstances.inclusion = ReadReceipt(file, policy);
    } catch (const Error& error) {
      return Unjudged(file.path, error.what());
    }
    return inputs.packs.size() > 1 ? VerifyAmongOthers(file.path, policy, shared, circumstances)
                                   : VerifyFile(file.path, policy, shared, circumstances);
  };
  VerifyInOrder(inputs.packs.size(), batch.jobs, verify, add);

  for (const PackResult& problem : bad_rosters) add(problem);
  roll.ForEachMissing(add);
  ForEachRunWithoutPack(options.checkpoints, roll, add);
  // Rosters alone are no packs, however few attempts they list.
  if (inputs.packs.empty()) {
    add(Unjudged(inputs.rosters.empty() ? "-" : inputs.rosters.front().path,
                 "no pack was given; give packs, or a folder of them"));
  }

  Summary summary = builder.Finish();
  roll.Describe(summary);
  return summary;
}

}  // namespace evpack::review
