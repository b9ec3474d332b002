#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string>

#include "format/stream_reader.h"

namespace evpack::format {

// A stream that has had this many bytes is likely to go on, and to repay starting threads.
inline constexpr uint64_t kWorthThreads = uint64_t{128} << 10;

// Reads the rest of a stream on several threads, with the same effect as on one. Each thread checks
// the next span, parses it while others do the same, and shows it when its turn comes. So a chunk's
// records stay with the core that parsed them, and the visitor is never called from two at once.
class Turns {
 public:
  explicit Turns(StreamReader& reader) : reader_(reader), shown_(reader.reach_) {}

  // Throws what one thread would have thrown, and leaves the reader where one would have left it.
  void Run(unsigned jobs);

 private:
  struct Worker {
    ChunkDecoder decoder;
    StreamReader::Span span;
    std::string copy;
  };

  // Returns whether there may be more to do.
  bool Take(Worker& worker);

  StreamReader& reader_;
  std::atomic<bool> over_ = false;
  // The input before this has been shown.
  std::atomic<uint64_t> done_with_ = 0;

  // Guards the input, and the reader's checking.
  std::mutex checking_;
  uint64_t drawn_ = 0;

  std::mutex showing_;
  std::condition_variable passed_;
  uint64_t turn_ = 0;
  // How far the checking had come with the last span to have its turn.
  StreamReader::Reach shown_;
  std::exception_ptr failure_;
};

}  // namespace evpack::format
