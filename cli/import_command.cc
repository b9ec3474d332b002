#include <algorithm>
#include <csignal>
#include <filesystem>
#include <memory>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/labels.h"
#include "cli/signing_key.h"
#include "format/reader.h"
#include "harness/folder/folder.h"
#include "harness/system/aside.h"
#include "importers/import_stream.h"

namespace evpack::cli {
namespace {

struct Arguments {
  importers::ImportOptions options;
  std::string run;
  std::string key;
  std::vector<std::string> fences;
  std::vector<std::string> labels;
  std::vector<std::string> logs;
  bool inside = false;
  bool outside = false;
};

class RunIds : public format::PackVisitor {
 public:
  bool OnStream(const format::StreamHeader& header) override {
    if (!header.standalone) ids.insert(header.id);
    return false;
  }
  void OnRecord(uint64_t /*index*/, const v1::Record* /*record*/) override {}
  void OnEnd(const format::Ending& /*ending*/) override {}

  std::set<std::string> ids;
};

std::string RunId(const std::string& run) {
  if (const std::optional<std::string> id = harness::ParseRunId(run)) return *id;
  std::error_code missing;
  if (!std::filesystem::is_regular_file(run, missing)) {
    Fail("--run {}: give the run's id, as 32 hex digits, or its pack", run);
  }
  RunIds found;
  format::ReadPackFile(run, found);
  if (found.ids.size() != 1) {
    Fail("{}: holds {}; give --run the pack of one", run, Count(found.ids.size(), "run"));
  }
  return *found.ids.begin();
}

std::pair<std::string, std::string> Pair(const std::string& text, std::string_view usage) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) Fail("{}: write it as {}", text, usage);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void TakeFences(Arguments& arguments) {
  auto& fences = arguments.options.fences;
  for (const std::string& fence : arguments.fences) {
    const auto [kind, file] = Pair(fence, "--fence KIND=FILE");
    fences[kind].files.push_back(file);
  }
  for (const auto& [key, value] : ParseLabels(arguments.labels, "--as")) {
    const size_t colon = key.find(':');
    const bool for_one_kind = colon != std::string::npos;
    bool used = false;
    for (auto& [kind, query] : fences) {
      if (for_one_kind && key.substr(0, colon) != kind) continue;
      const std::string name = for_one_kind ? key.substr(colon + 1) : key;
      if (for_one_kind || !query.as.contains(name)) query.as[name] = value;
      used = true;
    }
    if (!used) Fail("--as {}={}: there is no --fence that it applies to", key, value);
  }
}

void TakeLogs(Arguments& arguments) {
  importers::ImportOptions& options = arguments.options;
  for (const std::string& log : arguments.logs) {
    const auto [kind, file] = Pair(log, "--log KIND=FILE");
    if (kind != "squid" && kind != "har") Fail("--log {}: the kinds are squid and har", log);
    options.logs.push_back({kind, file});
  }
  const auto squids = std::ranges::count(options.logs, "squid", &importers::LogFile::kind);
  if (options.follow && (squids != 1 || options.logs.size() != 1)) {
    Fail("--follow takes one log, as --log squid=PIPE");
  }
  if (!options.logformat.empty() && squids == 0) Fail("--logformat needs --log squid=FILE");
  if (!options.cache_log.empty() && !options.follow) Fail("--cache-log needs --follow");
}

void Tell(const std::string& line) { harness::TellAside(Printable(line)); }

// Looks where the harness does, but an observer's folder need not hold a plan.
int Import(Arguments& arguments) {
  importers::ImportOptions& options = arguments.options;
  TakeFences(arguments);
  TakeLogs(arguments);
  if (options.fences.empty() && options.logs.empty()) {
    Fail("nothing to import; give --fence KIND=FILE or --log KIND=FILE");
  }
  if (arguments.inside && arguments.outside) Fail("give --inside or --outside, not both");
  if (arguments.inside || arguments.outside) options.inside = arguments.inside;
  if (options.stream.name.empty()) {
    options.stream.name =
        options.logs.empty() ? options.fences.begin()->first : options.logs.front().kind;
  }
  options.stream.run_id = RunId(arguments.run);
  // A lost terminal is no reason to leave the stream unsealed.
  std::signal(SIGPIPE, SIG_IGN);
  importers::ImportStream(options, SigningKey(arguments.key, "observer"), Tell);
  return 0;
}

}  // namespace

void AddImportCommand(Command program) {
  const auto arguments = std::make_shared<Arguments>();
  importers::ImportOptions& options = arguments->options;
  Command command =
      program.Add("import", "Record another sandbox's configuration and logs as a stream of a run");
  command.Option("--run", arguments->run, "The run's id, or its pack", Command::kRequired);
  command.Option("-o,--output", options.output, "The file to create", Command::kRequired);
  command.Option("--key", arguments->key,
                 "The signing key; $EVPACK_OBSERVER_KEY or keys/observer.key unless given");
  command.Option("--stream", options.stream.name,
                 "The stream's name; the kind of the log, or else of the fence, unless given");
  command.Option("--fence", arguments->fences, "A configuration to record; may be repeated");
  command.Option("--as", arguments->labels,
                 "Whose fence it is; KIND:KEY=VALUE is for one kind; may be repeated");
  command.Option("--log", arguments->logs,
                 "A squid or har log, or with -, standard input; may be repeated");
  command.Option("--logformat", options.logformat,
                 "The Squid log's format; from --fence squid=FILE, or else native, unless given");
  command.Flag("--follow", options.follow, "Watch a running Squid, whose log is a pipe");
  command.Option("--cache-log", options.cache_log,
                 "With --follow, Squid's cache.log, to show that it shut down cleanly");
  command.Flag("--inside", arguments->inside, "The agent could have changed these files");
  command.Flag("--outside", arguments->outside, "The HAR was recorded beyond the agent's control");
  command.Run([arguments] { return Import(*arguments); });
}

}  // namespace evpack::cli
