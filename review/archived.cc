#include "review/archived.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "format/limits.h"
#include "format/sha256.h"
#include "review/roster.h"
#include "verifier/judge.h"
#include "verifier/run/drills.h"

namespace evpack::review {
namespace {

constexpr size_t kLargestRoster = 256 * format::kMiB;
constexpr std::string_view kOtherHash = "was edited or swapped: it has another SHA-256";

Examined Unexamined(const Job& job, std::string_view why) {
  return {.result = Unjudged(job.path, why)};
}

Examined NotAsEntered(const Job& job, std::string_view how) {
  Examined examined =
      Unexamined(job, fmt::format("the pack of entry {} {}; restore it from a copy of the archive",
                                  job.pack.index, how));
  examined.result.integrity = Integrity::kTampered;
  return examined;
}

// Of the whole file, which `keep` gets too unless it is null.
std::string HashOfFile(int fd, const std::string& name, std::string* keep) {
  if (lseek(fd, 0, SEEK_SET) != 0) FailErrno("{}: cannot read", name);
  format::Hasher hasher;
  std::string buffer(size_t{64} << 10U, '\0');
  while (const size_t got = ReadSome(fd, buffer.data(), buffer.size(), name)) {
    hasher.Add({buffer.data(), got});
    if (keep != nullptr) keep->append(buffer, 0, got);
  }
  return Hex(format::View(hasher.Sum()));
}

Examined::Kind KindOf(const Evidence& evidence, const Run& run) {
  const auto stands_alone = [](const Stream& stream) {
    return stream.header.standalone && stream.ending.state != format::Ending::State::kUnsupported;
  };
  if (!evidence.debris.empty() || !std::ranges::all_of(evidence.streams, stands_alone))
    return Examined::Kind::kRun;
  return run.Anywhere<v1::Attempt>().empty() ? Examined::Kind::kOtherStandalone
                                             : Examined::Kind::kRoster;
}

// What is no run has no claims, so all that can be wrong with it is an error.
void ReduceToError(const Job& job, bool is_roster, bool cut, PackResult& result) {
  const bool unsound = result.integrity >= Integrity::kUntrusted;
  const Obligation& part = unsound ? result.preconditions.front() : result.preconditions.back();
  PackResult reduced{.path = result.path};
  if (!part.findings.empty()) {
    reduced = Unjudged(job.path, "");
    reduced.error_ends_in = part.findings.front().what;
    if (unsound) reduced.integrity = result.integrity;
  } else if (const auto& flaws = result.preconditions.at(1).findings;
             !flaws.empty() && !is_roster) {
    // The record may be a failed drill or an attempt.
    reduced = Unjudged(job.path, "");
    reduced.error_ends_in = flaws.front().what;
    reduced.only_doubt = true;
  } else if (cut) {
    reduced = Unjudged(job.path, fmt::format("the pack of entry {} is unsealed, and stops before "
                                             "it shows a run, so a run, a roster or a failed drill "
                                             "may have been cut short; find out what it was",
                                             job.pack.index));
    reduced.only_doubt = true;
  }
  // A roster is judged again with these.
  reduced.archived = result.archived;
  reduced.id = result.id;
  result = std::move(reduced);
}

Examined ExamineOpen(const Job& job, int fd, const Policy& policy, Options options) {
  Examined examined;
  PackResult& result = examined.result;
  bool cut = false;
  options.digests = true;
  const format::ArchivedPack& pack = job.pack;
  options.onlooker = [&](const Case& judged) {
    examined.kind = KindOf(judged.evidence, judged.run);
    // The roll call tells of a roster that is cut.
    cut = examined.kind == Examined::Kind::kOtherStandalone &&
          std::ranges::any_of(judged.evidence.streams, [](const Stream& stream) {
            return stream.ending.state != format::Ending::State::kSealed;
          });
    examined.failed_drills = FailedDrills(judged.run);
    for (FailedDrill& drill : examined.failed_drills) drill.path = Printable(job.path);
    examined.drill_window = DrillWindowOf(judged);
    examined.delay = judged.run.DelayTo(pack.added).value_or(0);
  };
  Circumstances circumstances{.entry = pack, .drills = job.drills};
  if (!pack.origin.empty())
    circumstances.inclusion = {pack.entry.id, {pack.origin, pack.index, pack.witnessed}};
  result = VerifyOpenFile(fd, job.path, policy, options, std::move(circumstances));

  const bool judged = result.error.empty();
  const bool is_roster = judged && examined.kind == Examined::Kind::kRoster;
  if (is_roster && job.pack.entry.size > kLargestRoster)
    Fail("{}: the roster is larger than the limit of {} bytes", job.path, kLargestRoster);
  if (judged && result.sha256 != job.pack.entry.sha256) return NotAsEntered(job, kOtherHash);
  // Bytes that could not be judged have no hash yet, and a roster's are needed again.
  if (!judged || is_roster) {
    if (HashOfFile(fd, job.path, is_roster ? &examined.roster : nullptr) != job.pack.entry.sha256)
      return NotAsEntered(job, kOtherHash);
  }
  if (!judged) return Unexamined(job, result.error);
  if (result.id != job.pack.entry.id) return NotAsEntered(job, "was swapped: it has another id");
  if (examined.kind != Examined::Kind::kRun) ReduceToError(job, is_roster, cut, result);
  return examined;
}

// A roster that was archived while it still grew gives way to the longer copy.
void CallRosters(const std::vector<Examined>& rosters, const Policy& policy, RollCall& roll,
                 const TakeResult& add) {
  for (const Examined& one : rosters) {
    const auto continues = [&](const Examined& other) {
      return other.roster.size() > one.roster.size() && other.roster.starts_with(one.roster);
    };
    std::optional<PackResult> problem;
    std::optional<Inclusion> inclusion;
    if (one.result.archived) inclusion = {one.result.id, *one.result.archived};
    if (std::ranges::none_of(rosters, continues))
      problem = roll.AddRoster({one.result.path}, policy, one.roster, inclusion);
    if (!problem && !one.result.error.empty()) problem = one.result;
    if (problem) add(*problem);
  }
}

}  // namespace

Examined Examine(const Job& job, const std::string& file, const Policy& policy,
                 const Options& options) {
  try {
    // A named pipe must not make this wait.
    const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!fd && (errno == ENOENT || errno == ENOTDIR)) return NotAsEntered(job, "was deleted");
    struct stat status {};
    if (!fd || fstat(fd.get(), &status) != 0) FailErrno("{}: cannot open", job.path);
    if (!S_ISREG(status.st_mode)) return NotAsEntered(job, "was swapped: it is no regular file");
    if (static_cast<uint64_t>(status.st_size) != job.pack.entry.size) {
      return NotAsEntered(job, fmt::format("was edited or swapped: it has {}, not {}",
                                           Count(status.st_size, "byte"), job.pack.entry.size));
    }
    return ExamineOpen(job, fd.get(), policy, options);
  } catch (const Error& error) {
    return Unexamined(job, error.what());
  }
}

void AuditRounds::Add(size_t index, const Examined& examined) {
  const std::lock_guard lock(mutex_);
  windows_[index] = examined.drill_window;
  history_.Add(examined.failed_drills);
  if (examined.kind == Examined::Kind::kRun && examined.result.error.empty()) ++runs_;
}

std::vector<size_t> AuditRounds::Again() const {
  std::vector<size_t> again;
  for (size_t index = 0; index < windows_.size(); ++index) {
    if (!DrillsFor(index).empty()) again.push_back(index);
  }
  return again;
}

Summary ConcludeAudit(const std::vector<PackResult>& problems, size_t count,
                      const std::function<Examined(size_t)>& examined, const Policy& policy,
                      const Options& options, bool audit, const TakeResult& take) {
  RollCall roll;
  SummaryBuilder builder(policy, options.at, audit);
  const TakeResult add = [&](const PackResult& pack) {
    roll.AddPack(pack);
    builder.Add(pack);
    take(pack);
  };
  for (const PackResult& problem : problems) add(problem);

  DrillHistory history;
  std::vector<size_t> runs;
  std::vector<Examined> rosters;
  for (size_t i = 0; i < count; ++i) {
    Examined one = examined(i);
    history.Add(one.failed_drills);
    if (one.kind == Examined::Kind::kRoster) {
      rosters.push_back(std::move(one));
    } else if (!one.result.error.empty()) {
      add(one.result);
    } else if (one.kind == Examined::Kind::kRun) {
      runs.push_back(i);
    }
  }
  CallRosters(rosters, policy, roll, add);

  std::optional<LongestDelay> slowest;
  for (const size_t i : runs) {
    const Examined run = examined(i);
    if (!slowest || run.delay > slowest->delay) slowest = {run.delay, run.result.path};
    add(run.result);
  }
  roll.ForEachMissing(add);

  Summary summary = builder.Finish();
  roll.Describe(summary);
  summary.longest_delay = slowest;
  summary.failed_drills = history.All();
  return summary;
}

}  // namespace evpack::review
