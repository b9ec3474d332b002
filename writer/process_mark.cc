#include "writer/process_mark.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "base/error.h"

namespace evpack::writer {
namespace {

// How many forks lie between the first process and this one.
std::atomic<uint64_t> forks{0};

}  // namespace

ProcessMark::ProcessMark() : pid_(getpid()), forks_(forks) {
  static const bool counting = pthread_atfork(nullptr, nullptr, [] { ++forks; }) == 0;
  if (!counting) Fail("cannot register a fork handler: out of memory");
}

bool ProcessMark::SeemsCopied() const { return forks.load(std::memory_order_relaxed) != forks_; }

bool ProcessMark::IsCopied() const { return SeemsCopied() || getpid() != pid_; }

}  // namespace evpack::writer
