#include "harness/recorder/journal.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "writer/utf8.h"
#include "writer/wire.h"

namespace evpack::harness {
namespace {

constexpr int64_t kMostBacklog = int64_t{32} << 20;
// What an entry takes in memory beyond its bytes, and what a record's times and frame add to them.
constexpr int64_t kEntryMemory = 256;
constexpr int64_t kRecordFraming = 32;
// The thread is woken early for this many.
constexpr size_t kEntriesInABatch = 1024;

int64_t CheckedSize(const v1::Record& record) {
  writer::CheckUtf8(record);
  const size_t size = record.ByteSizeLong() + kRecordFraming;
  writer::CheckRecordSize(size);
  return static_cast<int64_t>(size);
}

}  // namespace

size_t Journal::AddStream(Pack::Stream stream) {
  const std::lock_guard lock(mutex_);
  streams_.push_back(std::move(stream));
  last_ids_.push_back(0);
  return streams_.size() - 1;
}

void Journal::Open(const StreamFile::Place& place, std::string_view earlier) {
  pack_.emplace(place, streams_, earlier);
  origin_ = pack_->file().writer().Pin().origin();
  const std::lock_guard lock(mutex_);
  open_ = true;
  thread_ = std::thread(&Journal::Run, this);
}

void Journal::NumberSourcesAfter(uint32_t id) {
  const std::lock_guard lock(mutex_);
  last_ids_[0] = id;
}

SourceId Journal::Declare(size_t stream, v1::Source source) {
  if (source.id() == 0) {
    const std::lock_guard lock(mutex_);
    source.set_id(++last_ids_[stream]);
  }
  source.set_clock(MonoClockName());
  const SourceId id{stream, source.id()};
  v1::Record record;
  *record.mutable_source() = std::move(source);
  Append(id, std::move(record));
  return id;
}

void Journal::Append(SourceId source, v1::Record record, int64_t mono_ns) {
  record.set_source_id(source.id);
  const int64_t bytes = CheckedSize(record);
  // Under the lock, so that times rise through the stream.
  const std::lock_guard lock(mutex_);
  const int64_t now = MonoNow();
  record.set_mono_ns(std::min(now, mono_ns));
  record.set_wall_ns(WallNow() - (now - std::min(now, mono_ns)));
  if (record.has_heartbeat()) ++heartbeats_;
  Push({source.stream, std::move(record), bytes}, heartbeats_ >= kHeartbeatsInAChunk);
}

void Journal::AppendAsItIs(v1::Record record) {
  const int64_t bytes = CheckedSize(record);
  const std::lock_guard lock(mutex_);
  Push({0, std::move(record), bytes}, false);
}

void Journal::Attach(std::string name, std::string content) {
  writer::CheckAttachment(name, content);
  if (name.find('\0') != name.npos) Fail("an attachment's name cannot hold a NUL byte");
  const auto bytes = static_cast<int64_t>(content.size());
  auto step = [this, name = std::move(name), content = std::move(content)] {
    pack_->Attach(name, content);
  };
  const std::lock_guard lock(mutex_);
  Push({.bytes = bytes, .step = std::move(step)}, true);
}

void Journal::Flush(std::function<void()> done) {
  auto step = [this, done = std::move(done)] {
    FlushPack();
    if (done) done();
  };
  const std::lock_guard lock(mutex_);
  Push({.step = std::move(step)}, true);
}

void Journal::Push(Entry entry, bool urgent) {
  if (!failure_.empty()) return;
  backlog_ += entry.bytes + kEntryMemory;
  queue_.push_back(std::move(entry));
  if (urgent_ || !(urgent || queue_.size() >= kEntriesInABatch || backlog_ > kMostBacklog)) return;
  urgent_ = true;
  work_.notify_one();
}

int64_t Journal::Backlog() {
  const std::lock_guard lock(mutex_);
  return failure_.empty() ? backlog_ : 0;
}

void Journal::AwaitTurn() {
  std::unique_lock lock(mutex_);
  turn_.wait(
      lock, [this] { return backlog_ <= kMostBacklog || hurried_ || !open_ || !failure_.empty(); });
}

void Journal::Hurry(bool hurried) {
  const std::lock_guard lock(mutex_);
  hurried_ = hurried;
  turn_.notify_all();
}

void Journal::Run() {
  using Clock = std::chrono::steady_clock;
  for (auto tick = Clock::now() + std::chrono::seconds(1);;) {
    std::unique_lock lock(mutex_);
    work_.wait_until(lock, tick, [this] { return urgent_ || ending_; });
    if (ending_ || !failure_.empty()) return;
    const bool due = urgent_ || queue_.size() > heartbeats_;
    const bool ticked = Clock::now() >= tick;
    const bool flushes = ticked || heartbeats_ >= kHeartbeatsInAChunk;
    lock.unlock();
    if (ticked) tick = Clock::now() + std::chrono::seconds(1);
    Guarded([&] {
      if (due) WriteQueued();
      if (flushes) FlushPack();
      if (pack_->Cramped(ticked) && !std::exchange(told_cramped_, true)) {
        listener_.trouble(
            fmt::format("the disk that holds {} is full", pack_->file().place().name));
      }
    });
  }
}

void Journal::WriteQueued() {
  std::unique_lock lock(mutex_);
  const std::vector<Entry> batch = std::exchange(queue_, {});
  heartbeats_ = 0;
  urgent_ = false;
  lock.unlock();
  int64_t memory = 0;
  for (const Entry& entry : batch) {
    memory += entry.bytes + kEntryMemory;
    if (entry.step) {
      entry.step();
    } else {
      pack_->Append(entry.stream, entry.record, entry.bytes);
    }
  }
  lock.lock();
  backlog_ -= memory;
  turn_.notify_all();
}

void Journal::FlushPack() {
  if (pack_->Flush()) listener_.flushed(pack_->file().writer().Checkpoint());
}

void Journal::Guarded(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    {
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
      queue_.clear();
      turn_.notify_all();
    }
    listener_.trouble("the pack cannot be written");
  }
}

void Journal::Check() {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) throw Error(failure_);
}

void Journal::JoinThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
    hurried_ = true;
  }
  work_.notify_one();
  turn_.notify_all();
  thread_.join();
}

void Journal::Finish() {
  JoinThread();
  if (!pack_ || finished_ || !failure_.empty()) return;
  finished_ = true;
  Guarded([this] {
    WriteQueued();
    FlushPack();
  });
}

std::vector<v1::Pin> Journal::SealOthers() {
  JoinThread();
  Check();
  WriteQueued();
  finished_ = true;
  return pack_->SealOthers();
}

void Journal::Seal(int64_t wall_ns, std::string_view later) {
  WriteQueued();
  pack_->Seal(wall_ns, later);
  listener_.flushed(pack_->file().writer().Checkpoint());
}

}  // namespace evpack::harness
