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
#include "verifier/run/run.h"

namespace evpack::verifier {
namespace {

// Beyond the policy's skew. An archive's clock is not among those that order a run.
constexpr int64_t kArchiveClockSlack = 5 * kMinute;
constexpr size_t kLargestRoster = 256 * format::kMiB;
constexpr std::string_view kOtherHash = "was edited or swapped: it has another SHA-256";

Examined Unexamined(const ArchivedPack& pack, std::string_view why) {
  return {.result = Unjudged(pack.path, why)};
}

Examined NotAsEntered(const ArchivedPack& pack, std::string_view how) {
  Examined examined =
      Unexamined(pack, fmt::format("the pack of entry {} {}; restore it from a copy of the archive",
                                   pack.index, how));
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

// Of the records that the agent could not date.
std::optional<int64_t> LastDate(const Run& run) {
  std::optional<int64_t> last;
  for (const Stream* stream : run.streams) {
    if (stream->key->vantage() != v1::VANTAGE_OUTSIDE || stream->dates.most == INT64_MIN) continue;
    last = std::max(last.value_or(INT64_MIN), stream->dates.most);
  }
  return last;
}

// P4.
Obligation EntryDated(const ArchivedPack& pack, const Run& run, int64_t& delay) {
  Check check("P4", "entry dated honestly");
  const char* fix = "find out whose clock was wrong, the archive's or the recorder's";
  const int64_t latest = Plus(pack.added, Plus(run.skew, kArchiveClockSlack));
  const std::optional<int64_t> last = LastDate(run);
  if (last > latest) {
    check.Doubt({fmt::format("entry {} is backdated: it says {}, and the pack has a record of {}",
                             pack.index, FormatTime(pack.added), FormatTime(*last)),
                 fix});
  }
  if (pack.preceded > latest) {
    check.Doubt({fmt::format("entry {} is backdated: it says {}, and the entry before it says {}",
                             pack.index, FormatTime(pack.added), FormatTime(pack.preceded)),
                 "find out when the archive's clock was wrong"});
  }
  if (last) {
    delay = std::max<int64_t>(Minus(pack.added, *last / kSecond * kSecond), 0);
    check.Summarise(fmt::format("{} after the run, as entry {}",
                                delay == 0 ? "under 1 s" : FormatDuration(delay), pack.index));
  }
  return check.Finish();
}

// What is no run has no claims, so all that can be wrong with it is an error.
void ReduceToError(const ArchivedPack& pack, bool cut, PackResult& result) {
  const bool unsound = result.integrity >= Integrity::kUntrusted;
  const Obligation& part = unsound ? result.preconditions.front() : result.preconditions.back();
  PackResult reduced{.path = result.path};
  if (!part.findings.empty()) {
    reduced = Unjudged(pack.path, part.findings.front().message + "; " + part.findings.front().fix);
    if (unsound) reduced.integrity = result.integrity;
  } else if (cut) {
    reduced =
        Unjudged(pack.path, fmt::format("the pack of entry {} is unsealed, and stops before "
                                        "it shows a run, so a run, a roster or a failed drill "
                                        "may have been cut short; find out what it was",
                                        pack.index));
    reduced.only_doubt = true;
  }
  // A roster is judged again with these.
  reduced.archived = result.archived;
  reduced.id = result.id;
  result = std::move(reduced);
}

Examined ExamineOpen(const ArchivedPack& pack, int fd, const Policy& policy, Options options) {
  Examined examined;
  PackResult& result = examined.result;
  bool cut = false;
  options.digests = true;
  options.onlooker = [&](const Evidence& evidence, const Run& run, PackResult& judged) {
    examined.kind = KindOf(evidence, run);
    // The roll call tells of a roster that is cut.
    cut = examined.kind == Examined::Kind::kOtherStandalone &&
          std::ranges::any_of(evidence.streams, [](const Stream& stream) {
            return stream.ending.state != format::Ending::State::kSealed;
          });
    examined.drills = DrillsOf(run, judged);
    const Obligation& dated =
        judged.preconditions.emplace_back(EntryDated(pack, run, examined.delay));
    for (Claim& claim : judged.claims) claim.verdict = std::max(claim.verdict, dated.verdict);
  };
  std::optional<Listing> listing;
  if (!pack.origin.empty()) listing = {pack.entry.id, {pack.origin, pack.index, pack.witnessed}};
  result = VerifyOpenFile(fd, pack.path, policy, options, listing);

  const bool judged = result.error.empty();
  const bool is_roster = judged && examined.kind == Examined::Kind::kRoster;
  if (is_roster && pack.entry.size > kLargestRoster)
    Fail("{}: the roster is larger than the limit of {} bytes", pack.path, kLargestRoster);
  if (judged && result.sha256 != pack.entry.sha256) return NotAsEntered(pack, kOtherHash);
  // Bytes that could not be judged have no hash yet, and a roster's are needed again.
  if (!judged || is_roster) {
    if (HashOfFile(fd, pack.path, is_roster ? &examined.roster : nullptr) != pack.entry.sha256)
      return NotAsEntered(pack, kOtherHash);
  }
  if (!judged) return Unexamined(pack, result.error);
  if (result.id != pack.entry.id) return NotAsEntered(pack, "was swapped: it has another id");
  if (examined.kind != Examined::Kind::kRun) ReduceToError(pack, cut, result);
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
    std::optional<Listing> listing;
    if (one.result.archived) listing = {one.result.id, *one.result.archived};
    if (std::ranges::none_of(rosters, continues))
      problem = roll.AddRoster({one.result.path}, policy, one.roster, listing);
    if (!problem && !one.result.error.empty()) problem = one.result;
    if (problem) add(*problem);
  }
}

}  // namespace

Examined Examine(const ArchivedPack& pack, const std::string& file, const Policy& policy,
                 const Options& options) {
  try {
    // A named pipe must not make this wait.
    const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!fd && (errno == ENOENT || errno == ENOTDIR)) return NotAsEntered(pack, "was deleted");
    struct stat status {};
    if (!fd || fstat(fd.get(), &status) != 0) FailErrno("{}: cannot open", pack.path);
    if (!S_ISREG(status.st_mode)) return NotAsEntered(pack, "was swapped: it is no regular file");
    if (static_cast<uint64_t>(status.st_size) != pack.entry.size) {
      return NotAsEntered(pack, fmt::format("was edited or swapped: it has {}, not {}",
                                            Count(status.st_size, "byte"), pack.entry.size));
    }
    return ExamineOpen(pack, fd.get(), policy, options);
  } catch (const Error& error) {
    return Unexamined(pack, error.what());
  }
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

  FailedDrills failures;
  std::vector<size_t> runs;
  std::vector<Examined> rosters;
  for (size_t i = 0; i < count; ++i) {
    Examined one = examined(i);
    failures.Add(one.drills, one.result.path);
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
    Examined run = examined(i);
    if (failures.Flag(run.drills, run.result)) ApplyWaivers(policy, options.at, run.result);
    if (!slowest || run.delay > slowest->delay) slowest = {run.delay, run.result.path};
    add(run.result);
  }
  roll.ForEachMissing(add);

  Summary summary = builder.Finish();
  roll.Describe(summary);
  summary.longest_delay = slowest;
  return summary;
}

}  // namespace evpack::verifier
