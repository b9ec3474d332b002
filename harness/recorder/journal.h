#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "harness/recorder/pack.h"

namespace evpack::harness {

// A source, in one of the pack's streams.
struct SourceId {
  size_t stream = 0;
  uint32_t id = 0;
};

// Dates records as they come and keeps their order, while a thread of its own signs and writes
// them. So whoever appends never waits for the disk or the signer.
//
// A record is on disk within about a second. Only heartbeats wait longer, to share a checkpoint:
// they tell nothing unless the pack is sealed, or more follows them.
//
// Any thread may call it, but Open and the two that seal are for its owner.
class Journal {
 public:
  static constexpr size_t kHeartbeatsInAChunk = 30;

  // Both are called on the journal's thread.
  struct Listener {
    // The disk is full, or the pack can be written no further. The run should stop.
    std::function<void(const std::string& reason)> trouble;
    std::function<void(std::string checkpoint)> flushed;
  };

  explicit Journal(Listener listener) : listener_(std::move(listener)) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() { Finish(); }

  // Before Open. The first is the pack's own.
  size_t AddStream(Pack::Stream stream);
  // Creates the pack. Records that came earlier have waited for this. Throws Error.
  void Open(const StreamFile::Place& place, std::string_view earlier);
  // From now on the file stays, whatever happens.
  void Keep() { pack_->Keep(); }
  const std::string& origin() const { return origin_; }

  // Gives it this machine's clock, and a new id unless it has one.
  SourceId Declare(size_t stream, v1::Source source);
  // For those of the first stream that have no id.
  void NumberSourcesAfter(uint32_t id);
  // These throw Error for what no pack can hold. Append dates the record now, or at `mono_ns` if
  // that is earlier.
  void Append(SourceId source, v1::Record record, int64_t mono_ns = INT64_MAX);
  void AppendAsItIs(v1::Record record);
  void Attach(std::string name, std::string content);
  // `done` is called on the journal's thread once all so far is on disk, and never if that fails.
  void Flush(std::function<void()> done = {});

  // The memory of what is unwritten.
  int64_t Backlog();
  // For those that can append without end: waits while that is large, or until Hurry.
  void AwaitTurn();
  void Hurry(bool hurried);

  // Throws Error if the pack could not be written.
  void Check();
  // Writes and flushes all so far, and ends the thread.
  void Finish();
  // As for Pack, and with all that was appended. These throw Error.
  std::vector<v1::Pin> SealOthers();
  void Seal(int64_t wall_ns, std::string_view later);
  // Of a pack in memory, after Seal.
  std::string Bytes() const { return pack_->file().Bytes(); }

 private:
  struct Entry {
    size_t stream = 0;
    v1::Record record;
    int64_t bytes = 0;
    // If set, it is done in the place of appending `record`.
    std::function<void()> step;
  };

  // The caller holds the lock.
  void Push(Entry entry, bool urgent);
  void Run();
  void JoinThread();
  // These are for whichever thread has the pack.
  void WriteQueued();
  void FlushPack();
  void Guarded(const std::function<void()>& step);

  const Listener listener_;
  std::vector<Pack::Stream> streams_;
  std::optional<Pack> pack_;
  std::string origin_;
  bool told_cramped_ = false;
  bool finished_ = false;

  // Guards all that follows, and is never held while anything is signed or written.
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable turn_;
  std::vector<uint32_t> last_ids_;
  std::vector<Entry> queue_;
  size_t heartbeats_ = 0;
  // The memory of all that is queued or being written.
  int64_t backlog_ = 0;
  bool urgent_ = false;
  bool hurried_ = false;
  bool open_ = false;
  bool ending_ = false;
  std::string failure_;

  std::thread thread_;
};

}  // namespace evpack::harness
