#include "cli/archive_audit.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "archive/files.h"
#include "archive/layout.h"
#include "archive/ledger.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/packverify/destination.h"
#include "cli/packverify/terminal.h"
#include "harness/system/aside.h"

namespace evpack::cli {
namespace {

constexpr size_t kWarningsTold = 10;

// Results wait on disk for the conclusion, so that memory holds few of them.
class ExaminedSpool {
 public:
  explicit ExaminedSpool(size_t count) : file_(std::tmpfile(), std::fclose), places_(count) {
    if (!file_) FailErrno("cannot create {}", kName);
  }

  // Any thread may call it.
  void Put(size_t index, const review::Examined& examined) {
    const std::string bytes = examined.Encode();
    const std::lock_guard lock(mutex_);
    WriteAll(fileno(file_.get()), bytes, kName);
    places_[index] = {end_, bytes.size()};
    end_ += static_cast<off_t>(bytes.size());
  }

  review::Examined Get(size_t index) const {
    const auto [offset, size] = places_[index];
    std::string bytes(size, '\0');
    if (pread(fileno(file_.get()), bytes.data(), size, offset) != static_cast<ssize_t>(size))
      FailErrno("cannot read {}", kName);
    return review::Examined::Decode(bytes);
  }

 private:
  static constexpr std::string_view kName = "the audit's temporary file";

  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::mutex mutex_;
  std::vector<std::pair<off_t, size_t>> places_;
  off_t end_ = 0;
};

// A pack that was redacted since the ledger was checked is judged as it is now. It must still have
// the id that the checked entry gave it.
format::ArchivedPack FollowRedaction(const std::string& folder, format::ArchivedPack pack) {
  try {
    if (archive::Exists(folder + "/" + archive::ObjectPath(pack.entry))) return pack;
    const archive::Ledger now(folder);
    const std::vector<uint64_t> indexes = now.Find(pack.entry.id);
    if (!indexes.empty()) pack.entry = now.Signed(indexes.back() + 1).entry;
    return pack;
  } catch (const Error&) {
    return pack;
  }
}

// Tells the warnings, and returns the rest.
std::vector<review::PackResult> LedgerProblems(const archive::CheckedLedger& ledger, bool verbose) {
  using Kind = archive::Problem::Kind;
  std::vector<review::PackResult> results;
  size_t warnings = 0;
  for (const archive::Problem& problem : ledger.problems) {
    review::PackResult result = review::Unjudged(problem.path, problem.message);
    if (problem.kind == Kind::kUntrusted) result.integrity = verifier::Integrity::kUntrusted;
    if (problem.kind == Kind::kTampered) result.integrity = verifier::Integrity::kTampered;
    if (problem.kind != Kind::kWarning) {
      results.push_back(std::move(result));
    } else if (++warnings <= kWarningsTold || verbose) {
      harness::TellAside("warning: " + result.error);
    }
  }
  if (warnings > kWarningsTold && !verbose) {
    harness::TellAside(
        fmt::format("and {}; see --verbose", Count(warnings - kWarningsTold, "more warning")));
  }
  return results;
}

// No output may take the place of a file of the archive, or lie among them.
void RefuseWithinArchive(const std::string& folder, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::string resolved = fs::weakly_canonical(fs::absolute(path), ignored);
  for (const std::string_view top : {archive::kLedgerFolder, archive::kIndexFolder,
                                     archive::kObjectFolder, archive::kCosignatureFolder}) {
    if (resolved.starts_with(fs::weakly_canonical(fs::absolute(folder) / top, ignored).string() +
                             "/"))
      Fail("{}: is inside the archive; choose another file", path);
  }
}

}  // namespace

void ProtectArchive(const AuditArguments& arguments, const ReviewGate& gate) {
  std::vector<std::string_view> inputs(arguments.kept.begin(), arguments.kept.end());
  for (const std::string& report : gate.ReportPaths())
    RefuseWithinArchive(arguments.folder, report);
  const std::string& saved = arguments.save_checkpoint;
  if (!saved.empty()) {
    RefuseWithinArchive(arguments.folder, saved);
    const auto is_it = [&](const std::string& kept) {
      std::error_code ignored;
      return std::filesystem::equivalent(kept, saved, ignored);
    };
    if (archive::Exists(saved) && std::ranges::none_of(arguments.kept, is_it)) {
      Fail(
          "{}: already exists; to check the ledger against it and then replace it, give it as "
          "--checkpoint too",
          saved);
    }
    inputs.emplace_back(saved);
  }
  gate.Protect(inputs);
}

void DeclareAuditOptions(Command command, AuditArguments& arguments) {
  command.Option("--policy", arguments.policy, "The reviewer's policy.yaml", Command::kRequired);
  command.Option("--checkpoint", arguments.kept,
                 "A checkpoint of the ledger that you kept earlier; may be repeated");
  command.Option("--save-checkpoint", arguments.save_checkpoint,
                 "Write the ledger's checkpoint to this file, if the ledger is sound");
  DeclareGateOptions(command, arguments);
}

archive::CheckedLedger CheckArchive(const AuditArguments& arguments, const ReviewGate& gate,
                                    const std::string& folder,
                                    const std::vector<std::string>& files) {
  return archive::CheckLedger(folder, files, gate.policy().source(), arguments.kept);
}

review::Job JobOf(const std::string& folder, const format::ArchivedPack& pack) {
  return {folder + "/" + archive::ObjectPath(pack.entry), pack};
}

int ReportAudit(const AuditArguments& arguments, const ReviewGate& gate,
                const archive::CheckedLedger& ledger, size_t runs,
                const std::function<review::Examined(size_t)>& examined,
                const review::TakeResult& also) {
  const std::vector<review::PackResult> problems = LedgerProblems(ledger, arguments.verbose);
  std::optional<Destination> saved;
  if (!arguments.save_checkpoint.empty()) saved.emplace(arguments.save_checkpoint);
  const int code = gate.Report(runs, [&](const review::TakeResult& take) {
    const auto take_both = [&](const review::PackResult& result) {
      take(result);
      if (also) also(result);
    };
    review::Summary summary =
        review::ConcludeAudit(problems, ledger.holdings.size(), examined, gate.policy(),
                              gate.options(), arguments.audit, take_both);
    summary.ledger = {ledger.checkpoint.origin, ledger.checkpoint.size, !arguments.kept.empty()};
    return summary;
  });
  if (!saved) return code;
  if (ledger.note.empty()) {
    harness::TellAside(
        Printable(arguments.save_checkpoint + ": not written, since the ledger is not sound"));
    return code;
  }
  saved->Write(ledger.note);
  saved->Flush();
  saved->Publish();
  return code;
}

int RunAudit(const AuditArguments& arguments) {
  const ReviewGate gate("evpack", arguments);
  ProtectArchive(arguments, gate);
  const std::string& folder = arguments.folder;
  const archive::CheckedLedger ledger =
      CheckArchive(arguments, gate, folder, archive::ListFiles(folder));
  const size_t count = ledger.holdings.size();

  const review::Options& options = gate.options();
  review::Options brief = options;
  brief.detail = false;
  ExaminedSpool spool(count);
  const auto examine = [&](size_t index, const review::Options& how,
                           std::vector<verifier::FailedDrill> drills) {
    review::Job job = JobOf(folder, FollowRedaction(folder, ledger.holdings[index]));
    job.drills = std::move(drills);
    return review::Examine(job, job.path, gate.policy(), how);
  };
  review::AuditRounds rounds(count);
  {
    ProgressBar progress(count);
    const auto first_round = [&](size_t index) {
      review::Examined examined = examine(index, brief, {});
      spool.Put(index, examined);
      rounds.Add(index, examined);
      const bool is_run = examined.kind == review::Examined::Kind::kRun;
      return is_run ? std::move(examined.result)
                    : review::PackResult{.integrity = verifier::Integrity::kSealed};
    };
    review::VerifyInOrder(count, arguments.jobs, first_round, [&](const review::PackResult& pack) {
      progress.Step(review::ExitCode(pack) == 0);
    });
  }
  const std::vector<size_t> again = rounds.Again();
  const auto second_round = [&](size_t i) {
    spool.Put(again[i], examine(again[i], brief, rounds.DrillsFor(again[i])));
    return review::PackResult();
  };
  review::VerifyInOrder(again.size(), arguments.jobs, second_round,
                        [](const review::PackResult&) {});

  size_t asked = 0;
  return ReportAudit(arguments, gate, ledger, rounds.runs(), [&](size_t index) {
    // The spool holds no detail, so a report that needs it has each run judged once more.
    const bool for_report = asked++ >= count;
    return options.detail && for_report ? examine(index, options, rounds.DrillsFor(index))
                                        : spool.Get(index);
  });
}

}  // namespace evpack::cli
