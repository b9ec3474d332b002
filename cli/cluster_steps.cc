// `evpack cluster-step` is private to python/evpack/cluster, and may change in any release. It is
// `evpack archive audit` cut in two: the lead checks the ledger and concludes, and examiners judge
// the packs elsewhere. They talk through files in a work folder, which Python carries between them.
//
//   brief     from the lead: the policy and the options
//   jobs      from the lead: a line for each pack
//   examined  from an examiner: a line for each job, which the lead gets in the order of the jobs
//
// There are two rounds of jobs. The second has the runs on which a failed drill may bear, and its
// lines are added to `examined`.

#include <unistd.h>

#include <deque>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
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

void WriteJobs(const std::string& work, const std::vector<size_t>& numbers,
               const std::function<review::Job(size_t)>& job_of) {
  WorkOutput jobs(work, "jobs");
  for (const size_t number : numbers) {
    const review::Job job = job_of(number);
    const Message line = {{"job", number},
                          {"object", archive::ObjectPath(job.pack.entry)},
                          {"size", job.pack.entry.size},
                          {"what", format::ToBase64(job.Encode())}};
    jobs.Add(line.dump() + "\n");
  }
  jobs.Close();
}

// The packs are 0.evpack, 1.evpack and so on, in the order of the jobs.
int ExamineJobs(const std::string& work) {
  const Message brief = Message::parse(WorkInput(work, "brief"));
  v1::Policy source;
  if (!source.ParseFromString(BytesOf(brief.at("policy")))) Fail("the brief has no policy");
  const verifier::Policy policy(std::move(source));

  WorkOutput results(work, "examined");
  std::deque<WorkOutput> tables;
  for (const std::string_view name : kTallyTables) tables.emplace_back(work, name);
  std::ifstream jobs = WorkInput(work, "jobs");
  size_t written = 0;
  std::string line;
  for (size_t i = 0; written < kEnoughOutput && std::getline(jobs, line); ++i) {
    const Message order = Message::parse(line);
    const review::Job job = review::Job::Decode(BytesOf(order.at("what")));
    review::Tallies tallies;
    const review::Examined examined =
        review::Examine(job, fmt::format("{}/{}.evpack", work, i), policy,
                        {.at = brief.at("at"), .tallies = &tallies});
    // What is not the entry's pack says nothing of the entry's run.
    if (!examined.result.error.empty()) tallies = {};
    // The first round gave the rows.
    if (!job.drills.empty()) tallies.rows.clear();
    for (const review::TallyRow& row : tallies.rows)
      written += tables[TableOf(row)].Add(TallyLine(job.pack.entry.id, row));
    const Message result = {{"job", order.at("job")},
                            {"examined", format::ToBase64(examined.Encode())},
                            {"omissions", tallies.omissions}};
    written += results.Add(result.dump() + "\n");
  }
  results.Close();
  for (WorkOutput& table : tables) table.Close();
  return 0;
}

// What the examiners said. It refuses a result that is lost or doubled.
class Results {
 public:
  Results(const std::string& work, size_t count)
      : file_(WorkInput(work, "examined")), offsets_(count) {}

  // Reads on: the results of these jobs, which replace any earlier ones.
  void AddRound(const std::vector<size_t>& jobs) {
    size_t count = 0;
    file_.clear();
    file_.seekg(end_);
    for (std::string line; std::getline(file_, line); end_ += std::ssize(line) + 1, ++count) {
      if (count == jobs.size() || Message::parse(line).at("job") != jobs[count])
        Fail("the result for pack {} of the ledger is not in its place", count);
      offsets_[jobs[count]] = end_;
    }
    if (count != jobs.size())
      Fail("the workers gave {} for {}", Count(count, "result"), Count(jobs.size(), "pack"));
  }

  review::Examined Examined(size_t job) { return Decode(Read(job)); }
  std::vector<std::string> Omissions(size_t job) { return Read(job).at("omissions"); }

 private:
  static review::Examined Decode(const Message& result) {
    return review::Examined::Decode(BytesOf(result.at("examined")));
  }
  Message Read(size_t job) {
    std::string line;
    file_.clear();
    std::getline(file_.seekg(offsets_.at(job)), line);
    return Message::parse(line);
  }

  std::ifstream file_;
  std::vector<std::streamoff> offsets_;
  std::streamoff end_ = 0;
};

std::string Renamed(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// Problems name the archive, and not the copy in which they were found.
archive::CheckedLedger CheckMirror(const LeadArguments& arguments, const ReviewGate& gate) {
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
  const ReviewGate gate("evpack", arguments);
  if (gate.options().detail)
    Fail("a cluster audit writes no HTML; use `evpack archive audit`, or another format");
  ProtectArchive(arguments, gate);
  EndTurn();

  AwaitTurn();
  const std::string& folder = arguments.folder;
  const archive::CheckedLedger ledger =
      arguments.mirrored ? CheckMirror(arguments, gate)
                         : CheckArchive(arguments, gate, folder, archive::ListFiles(folder));
  const Message brief = {{"policy", format::ToBase64(gate.policy().source().SerializeAsString())},
                         {"at", gate.options().at}};
  WriteNewFile(arguments.work + "/brief", brief.dump());
  const size_t count = ledger.holdings.size();
  review::AuditRounds rounds(count);
  const auto job_of = [&](size_t number) {
    review::Job job = JobOf(folder, ledger.holdings[number]);
    job.drills = rounds.DrillsFor(number);
    return job;
  };
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  WriteJobs(arguments.work, all, job_of);
  EndTurn();

  AwaitTurn();
  Results results(arguments.work, count);
  results.AddRound(all);
  for (const size_t job : all) rounds.Add(job, results.Examined(job));
  const std::vector<size_t> again = rounds.Again();
  WriteJobs(arguments.work, again, job_of);
  EndTurn();

  AwaitTurn();
  results.AddRound(again);
  std::unordered_map<std::string, size_t> job_at;
  for (const size_t job : all)
    job_at.emplace(Printable(JobOf(folder, ledger.holdings[job]).path), job);
  WorkOutput verdicts(arguments.work, "verdicts");
  const auto add_row = [&](const review::PackResult& result) {
    const auto found = job_at.find(result.path);
    if (found == job_at.end()) return verdicts.Add(VerdictLine(result, nullptr, {}));
    return verdicts.Add(
        VerdictLine(result, &ledger.holdings[found->second], results.Omissions(found->second)));
  };
  const int code = ReportAudit(
      arguments, gate, ledger, rounds.runs(), [&](size_t job) { return results.Examined(job); },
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
