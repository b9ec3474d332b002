#include "harness/observers/proxy/service_log.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "schema/record_json.h"

namespace evpack::harness {
namespace {

constexpr size_t kLongestLine = size_t{1} << 20;
constexpr size_t kKeptOutput = 2048;
// One gap is enough for the verdict; the rest are only counted.
constexpr uint64_t kMostGaps = 16;

// What a pipe holds now, so that a writer that never pauses cannot keep the reader here.
std::string Pending(const Pipe& pipe) {
  int size = 0;
  if (ioctl(pipe.read.get(), FIONREAD, &size) != 0 || size == 0) return "";
  std::string bytes(static_cast<size_t>(size), '\0');
  const ssize_t got = read(pipe.read.get(), bytes.data(), bytes.size());
  bytes.resize(got < 0 ? 0 : static_cast<size_t>(got));
  return bytes;
}

// A service cannot make a credential harmless, or name one of the tracer's processes.
void KeepOnlyTheTouch(v1::Credential& credential) {
  if (credential.step() != v1::Credential::TOUCHED) Fail("a credential's `step` must be TOUCHED");
  credential.clear_decoy();
  credential.clear_expires();
  credential.clear_fingerprint();
  credential.clear_process();
}

// A service speaks of activity, and of no system but itself.
v1::Record Admit(std::string_view line, const std::string& system) {
  v1::Record record = ParseRecordJson(line);
  switch (record.body_case()) {
    case v1::Record::kArtifact:
      record.mutable_artifact()->set_system(system);
      break;
    case v1::Record::kInventory:
      record.mutable_inventory()->set_system(system);
      break;
    case v1::Record::kCredential:
      KeepOnlyTheTouch(*record.mutable_credential());
      break;
    case v1::Record::kMessage:
    case v1::Record::kSpend:
    case v1::Record::kModelCall:
    case v1::Record::kToolCall:
    case v1::Record::kIntervention:
      break;
    default:
      Fail(
          "a service may log only artifact, inventory, credential, message, spend, model_call, "
          "tool_call and intervention");
  }
  return record;
}

}  // namespace

ServiceLog::ServiceLog(std::string system, Sink sink)
    : system_(std::move(system)), sink_(std::move(sink)), thread_([this] { Follow(); }) {}

void ServiceLog::Follow() {
  std::array<pollfd, 3> events{{{done_.read.get(), POLLIN, 0},
                                {log_.read.get(), POLLIN, 0},
                                {output_.read.get(), POLLIN, 0}}};
  while (events[0].revents == 0) {
    poll(events.data(), events.size(), -1);
    Drain();
  }
}

void ServiceLog::Drain() {
  const std::lock_guard lock(mutex_);
  Take(Pending(log_));
  tail_ += Pending(output_);
  if (tail_.size() > kKeptOutput) tail_.erase(0, tail_.size() - kKeptOutput);
}

void ServiceLog::Finish() {
  if (!thread_.joinable()) return;
  // A byte and not a close, since a forked child may hold a copy of the pipe for a moment.
  [[maybe_unused]] const ssize_t put = write(done_.write.get(), "", 1);
  thread_.join();
  EndLine();
}

void ServiceLog::Take(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    if (line_.size() <= kLongestLine) line_ += bytes.substr(0, end);
    if (end == bytes.npos) return;
    EndLine();
    bytes.remove_prefix(end + 1);
  }
}

void ServiceLog::EndLine() {
  const std::string line = std::exchange(line_, {});
  ++lines_;
  if (line.size() > kLongestLine) return Refuse("it is longer than 1 MiB");
  if (Trim(line).empty()) return;
  v1::Record record;
  try {
    record = Admit(line, system_);
  } catch (const std::exception& error) {
    return Refuse(error.what());
  }
  if (record.has_artifact() && record.artifact().outcome() != v1::OUTCOME_BLOCKED) {
    inventory_.reset();
  }
  if (record.inventory().phase() == v1::PHASE_END) inventory_ = record;
  Yield(record);
}

// The gap does not say why, because the line may hold a secret.
void ServiceLog::Refuse(const std::string& why) {
  if (complaint_.empty()) complaint_ = fmt::format("line {}: {}", lines_, Printable(why));
  if (++dropped_ > kMostGaps) return;
  v1::Record record;
  record.mutable_gap()->set_reason(
      fmt::format("line {} of the log of {} is no record that a service may log", lines_, system_));
  Yield(record);
}

void ServiceLog::Yield(v1::Record& record) {
  try {
    sink_(record);
  } catch (const std::exception&) {
    ++dropped_;
  }
}

std::string ServiceLog::LastWords() const {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(tail_, '\n')) {
    if (!Trim(line).empty()) lines.push_back(Printable(Trim(line)));
  }
  return lines.empty() ? "it printed nothing" : "it printed: " + Join(lines, " | ");
}

}  // namespace evpack::harness
