#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "harness/observers/kernel/requests.h"
#include "harness/recorder/recorder.h"

namespace evpack::harness::kernel {

// Turns a run's events into records, on a thread of its own. Any thread may call it.
class Reader {
 public:
  // All three must outlive this. `decoys` are by their numbers.
  Reader(Recorder& recorder, Feed& feed, Neighbours& neighbours, SourceId source,
         std::vector<v1::Credential> decoys);
  ~Reader() { Stop(); }

  // What is known of the container with that cgroup. It never waits.
  void Describe(uint64_t cgroup, Subject subject);
  void Start() { thread_ = std::thread(&Reader::Run, this); }
  // Yields all that has happened, without waiting for answers.
  void Flush() { Read(/*patient=*/false); }
  void Stop();
  // Once for each reason. It never waits.
  void Gap(const std::string& reason);

 private:
  void Run();
  // Returns whether a request waits for its answer.
  bool Read(bool patient);
  void Take(const Event& event);
  void TakeWrite(const Event& event, const Subject& subject);
  void Yield(int64_t mono_ns, v1::Record& record) { recorder_.ReportAt(mono_ns, source_, record); }

  Recorder& recorder_;
  Feed& feed_;
  const SourceId source_;
  const std::vector<v1::Credential> decoys_;
  const Latch stop_;
  std::thread thread_;

  // Held while events are read, which may wait for the disk.
  std::mutex reading_;
  Requests requests_;

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<const Subject>> subjects_;
  std::set<std::string> gaps_;
};

}  // namespace evpack::harness::kernel
