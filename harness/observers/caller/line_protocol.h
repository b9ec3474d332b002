#pragma once

#include <poll.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evpack/v1/records.pb.h"

// The JSON lines of docs/record.md: records and control lines in, answers out.
namespace evpack {
struct InputLine;
}

namespace evpack::harness {

// Prepares a program that serves the protocol on its standard streams, before it opens any file. It
// then outlives Ctrl-C, a hang-up and its reader, and no pack can take a closed stream's number.
void OutliveTheCaller();

// Lines for a caller who may be slow, may never read, or may have gone. Any thread may use it.
class Answers {
 public:
  // `fd` stays the caller's, and keeps its flags. SIGPIPE must be ignored.
  explicit Answers(int fd) : fd_(fd) {}

  // Never waits. `json` is one object, without a newline. It is dropped if more than `most_unread`
  // bytes are still waiting.
  void Send(std::string_view json, size_t most_unread = SIZE_MAX);
  // The same, but it and all that follows wait for a Release of its own.
  void Hold(std::string_view json, size_t most_unread);
  void Release();
  // Sends it ahead of what is held.
  void SendAtOnce(std::string_view json);
  // Its descriptor is -1 if nothing waits. Call Push when it is ready.
  pollfd PollFd() const;
  void Push();
  // Waits until all is sent, or until the caller has read nothing for a second.
  void Drain();

 private:
  void PushLocked();

  mutable std::mutex mutex_;
  int fd_;
  std::string unsent_;
  std::deque<std::string> held_;
  size_t held_bytes_ = 0;
};

// The stream that the lines go to. Each call throws Error to refuse what it is given, or if the
// stream cannot be written.
class LineStream {
 public:
  virtual ~LineStream() = default;

  virtual std::string origin() const = 0;
  // As for a Writer.
  virtual uint32_t AddSource(const v1::Source& source) = 0;
  virtual void Append(const v1::Record& record) = 0;
  virtual void Attach(const std::string& name, const std::string& content) = 0;
  // Calls `done` once all so far is on disk, which may be later and on another thread.
  virtual void Flush(std::function<void()> done) = 0;

  // A stream that is part of a recorder's pack refuses these. No refusal of theirs leaves a gap.
  struct Signed {
    v1::Pin pin;
    std::string note;
  };
  // Flushes, and returns the checkpoint over all so far.
  virtual Signed Checkpoint();
  virtual std::vector<v1::Pin> PinFile(const std::string& path);
  virtual v1::Pin PinNote(const std::string& note);
};

// Use it as:
//   while (lines.state() == kOpen) { poll(lines.PollFds(), lines.TimeoutMs()); lines.Step(); }
//   if (lines.state() == kSealAsked) { ... seal at lines.seal_wall_ns() ...; lines.AnswerSealed();
//   } lines.answers().Drain();
// Calls throw Error only if the stream cannot be written or the input cannot be read.
class LineProtocol {
 public:
  enum State { kOpen, kSealAsked, kInputEnded };

  // Sees each record of the caller's, a seal included, before its source is looked up and it is
  // dated. It may change the record. It returns true if it has dealt with the record, which is then
  // not appended. It throws Error to refuse the line, in words that repeat nothing from it.
  using Intercept = std::function<bool(v1::Record&)>;

  // Flushes, and answers with the run's id and the stream's origin. `stream` must outlive this, and
  // the descriptors stay the caller's.
  LineProtocol(LineStream& stream, const std::string& run_id, int input, int output,
               Intercept intercept = {});

  // Adds a source that the caller's records may name, and which is now their default. A refused
  // line leaves a gap in such sources and in the caller's own, until their `source_end`.
  uint32_t AddSource(const v1::Source& source);
  // Treats a record as one of the caller's that was not intercepted. Throws Error to refuse it.
  void Append(v1::Record& record);

  // What to wait for, and for how long; -1 is no limit. Both change with each Step.
  std::array<pollfd, 2> PollFds() const;
  int TimeoutMs() const;
  // Does what is due without waiting for the caller: takes the lines of one read, flushes what has
  // waited for a second, and sends answers. All is flushed by the time the state is kInputEnded.
  void Step();
  // The time that the caller gave its seal, if any.
  std::optional<int64_t> seal_wall_ns() const { return seal_wall_ns_; }
  void AnswerSealed();

  State state() const { return state_; }
  // Whether more than white space was seen after the seal's line.
  bool input_after_seal() const { return input_after_seal_; }
  Answers& answers() { return *answers_; }

 private:
  // Whose monotonic clock a source is on: ours because it named none, ours by name, or another.
  enum class Clock { kAssigned, kOurs, kOther };
  struct Declared {
    Clock clock;
    bool ended = false;
  };

  void Read();
  void TakePiece(std::string_view piece, bool ends_line);
  void TakeLine(std::string_view line);
  void Obey(std::string_view line);
  void AnswerAboutCheckpoints(const InputLine& input);
  void AnswerError(const std::string& why, size_t most_unread);
  void AppendSource(v1::Record& record);
  void Refuse(const std::string& why);
  void Flush(std::string_view answer = "");

  LineStream& stream_;
  int input_;
  // A flush that is under way shares it.
  std::shared_ptr<Answers> answers_;
  Intercept intercept_;
  State state_ = kOpen;

  std::string buffer_;
  // The start of a line whose end has not come, unless that line was refused for its length.
  std::string partial_;
  bool skipping_ = false;
  uint64_t lines_ = 0;
  bool input_after_seal_ = false;

  std::map<uint32_t, Declared> sources_;
  uint32_t latest_source_ = 0;
  std::optional<int64_t> flush_at_;
  std::optional<int64_t> seal_wall_ns_;
};

}  // namespace evpack::harness
