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
#include "sandbox/folder.h"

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
  void Put(size_t index, const verifier::Examined& examined) {
    const std::string bytes = examined.Encode();
    const std::lock_guard lock(mutex_);
    WriteAll(fileno(file_.get()), bytes, kName);
    places_[index] = {end_, bytes.size()};
    end_ += static_cast<off_t>(bytes.size());
    if (examined.kind == verifier::Examined::Kind::kRun && examined.result.error.empty()) ++runs_;
  }

  verifier::Examined Get(size_t index) const {
    const auto [offset, size] = places_[index];
    std::string bytes(size, '\0');
    if (pread(fileno(file_.get()), bytes.data(), size, offset) != static_cast<ssize_t>(size))
      FailErrno("cannot read {}", kName);
    return verifier::Examined::Decode(bytes);
  }

  size_t runs() const { return runs_; }

 private:
  static constexpr std::string_view kName = "the audit's temporary file";

  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::mutex mutex_;
  std::vector<std::pair<off_t, size_t>> places_;
  off_t end_ = 0;
  size_t runs_ = 0;
};

// A pack that was redacted since the ledger was checked is judged as it is now. It must still have
// the id that the checked entry gave it.
archive::Holding FollowRedaction(const std::string& folder, archive::Holding holding) {
  try {
    if (archive::Exists(folder + "/" + archive::ObjectPath(holding.entry))) return holding;
    const archive::Ledger now(folder);
    const std::vector<uint64_t> indexes = now.Find(holding.entry.id);
    if (!indexes.empty()) holding.entry = now.Signed(indexes.back() + 1).entry;
    return holding;
  } catch (const Error&) {
    return holding;
  }
}

verifier::Examined ExamineHolding(const std::string& folder, const archive::Holding& holding,
                                  const verifier::Policy& policy,
                                  const verifier::Options& options) {
  const verifier::ArchivedPack pack = PackOf(folder, FollowRedaction(folder, holding));
  return verifier::Examine(pack, pack.path, policy, options);
}

// Tells the warnings, and returns the rest.
std::vector<verifier::PackResult> LedgerProblems(const archive::CheckedLedger& ledger,
                                                 bool verbose) {
  using Kind = archive::Problem::Kind;
  std::vector<verifier::PackResult> results;
  size_t warnings = 0;
  for (const archive::Problem& problem : ledger.problems) {
    verifier::PackResult result = verifier::Unjudged(problem.path, problem.message);
    if (problem.kind == Kind::kUntrusted) result.integrity = verifier::Integrity::kUntrusted;
    if (problem.kind == Kind::kTampered) result.integrity = verifier::Integrity::kTampered;
    if (problem.kind != Kind::kWarning) {
      results.push_back(std::move(result));
    } else if (++warnings <= kWarningsTold || verbose) {
      sandbox::TellAside("warning: " + result.error);
    }
  }
  if (warnings > kWarningsTold && !verbose) {
    sandbox::TellAside(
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

void ProtectArchive(const AuditArguments& arguments, const Gate& gate) {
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

archive::CheckedLedger CheckArchive(const AuditArguments& arguments, const Gate& gate,
                                    const std::string& folder,
                                    const std::vector<std::string>& files) {
  return archive::CheckLedger(folder, files, gate.policy().source(), arguments.kept);
}

verifier::ArchivedPack PackOf(const std::string& folder, const archive::Holding& holding) {
  return {folder + "/" + archive::ObjectPath(holding.entry),
          holding.index,
          holding.added,
          holding.preceded,
          holding.entry,
          holding.origin,
          holding.witnessed};
}

int ReportAudit(const AuditArguments& arguments, const Gate& gate,
                const archive::CheckedLedger& ledger, size_t runs,
                const std::function<verifier::Examined(size_t)>& examined,
                const verifier::TakeResult& also) {
  const std::vector<verifier::PackResult> problems = LedgerProblems(ledger, arguments.verbose);
  std::optional<Destination> saved;
  if (!arguments.save_checkpoint.empty()) saved.emplace(arguments.save_checkpoint);
  const int code = gate.Report(runs, [&](const verifier::TakeResult& take) {
    const auto take_both = [&](const verifier::PackResult& result) {
      take(result);
      if (also) also(result);
    };
    verifier::Summary summary =
        verifier::ConcludeAudit(problems, ledger.holdings.size(), examined, gate.policy(),
                                gate.options(), arguments.audit, take_both);
    summary.ledger = {ledger.checkpoint.origin, ledger.checkpoint.size, !arguments.kept.empty()};
    return summary;
  });
  if (!saved) return code;
  if (ledger.note.empty()) {
    sandbox::TellAside(
        Printable(arguments.save_checkpoint + ": not written, since the ledger is not sound"));
    return code;
  }
  saved->Write(ledger.note);
  saved->Flush();
  saved->Publish();
  return code;
}

int RunAudit(const AuditArguments& arguments) {
  const Gate gate("evpack", arguments);
  ProtectArchive(arguments, gate);
  const std::string& folder = arguments.folder;
  const archive::CheckedLedger ledger =
      CheckArchive(arguments, gate, folder, archive::ListFiles(folder));
  const size_t count = ledger.holdings.size();

  const verifier::Options& options = gate.options();
  verifier::Options brief = options;
  brief.detail = false;
  ExaminedSpool spool(count);
  {
    ProgressBar progress(count);
    const auto examine = [&](size_t index) {
      verifier::Examined examined =
          ExamineHolding(folder, ledger.holdings[index], gate.policy(), brief);
      spool.Put(index, examined);
      const bool is_run = examined.kind == verifier::Examined::Kind::kRun;
      return is_run ? std::move(examined.result)
                    : verifier::PackResult{.integrity = verifier::Integrity::kSealed};
    };
    verifier::VerifyInOrder(count, arguments.jobs, examine, [&](const verifier::PackResult& pack) {
      progress.Step(verifier::ExitCode(pack) == 0);
    });
  }

  size_t asked = 0;
  return ReportAudit(arguments, gate, ledger, spool.runs(), [&](size_t index) {
    // The spool holds no detail, so a report that needs it has each run judged once more.
    const bool for_report = asked++ >= count;
    return options.detail && for_report
               ? ExamineHolding(folder, ledger.holdings[index], gate.policy(), options)
               : spool.Get(index);
  });
}

}  // namespace evpack::cli
