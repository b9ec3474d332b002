#include "harness/system/aside.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace evpack::harness {

// Not through stdio, whose lock a thread that is left behind would hold at exit.
void TellAside(const std::string& line) {
  try {
    WriteAll(STDERR_FILENO, "evpack: " + line + "\n", "standard error");
  } catch (const Error&) {
    return;  // A lost terminal is no reason to fail.
  }
}

struct Aside::Shared {
  void Pump() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return closed || !lines.empty(); });
      if (lines.empty()) return;
      const std::string line = lines.front();
      lock.unlock();
      tell(line);
      lock.lock();
      lines.pop_front();
      changed.notify_all();
    }
  }

  Tell tell;
  std::mutex mutex;
  std::condition_variable changed;
  // The first is being told.
  std::deque<std::string> lines;
  bool closed = false;
};

Aside::Aside(Tell tell) : shared_(std::make_shared<Shared>()) {
  shared_->tell = std::move(tell);
  std::thread(&Shared::Pump, shared_).detach();
}

Aside::~Aside() {
  const std::lock_guard lock(shared_->mutex);
  shared_->closed = true;
  shared_->changed.notify_all();
}

void Aside::Say(const std::string& line) {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->lines.push_back(line);
    shared_->changed.notify_all();
    if (shared_->lines.size() > 1) return;
  }
  Drain(kSecond / 2);
}

void Aside::Drain(int64_t patience_ns) {
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait_for(lock, std::chrono::nanoseconds(patience_ns),
                            [this] { return shared_->lines.empty(); });
}

}  // namespace evpack::harness
