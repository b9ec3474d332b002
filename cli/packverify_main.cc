#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/command.h"
#include "config/config.h"
#include "reports/formats.h"
#include "verifier/verify.h"

namespace evpack::cli {
namespace {

namespace fs = std::filesystem;
using verifier::PackResult;

// About a million checkpoints.
constexpr size_t kLargestCheckpointFile = size_t{256} << 20U;

struct Arguments {
  std::string policy;
  std::string format = "text";
  std::string at;
  unsigned jobs = 1;
  std::vector<std::string> checkpoints;
  std::vector<std::string> packs;
};

// Adds a result to fill in for a file, or for each pack below a folder.
void Find(const std::string& path, std::vector<PackResult>& packs) {
  std::error_code error;
  if (path == "-" || !fs::is_directory(path, error)) return packs.push_back({.path = path});
  std::vector<std::string> found;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (Lower(entry->path().extension().string()) == ".evpack" && !entry->is_directory(ignored)) {
      found.push_back(entry->path().string());
    }
  }
  std::ranges::sort(found);
  for (std::string& file : found) packs.push_back({.path = std::move(file)});
  if (!error && !found.empty()) return;
  const std::string why =
      error ? "cannot list all of it: " + error.message() : "holds no .evpack file";
  packs.push_back({.path = Printable(path), .error = Printable(path + ": " + why)});
}

int Verify(const Arguments& arguments) {
  const verifier::Policy policy(config::ReadPolicy(arguments.policy));
  const std::optional<int64_t> at = arguments.at.empty() ? WallNow() : ParseTime(arguments.at);
  if (!at)
    Fail("--at {}: write a date or a time, as in 2027-01-31 or 2027-01-31T08:00:00Z", arguments.at);
  verifier::Options options{.at = *at};
  for (const std::string& file : arguments.checkpoints) {
    verifier::AddCheckpoints(ReadFile(file, kLargestCheckpointFile), file, policy,
                             options.checkpoints);
  }

  std::vector<PackResult> packs;
  for (const std::string& path : arguments.packs) Find(path, packs);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < packs.size(); i = next++) {
      if (packs[i].error.empty()) packs[i] = verifier::VerifyFile(packs[i].path, policy, options);
    }
  };
  std::vector<std::thread> workers;
  for (size_t job = 1; job < std::min<size_t>(arguments.jobs, packs.size()); ++job)
    workers.emplace_back(work);
  work();
  for (std::thread& worker : workers) worker.join();
  verifier::ReportMissingRuns(options.checkpoints, packs);

  for (const PackResult& pack : packs) {
    if (!pack.error.empty()) fmt::print(stderr, "packverify: {}\n", pack.error);
  }
  const auto* format =
      std::ranges::find(reports::kFormats, arguments.format, &reports::Format::name);
  const auto report =
      format->make({.write = [](std::string_view text) { fmt::print("{}", text); }});
  int code = 0;
  for (const PackResult& pack : packs) {
    report->Add(pack);
    code = verifier::WorseExitCode(code, verifier::ExitCode(pack));
  }
  report->Finish({.exit_code = code});
  return code;
}

void Declare(Command command) {
  const auto arguments = std::make_shared<Arguments>();
  command.Option("--policy", arguments->policy, "The reviewer's policy.yaml", Command::kRequired);
  command.Choice("--format", arguments->format, {"text", "json"}, "The form of the report");
  command.Option("--jobs", arguments->jobs, "How many packs to verify at once");
  command.Option("--checkpoint", arguments->checkpoints,
                 "A file of checkpoints kept elsewhere during the run; may be repeated");
  command.Option("--at", arguments->at, "The time at which waivers are judged; now, unless given");
  command.Option("PACK", arguments->packs, "Packs, folders of packs, or - for standard input",
                 Command::kRequired);
  command.Run([arguments] { return Verify(*arguments); });
}

}  // namespace
}  // namespace evpack::cli

int main(int argc, char** argv) {
  return evpack::cli::Command::Main(
      argc, argv, "packverify",
      "Proves, refutes or leaves unproven three claims about each recorded run.\n"
      "Exit codes: 0 proven or waived, 1 refuted, 2 unreadable, 3 unproven or unsealed, 4 tampered "
      "or untrusted.",
      evpack::cli::Declare);
}
