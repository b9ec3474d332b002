#include "format/turns.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace evpack::format {
namespace {

// Showing takes about half of the time, so more threads would only wait, each with its memory.
constexpr unsigned kMostThreads = 4;

template <typename Step>
std::exception_ptr FailureOf(const Step& step) {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void Turns::Run(unsigned jobs) {
  done_with_ = shown_.signed_end;
  const auto work = [this] {
    Worker worker;
    while (Take(worker)) {
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(kMostThreads);
  for (unsigned job = 1; job < std::min(jobs, kMostThreads); ++job) {
    if (FailureOf([&] { threads.emplace_back(work); })) break;
  }
  work();
  for (std::thread& thread : threads) thread.join();
  reader_.reach_ = shown_;
  if (failure_) std::rethrow_exception(failure_);
}

bool Turns::Take(Worker& worker) {
  std::unique_lock checking(checking_);
  if (over_) return false;
  const uint64_t ticket = drawn_++;
  StreamReader::Span& span = worker.span;
  reader_.input_.Release(done_with_);
  std::exception_ptr failure = FailureOf([&] { reader_.CheckSpan(span); });
  const StreamReader::Reach reach = reader_.reach_;
  if (failure || reader_.sealing_) over_ = true;

  // Any other span may be large, and keeps the input to itself until it has been shown.
  if (!failure && span.parts.size() == 1 && span.parts[0].kind == Kind::kChunk) {
    failure = FailureOf([&] {
      span.bytes = worker.copy.assign(span.bytes);
      checking.unlock();
      const std::string_view body = span.Stored(span.parts[0]).substr(kPrefixSize);
      worker.decoder.Prepare(DecodeDescriptor(body.substr(0, kDescriptorBodySize)),
                             body.substr(kDescriptorBodySize));
    });
  }

  std::unique_lock showing(showing_);
  passed_.wait(showing, [&] { return turn_ == ticket; });
  if (!failure_) {
    shown_ = reach;
    failure_ = failure ? failure : FailureOf([&] { reader_.Show(span, worker.decoder); });
  }
  if (failure_) {
    over_ = true;
  } else {
    done_with_ = reach.signed_end;
  }
  ++turn_;
  passed_.notify_all();
  return !over_;
}

}  // namespace evpack::format
