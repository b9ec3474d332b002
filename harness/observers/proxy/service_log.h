#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "evpack/v1/records.pb.h"
#include "harness/system/process.h"

namespace evpack::harness {

// Reads what a service writes: its log, which becomes records, and its output, of which the end is
// kept for error messages. Only one thread may call it.
class ServiceLog {
 public:
  // Gets a record with only its body set, one at a time, on the log's thread or the caller's. If it
  // throws, the record counts as dropped.
  using Sink = std::function<void(v1::Record&)>;

  ServiceLog(std::string system, Sink sink);
  ~ServiceLog() { Finish(); }

  // The ends for the service to write to.
  int log() const { return log_.write.get(); }
  int output() const { return output_.write.get(); }

  // Yields every whole line that has been written so far.
  void Drain();
  // Yields the rest, once the service is gone. The sink is not called again.
  void Finish();

  // These are for after Finish.
  uint64_t dropped() const { return dropped_; }
  // The last lines of output, as one printable line.
  std::string LastWords() const;
  // What was wrong with the first bad line, or nothing. It may quote the line.
  const std::string& complaint() const { return complaint_; }
  // The latest inventory of phase `end`, unless an artifact was logged after it.
  const std::optional<v1::Record>& inventory() const { return inventory_; }

 private:
  void Follow();
  void Take(std::string_view bytes);
  void EndLine();
  void Refuse(const std::string& why);
  void Yield(v1::Record& record);

  const std::string system_;
  const Sink sink_;
  Pipe log_;
  Pipe output_;
  Pipe done_;

  // Guards reading the pipes, and all that follows.
  std::mutex mutex_;
  std::string line_;
  uint64_t lines_ = 0;
  uint64_t dropped_ = 0;
  std::string tail_;
  std::string complaint_;
  std::optional<v1::Record> inventory_;

  std::thread thread_;
};

}  // namespace evpack::harness
