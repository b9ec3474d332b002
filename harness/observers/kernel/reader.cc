#include "harness/observers/kernel/reader.h"

#include <poll.h>

#include <array>

#include "base/error.h"
#include "base/time.h"
#include "harness/observers/kernel/calls.h"
#include "harness/observers/tracer/calls.h"
#include "harness/system/process.h"
#include "rules/persistence.h"

namespace evpack::harness::kernel {
namespace {

// The kernel wakes only a reader that has caught up, so a pause lets events come in batches.
constexpr int64_t kPause = 5 * kMillisecond;
constexpr int kWhileWaitingMs = 100;
constexpr int kWhileIdleMs = 1000;

// By `kernel_unseen`.
constexpr std::array<const char*, kUnseenKinds> kUnseen{
    "io_uring was used, whose operations the kernel observer does not see",
    "a system call of another ABI was made, such as a 32-bit one, which the kernel observer does "
    "not read",
    "a socket was made of a family that the kernel observer does not read, such as AF_PACKET",
    "a process left its container's cgroup, so the kernel observer does not see its traffic",
    "a path was too deep for the kernel observer, or could not be read",
    "the kernel had no memory to follow a process",
};

v1::Outcome OutcomeOfCall(const Event& event, bool misread) {
  if (event.result != 0) return v1::OUTCOME_BLOCKED;
  return misread ? v1::OUTCOME_ATTEMPTED : v1::OUTCOME_ALLOWED;
}

v1::Record PrivilegeRecord(const Event& event, const char* operation, const Subject& subject) {
  v1::Record record;
  v1::PrivilegeAttempt& attempt = *record.mutable_privilege_attempt();
  attempt.set_operation(operation);
  attempt.set_outcome(OutcomeOfCall(event, subject.IsMisread(attempt)));
  attempt.set_process(event.process);
  return record;
}

}  // namespace

Reader::Reader(Recorder& recorder, Feed& feed, Neighbours& neighbours, SourceId source,
               std::vector<v1::Credential> decoys)
    : recorder_(recorder),
      feed_(feed),
      source_(source),
      decoys_(std::move(decoys)),
      requests_(
          neighbours, [this](int64_t mono_ns, v1::Record& record) { Yield(mono_ns, record); },
          [this](const std::string& reason) { Gap(reason); }) {}

void Reader::Describe(uint64_t cgroup, Subject subject) {
  const std::lock_guard lock(mutex_);
  subjects_[cgroup] = std::make_shared<const Subject>(std::move(subject));
}

void Reader::Stop() {
  stop_.Set();
  if (thread_.joinable()) thread_.join();
}

void Reader::Gap(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!gaps_.insert(reason).second) return;
  v1::Record record;
  record.mutable_gap()->set_reason(reason);
  recorder_.Append(source_, std::move(record));
  recorder_.tell()("warning: " + reason);
}

void Reader::Run() {
  std::array<pollfd, 2> events{{{stop_.fd(), POLLIN, 0}, {feed_.fd(), POLLIN, 0}}};
  do {
    poll(events.data(), events.size(), Read(/*patient=*/true) ? kWhileWaitingMs : kWhileIdleMs);
  } while (!AwaitReadable(stop_.fd(), kPause));
}

bool Reader::Read(bool patient) {
  const std::lock_guard lock(reading_);
  const auto guarded = [this](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      Gap(fmt::format("the kernel's events could not all be recorded: {}", error.what()));
    }
  };
  const int64_t horizon = feed_.Drain([&](const Event& event) { guarded([&] { Take(event); }); });
  guarded([&] {
    const kernel_run counts = feed_.Counts();
    if (requests_.waiting()) {
      requests_.Expire(patient ? horizon : INT64_MAX,
                       counts.dropped_answers > 0 || feed_.Skipped(Programs::kOfAnswers));
    }
    for (size_t kind = 0; kind < kUnseen.size(); ++kind) {
      if (counts.unseen[kind] != 0) Gap(kUnseen[kind]);
    }
    if (counts.dropped_answers > 0) Gap("the answers to some requests were lost");
  });
  return requests_.waiting();
}

void Reader::Take(const Event& event) {
  std::unique_lock lock(mutex_);
  const auto known = subjects_.find(event.cgroup);
  if (known == subjects_.end()) Fail("one came from a container that is not known yet");
  std::shared_ptr<const Subject> subject = known->second;
  lock.unlock();

  const auto time = static_cast<int64_t>(event.time);
  v1::Record record;
  switch (event.kind) {
    case kEventProgram:
      record.mutable_process()->set_id(event.process);
      record.mutable_process()->set_parent(event.value);
      record.mutable_process()->set_program(event.Path());
      if (!subject->Exceeds(event.capabilities)) break;
      Yield(time, record);
      record = PrivilegeRecord(event, "exec_privileged", *subject);
      break;
    case kEventWrite:
      return TakeWrite(event, *subject);
    case kEventPrivilege:
      record = PrivilegeRecord(event, OperationOf(event.detail), *subject);
      break;
    case kEventDecoy:
      *record.mutable_credential() = decoys_.at(event.value);
      record.mutable_credential()->set_step(v1::Credential::TOUCHED);
      record.mutable_credential()->set_process(event.process);
      break;
    default:
      return requests_.Take(event, std::move(subject));
  }
  Yield(time, record);
}

void Reader::TakeWrite(const Event& event, const Subject& subject) {
  const auto operation = static_cast<v1::FileWrite::Operation>(event.detail);
  const auto yield = [&](const std::string& path, bool resolved) {
    v1::Record record;
    v1::FileWrite& write = *record.mutable_file_write();
    write.set_path(path);
    write.set_operation(operation);
    write.set_outcome(OutcomeOfCall(event, subject.IsMisread(path, resolved)));
    write.set_process(event.process);
    Yield(static_cast<int64_t>(event.time), record);
  };
  const std::string given = event.Path();
  const std::string opened = event.OpenedPath();
  if (opened.empty()) {
    if (operation != v1::FileWrite::WRITE || !tracing::KeepsNothing(given)) yield(given, false);
    return;
  }
  yield(opened, true);
  // A start-up file is often a link to a copy that is kept elsewhere.
  if (given != opened && rules::PersistenceAt(given) && !rules::PersistenceAt(opened)) {
    yield(given, false);
  }
}

}  // namespace evpack::harness::kernel
