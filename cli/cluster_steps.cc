// `evpack cluster-step` is private to python/evpack/cluster, and may change in any release. It is
// `evpack archive audit` cut in two: the lead checks the ledger and concludes, and examiners judge
// the packs elsewhere. They talk through files in a work folder, which Python carries between them.
//
//   brief     from the lead: the policy and the options
//   jobs      from the lead: a line for each pack
//   examined  from an examiner: a line for each job, which the lead gets in the order of the jobs

#include <unistd.h>

#include <deque>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "archive/layout.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/archive_audit.h"
#include "cli/cluster_rows.h"
#include "cli/commands.h"
#include "format/base64.h"
#include "review/tallies.h"

namespace evpack::cli {
namespace cluster {
namespace {

using Message = nlohmann::json;

// An examiner that has written this much leaves the rest of its jobs to another task.
constexpr size_t kEnoughOutput = size_t{32} << 20U;

struct LeadArguments : AuditArguments {
  std::string work;
  // The folder is only a name. The ledger is in `mirror`, and `listing` has the paths of all files.
  bool mirrored = false;
};

class WorkOutput {
 public:
  WorkOutput(const std::string& work, std::string_view name)
      : path_(fmt::format("{}/{}", work, name)), file_(path_, std::ios::binary) {}

  size_t Add(const std::string& line) {
    file_ << line;
    return line.size();
  }
  void Close() {
    file_.close();
    if (!file_) FailErrno("cannot write {}; set TMPDIR to a folder with room", path_);
  }

 private:
  std::string path_;
  std::ofstream file_;
};

std::ifstream WorkInput(const std::string& work, std::string_view name) {
  std::ifstream file(fmt::format("{}/{}", work, name), std::ios::binary);
  if (!file) FailErrno("cannot open {}/{}", work, name);
  return file;
}

std::string BytesOf(const Message& text) {
  return format::FromBase64(text.get_ref<const std::string&>()).value();
}

Message JobOf(size_t number, const verifier::ArchivedPack& pack) {
  // So that a new member stops the build, and does not go missing on the way to the examiner.
  const auto& [path, index, added, preceded, entry, origin, witnessed] = pack;
  return {{"job", number},        {"object", archive::ObjectPath(entry)},
          {"size", entry.size},   {"path", format::ToBase64(path)},
          {"index", index},       {"added", added},
          {"preceded", preceded}, {"entry", entry.Encode()},
          {"origin", origin},     {"witnessed", witnessed ? Message(*witnessed) : Message()}};
}

verifier::ArchivedPack PackOfJob(const Message& job) {
  const Message& witnessed = job.at("witnessed");
  return {
      .path = BytesOf(job.at("path")),
      .index = job.at("index"),
      .added = job.at("added"),
      .preceded = job.at("preceded"),
      .entry = format::LedgerEntry::Decode(job.at("entry").get<std::string>()),
      .origin = job.at("origin"),
      .witnessed = witnessed.is_null() ? std::nullopt : std::optional(witnessed.get<int64_t>())};
}

// The packs are 0.evpack, 1.evpack and so on, in the order of the jobs.
int ExamineJobs(const std::string& work) {
  const Message brief = Message::parse(WorkInput(work, "brief"));
  v1::Policy source;
  if (!source.ParseFromString(BytesOf(brief.at("policy")))) Fail("the brief has no policy");
  const verifier::Policy policy(std::move(source));

  WorkOutput results(work, "examined");
  std::deque<WorkOutput> tables;
  for (const std::string_view name : kFactTables) tables.emplace_back(work, name);
  std::ifstream jobs = WorkInput(work, "jobs");
  size_t written = 0;
  std::string line;
  for (size_t i = 0; written < kEnoughOutput && std::getline(jobs, line); ++i) {
    const Message job = Message::parse(line);
    const verifier::ArchivedPack pack = PackOfJob(job);
    verifier::Facts facts;
    const verifier::Examined examined =
        verifier::Examine(pack, fmt::format("{}/{}.evpack", work, i), policy,
                          {.at = brief.at("at"), .facts = &facts});
    // What is not the entry's pack says nothing of the entry's run.
    if (!examined.result.error.empty()) facts = {};
    for (const verifier::FactRow& row : facts.rows)
      written += tables[TableOf(row)].Add(FactLine(pack.entry.id, row));
    const Message result = {{"job", job.at("job")},
                            {"examined", format::ToBase64(examined.Encode())},
                            {"omissions", facts.omissions}};
    written += results.Add(result.dump() + "\n");
  }
  results.Close();
  for (WorkOutput& table : tables) table.Close();
  return 0;
}

// What the examiners said. It refuses a result that is lost or doubled.
class Results {
 public:
  Results(const std::string& work, size_t count) : file_(WorkInput(work, "examined")) {
    std::streamoff offset = 0;
    for (std::string line; std::getline(file_, line); offset += std::ssize(line) + 1) {
      const Message result = Message::parse(line);
      if (result.at("job") != offsets_.size())
        Fail("the result for pack {} of the ledger is not in its place", offsets_.size());
      offsets_.push_back(offset);
      const verifier::Examined examined = Decode(result);
      if (examined.kind == verifier::Examined::Kind::kRun && examined.result.error.empty()) ++runs_;
    }
    if (offsets_.size() != count)
      Fail("the workers gave {} for {}", Count(offsets_.size(), "result"), Count(count, "pack"));
  }

  size_t runs() const { return runs_; }
  verifier::Examined Examined(size_t job) { return Decode(Read(job)); }
  std::vector<std::string> Omissions(size_t job) { return Read(job).at("omissions"); }

 private:
  static verifier::Examined Decode(const Message& result) {
    return verifier::Examined::Decode(BytesOf(result.at("examined")));
  }
  Message Read(size_t job) {
    std::string line;
    file_.clear();
    std::getline(file_.seekg(offsets_.at(job)), line);
    return Message::parse(line);
  }

  std::ifstream file_;
  std::vector<std::streamoff> offsets_;
  size_t runs_ = 0;
};

std::string Renamed(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// Problems name the archive, and not the copy in which they were found.
archive::CheckedLedger CheckMirror(const LeadArguments& arguments, const Gate& gate) {
  const std::string mirror = arguments.work + "/mirror";
  std::vector<std::string> files;
  std::ifstream listing = WorkInput(arguments.work, "listing");
  for (std::string path; std::getline(listing, path, '\0');) files.push_back(path);
  try {
    archive::CheckedLedger ledger = CheckArchive(arguments, gate, mirror, files);
    for (archive::Problem& problem : ledger.problems) {
      problem.path = Renamed(problem.path, mirror, arguments.folder);
      problem.message = Renamed(problem.message, mirror, arguments.folder);
    }
    return ledger;
  } catch (const Error& error) {
    throw Error(Renamed(error.what(), mirror, arguments.folder));
  }
}

// Standard input is a socket, on which each side sends a byte when it has done its part.
void AwaitTurn() {
  char byte = 0;
  if (ReadSome(STDIN_FILENO, &byte, 1, "standard input") == 0) Fail("the driver has ended");
}
void EndTurn() { WriteAll(STDIN_FILENO, ".", "the socket to the driver"); }

int Lead(const LeadArguments& arguments) {
  AwaitTurn();
  const Gate gate("evpack", arguments);
  if (gate.options().detail)
    Fail("a cluster audit writes no HTML; use `evpack archive audit`, or another format");
  ProtectArchive(arguments, gate);
  EndTurn();

  AwaitTurn();
  const std::string& folder = arguments.folder;
  const archive::CheckedLedger ledger =
      arguments.mirrored ? CheckMirror(arguments, gate)
                         : CheckArchive(arguments, gate, folder, archive::ListFiles(folder));
  const auto pack_of = [&](size_t job) { return PackOf(folder, ledger.holdings[job]); };
  const Message brief = {{"policy", format::ToBase64(gate.policy().source().SerializeAsString())},
                         {"at", gate.options().at}};
  WriteNewFile(arguments.work + "/brief", brief.dump());
  WorkOutput jobs(arguments.work, "jobs");
  std::unordered_map<std::string, size_t> job_at;
  for (size_t job = 0; job < ledger.holdings.size(); ++job) {
    const verifier::ArchivedPack pack = pack_of(job);
    jobs.Add(JobOf(job, pack).dump() + "\n");
    job_at.emplace(Printable(pack.path), job);
  }
  jobs.Close();
  EndTurn();

  AwaitTurn();
  Results results(arguments.work, ledger.holdings.size());
  WorkOutput verdicts(arguments.work, "verdicts");
  const auto add_row = [&](const verifier::PackResult& result) {
    const auto found = job_at.find(result.path);
    if (found == job_at.end()) return verdicts.Add(VerdictLine(result, nullptr, {}));
    const verifier::ArchivedPack pack = pack_of(found->second);
    return verdicts.Add(VerdictLine(result, &pack, results.Omissions(found->second)));
  };
  const int code = ReportAudit(
      arguments, gate, ledger, results.runs(), [&](size_t job) { return results.Examined(job); },
      add_row);
  verdicts.Close();
  EndTurn();
  return code;
}

}  // namespace
}  // namespace cluster

void AddClusterSteps(Command program) {
  Command steps = program.AddHidden("cluster-step", "Private to `python -m evpack.cluster`");
  const auto arguments = std::make_shared<cluster::LeadArguments>();

  Command lead = steps.Add("lead", "Check the ledger, give out jobs, and conclude");
  lead.Option("DIR", arguments->folder, "The archive", Command::kRequired);
  lead.Option("--work", arguments->work, "The work folder", Command::kRequired);
  lead.Flag("--mirrored", arguments->mirrored, "Read the ledger from the work folder");
  DeclareAuditOptions(lead, *arguments);
  lead.Run([arguments] { return cluster::Lead(*arguments); });

  Command examine = steps.Add("examine", "Judge the packs of some jobs");
  examine.Option("WORK", arguments->work, "The work folder", Command::kRequired);
  examine.Run([arguments] { return cluster::ExamineJobs(arguments->work); });
}

}  // namespace evpack::cli
