#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"
#include "evpack/v1/records.pb.h"
#include "harness/runtimes/bubblewrap/spec.h"

namespace evpack::harness {

struct WatchedFile {
  // REACHABLE.
  v1::Credential credential;
  // On the host. Empty if there is no one file to watch.
  std::string path;
  FileId id{};
  // An open that no tracer reports may be anyone's, so it makes the count unknown and is no touch.
  bool shared = false;
};

// Tells of each open of some files. Two observers see one. The tracer knows who asks, before the
// call goes ahead, but cannot follow every path. The kernel's inotify misses no route, and names
// nobody.
class OpenWatcher {
 public:
  // Gets a TOUCHED credential or, once for each file, a REACHABLE one with `reads_unseen`. It is
  // called on any thread, but on one at a time.
  using Sink = std::function<void(const v1::Credential&)>;

  explicit OpenWatcher(Sink sink) : sink_(std::move(sink)) {}
  OpenWatcher(const OpenWatcher&) = delete;
  OpenWatcher& operator=(const OpenWatcher&) = delete;
  ~OpenWatcher() { Finish(); }

  // Opens count from now on. Call it at most once. Throws Error if a decoy cannot be watched.
  void Watch(std::vector<WatchedFile> files);
  // Readable when opens are waiting for Serve. Otherwise it may be -1.
  int waiting() const { return served_ ? -1 : events_.get(); }
  // From now on a thread yields them as they come. It may be called again.
  void Serve();
  // For Spec::reading.
  void OnReading(FileId file, uint64_t process);
  // Yields what is pending, and returns how many records were lost. Later opens do not count.
  uint64_t Finish();
  // After Finish. A file that has taken a watched one's place was not watched.
  void CheckPaths();

 private:
  struct Entry {
    WatchedFile file;
    // Opens that the tracer has reported and the kernel has not yet.
    uint64_t announced = 0;
  };

  void Run();
  // These need the lock.
  void Drain();
  void OnEvent(int watch, uint32_t mask);
  void YieldTouch(const WatchedFile& file, uint64_t process);
  void LoseSight(WatchedFile& file);
  void Yield(const v1::Credential& credential);

  const Sink sink_;
  Fd events_;
  Fd finish_;
  bool served_ = false;
  std::thread thread_;

  // Guards the rest, reading `events_`, and calls of the sink.
  std::mutex mutex_;
  std::map<int, Entry> by_watch_;
  std::map<FileId, int> watch_of_;
  bool finished_ = false;
  uint64_t dropped_ = 0;
};

}  // namespace evpack::harness
