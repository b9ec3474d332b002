#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "harness/observers/kernel/feed.h"
#include "harness/observers/kernel/neighbours.h"
#include "harness/observers/kernel/subject.h"

namespace evpack::harness::kernel {

// Makes `request` records of the kernel's network events. A connection or a lookup waits up to a
// second for its answer, and keeps the time at which it began.
class Requests {
 public:
  using Sink = std::function<void(int64_t mono_ns, v1::Record& record)>;

  // `neighbours` must outlive this. `gap` is told of what cannot be recorded.
  Requests(Neighbours& neighbours, Sink sink, std::function<void(const std::string&)> gap)
      : neighbours_(neighbours), sink_(std::move(sink)), gap_(std::move(gap)) {}

  void Take(const Event& event, std::shared_ptr<const Subject> subject);
  bool waiting() const { return !waiting_.empty(); }
  // Gives up on what has had no answer by then. If answers were lost, that shows no block.
  void Expire(int64_t mono_ns, bool answers_lost);

 private:
  struct Attempt {
    int64_t began = 0;
    uint64_t key = 0;
    v1::Request request;
    std::shared_ptr<const Subject> subject;
    // It is the host, at a gateway.
    bool to_host = false;
    // A lookup that a program of the sandbox's own would answer.
    bool to_own_resolver = false;
  };

  void Await(Attempt attempt);
  void TakeLookup(const Event& event, Attempt attempt);
  void TakeAnswer(const Event& answer);
  void ConcludeSent(Attempt attempt);
  void Conclude(Attempt attempt, v1::Outcome outcome, const std::string& label);

  Neighbours& neighbours_;
  const Sink sink_;
  const std::function<void(const std::string&)> gap_;
  // The oldest first.
  std::list<Attempt> waiting_;
  std::map<uint64_t, std::list<Attempt>::iterator> by_key_;
  // What was given up on, and may yet be answered.
  std::map<uint64_t, Attempt> overdue_;
  // Of the latest lookup that was recorded.
  Attempt last_lookup_;
};

}  // namespace evpack::harness::kernel
