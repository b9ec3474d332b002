#include "harness/observers/caller/line_protocol.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "schema/input_line.h"

namespace evpack::harness {
namespace {

constexpr size_t kLineReadSize = size_t{256} << 10;
// Errors give way first: their gaps tell the same, and nobody waits for one.
constexpr size_t kMostUnreadErrors = size_t{1} << 20;
constexpr size_t kMostUnreadFlushes = size_t{16} << 20;

bool BecomesReady(pollfd wanted, int timeout_ms) { return poll(&wanted, 1, timeout_ms) > 0; }

void DateIfUndated(v1::Record& record, bool on_our_clock) {
  if (record.has_wall_ns()) return;
  record.set_wall_ns(WallNow());
  if (on_our_clock && !record.has_mono_ns()) record.set_mono_ns(MonoNow());
}

nlohmann::ordered_json PinAsJson(const v1::Pin& pin) {
  return {{"origin", pin.origin()}, {"size", pin.size()}, {"root", Hex(pin.root())}};
}

[[noreturn]] void RefusePinning() {
  Fail("this command pins the folder's drills itself; only `evpack record` takes such a line");
}

}  // namespace

LineStream::Signed LineStream::Checkpoint() { Fail("only `evpack record` gives checkpoints"); }
std::vector<v1::Pin> LineStream::PinFile(const std::string& /*path*/) { RefusePinning(); }
v1::Pin LineStream::PinNote(const std::string& /*note*/) { RefusePinning(); }

void OutliveTheCaller() {
  for (const int number : {SIGINT, SIGHUP, SIGPIPE}) std::signal(number, SIG_IGN);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) FailErrno("/dev/null");
  }
}

void Answers::Send(std::string_view json, size_t most_unread) {
  const std::lock_guard lock(mutex_);
  if (unsent_.size() + held_bytes_ <= most_unread) {
    (held_.empty() ? unsent_ : held_.back()).append(json).push_back('\n');
    if (!held_.empty()) held_bytes_ += json.size() + 1;
  }
  PushLocked();
}

void Answers::Hold(std::string_view json, size_t most_unread) {
  {
    const std::lock_guard lock(mutex_);
    held_.emplace_back();
  }
  Send(json, most_unread);
}

void Answers::Release() {
  const std::lock_guard lock(mutex_);
  held_bytes_ -= held_.front().size();
  unsent_ += held_.front();
  held_.pop_front();
  PushLocked();
}

void Answers::SendAtOnce(std::string_view json) {
  const std::lock_guard lock(mutex_);
  unsent_.append(json).push_back('\n');
  PushLocked();
}

pollfd Answers::PollFd() const {
  const std::lock_guard lock(mutex_);
  return {unsent_.empty() ? -1 : fd_, POLLOUT, 0};
}

void Answers::Push() {
  const std::lock_guard lock(mutex_);
  PushLocked();
}

// O_NONBLOCK would change the descriptor for all who share it. A pipe that is ready has room for
// PIPE_BUF bytes.
void Answers::PushLocked() {
  std::string_view rest = unsent_;
  while (fd_ >= 0 && !rest.empty() && BecomesReady({fd_, POLLOUT, 0}, 0)) {
    const ssize_t wrote = write(fd_, rest.data(), std::min<size_t>(rest.size(), PIPE_BUF));
    if (wrote >= 0) {
      rest.remove_prefix(wrote);
    } else if (errno == EAGAIN) {
      break;
    } else if (errno != EINTR) {
      fd_ = -1;
    }
  }
  unsent_.erase(0, fd_ < 0 ? unsent_.size() : unsent_.size() - rest.size());
}

void Answers::Drain() {
  while (PollFd().fd >= 0 && BecomesReady(PollFd(), kSecond / kMillisecond)) Push();
}

LineProtocol::LineProtocol(LineStream& stream, const std::string& run_id, int input, int output,
                           Intercept intercept)
    : stream_(stream),
      input_(input),
      answers_(std::make_shared<Answers>(output)),
      intercept_(std::move(intercept)),
      buffer_(kLineReadSize, '\0') {
  Flush(fmt::format(R"({{"run_id":"{}","origin":"{}"}})", Hex(run_id), stream_.origin()));
}

uint32_t LineProtocol::AddSource(const v1::Source& source) {
  latest_source_ = stream_.AddSource(source);
  sources_[latest_source_] = {Clock::kAssigned};
  return latest_source_;
}

std::array<pollfd, 2> LineProtocol::PollFds() const {
  return {pollfd{state_ == kOpen ? input_ : -1, POLLIN, 0}, answers_->PollFd()};
}

int LineProtocol::TimeoutMs() const {
  if (!flush_at_) return -1;
  return static_cast<int>(std::max<int64_t>(0, (*flush_at_ - MonoNow()) / kMillisecond + 1));
}

void LineProtocol::Step() {
  if (BecomesReady(PollFds().front(), 0)) Read();
  if (state_ == kInputEnded || (flush_at_ && MonoNow() >= *flush_at_)) Flush();
  answers_->Push();
}

void LineProtocol::AnswerSealed() { answers_->Send(fmt::format(R"({{"sealed":{}}})", lines_)); }

void LineProtocol::Read() {
  const ssize_t got = read(input_, buffer_.data(), buffer_.size());
  if (got < 0 && (errno == EINTR || errno == EAGAIN)) return;
  // A socket whose peer died with answers unread ends in a reset.
  if (got < 0 && errno != ECONNRESET) {
    const int number = errno;
    Flush();
    errno = number;
    FailErrno("cannot read the input");
  }
  std::string_view rest(buffer_.data(), std::max<ssize_t>(got, 0));
  if (rest.empty()) {
    if (!partial_.empty()) TakePiece("", /*ends_line=*/true);
    if (state_ == kOpen) state_ = kInputEnded;
  }
  while (!rest.empty() && state_ == kOpen) {
    const size_t end = rest.find('\n');
    TakePiece(rest.substr(0, end), end != rest.npos);
    rest.remove_prefix(end == rest.npos ? rest.size() : end + 1);
  }
  input_after_seal_ = !Trim(rest).empty();
}

void LineProtocol::TakePiece(std::string_view piece, bool ends_line) {
  if (!skipping_ && partial_.size() + piece.size() > kLongestJsonLine) {
    ++lines_;
    Refuse("longer than 16 MiB; split it");
    partial_.clear();
    skipping_ = true;
  }
  if (skipping_) {
    skipping_ = !ends_line;
  } else if (!ends_line) {
    partial_.append(piece);
  } else {
    TakeLine(partial_.empty() ? piece : partial_.append(piece));
    partial_.clear();
  }
}

void LineProtocol::TakeLine(std::string_view line) {
  constexpr std::string_view kBom = "\xef\xbb\xbf";
  ++lines_;
  if (line.starts_with(kBom)) line.remove_prefix(kBom.size());
  if (Trim(line).empty()) return;
  if (!flush_at_) flush_at_ = MonoNow() + kSecond;
  try {
    Obey(line);
  } catch (const Error& error) {
    // If it is the writer that failed, the gap fails in the same way, and that ends the run.
    Refuse(error.what());
  }
}

void LineProtocol::Obey(std::string_view line) {
  InputLine input = ParseInputLine(line);
  if (input.flush) {
    Flush(fmt::format(R"({{"flushed":{}}})", lines_));
  } else if (input.checkpoint || input.pin_file || input.pin_note) {
    AnswerAboutCheckpoints(input);
  } else if (input.attach) {
    stream_.Attach(input.attach->name, input.attach->content);
  } else if (!intercept_ || !intercept_(input.record)) {
    Append(input.record);
  }
}

// The caller waits for the answer, and an error means that nothing was lost.
void LineProtocol::AnswerAboutCheckpoints(const InputLine& input) {
  nlohmann::ordered_json answer;
  try {
    if (input.checkpoint) {
      const LineStream::Signed latest = stream_.Checkpoint();
      (answer["checkpoint"] = PinAsJson(latest.pin))["note"] = latest.note;
    } else if (input.pin_note) {
      answer["pinned"].push_back(PinAsJson(stream_.PinNote(*input.pin_note)));
    } else {
      for (const v1::Pin& pin : stream_.PinFile(*input.pin_file)) {
        answer["pinned"].push_back(PinAsJson(pin));
      }
    }
  } catch (const Error& error) {
    return AnswerError(error.what(), kMostUnreadFlushes);
  }
  answers_->Send(answer.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                 kMostUnreadFlushes);
}

void LineProtocol::AnswerError(const std::string& why, size_t most_unread) {
  answers_->Send(
      fmt::format(R"({{"error":{},"line":{}}})", nlohmann::json(Printable(why)).dump(), lines_),
      most_unread);
}

void LineProtocol::Append(v1::Record& record) {
  if (record.has_seal()) {
    if (record.has_wall_ns()) seal_wall_ns_ = record.wall_ns();
    state_ = kSealAsked;
    return;
  }
  if (record.has_source()) return AppendSource(record);
  if (record.source_id() == 0) record.set_source_id(latest_source_);
  const auto found = sources_.find(record.source_id());
  if (found == sources_.end()) Fail("its source is not declared; send a `source` record first");
  Declared& source = found->second;
  if (source.ended) {
    // The source has vouched already, and only a gap of its own takes that back.
    v1::Record gap;
    gap.set_source_id(record.source_id());
    gap.mutable_gap()->set_reason(fmt::format("line {} came after the source's end", lines_));
    DateIfUndated(gap, true);
    stream_.Append(gap);
    Fail("its source has ended; name another in `source_id`");
  }
  if (record.has_mono_ns() && source.clock == Clock::kAssigned) {
    Fail("`mono_ns` is on no named clock; leave it out, or give its source a `clock`");
  }
  DateIfUndated(record, source.clock != Clock::kOther);
  stream_.Append(record);
  source.ended = record.has_source_end();
}

void LineProtocol::AppendSource(v1::Record& record) {
  v1::Source& source = *record.mutable_source();
  if (source.id() == 0 || sources_.contains(source.id())) {
    Fail("`source.id` must be a number from 1 that no other source has");
  }
  if (record.source_id() != 0 && record.source_id() != source.id()) {
    Fail("`source_id` differs from `source.id`; leave it out");
  }
  record.set_source_id(source.id());
  Clock clock = source.clock() == MonoClockName() ? Clock::kOurs : Clock::kOther;
  if (source.clock().empty() && !record.has_mono_ns()) {
    clock = Clock::kAssigned;
    source.set_clock(MonoClockName());
  }
  DateIfUndated(record, clock != Clock::kOther);
  stream_.Append(record);
  latest_source_ = source.id();
  sources_[source.id()] = {clock};
}

// Nobody can tell whose line it was, so no open source may vouch that it missed nothing. With none
// open, the gap is of source 0, which leaves the whole stream unable to prove.
void LineProtocol::Refuse(const std::string& why) {
  const auto leave_gap = [&](uint32_t source, Clock clock) {
    v1::Record record;
    record.set_source_id(source);
    record.mutable_gap()->set_reason(fmt::format("line {} was refused: {}", lines_, why));
    DateIfUndated(record, clock != Clock::kOther);
    stream_.Append(record);
  };
  bool any_open = false;
  for (const auto& [id, source] : sources_) {
    if (source.ended) continue;
    leave_gap(id, source.clock);
    any_open = true;
  }
  if (!any_open) leave_gap(0, Clock::kOther);
  if (!flush_at_) flush_at_ = MonoNow() + kSecond;
  AnswerError(why, kMostUnreadErrors);
}

void LineProtocol::Flush(std::string_view answer) {
  if (answer.empty()) {
    stream_.Flush([] {});
  } else {
    answers_->Hold(answer, kMostUnreadFlushes);
    stream_.Flush([answers = answers_] { answers->Release(); });
  }
  flush_at_.reset();
}

}  // namespace evpack::harness
