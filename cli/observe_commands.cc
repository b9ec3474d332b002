#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "harness/folder/folder.h"
#include "harness/jobs/observe.h"
#include "schema/record_json.h"

namespace evpack::cli {
namespace {

void PrintLineNow(const std::string& line) {
  WriteAll(STDOUT_FILENO, line + "\n", "standard output");
}

// It has no place in a stream yet.
void PrintRecordLine(const v1::Record& record) {
  const std::string line = RecordJson("", 0, &record);
  PrintLineNow("{" + line.substr(std::string_view(R"({"stream":"","index":0,)").size()));
}

void AddContainersOption(Command command, std::vector<std::string>& containers) {
  command.Option("--container", containers,
                 "A container of the run; repeat it, with the agent's first", Command::kRequired);
}

void AddObserveSource(Command command) {
  const auto lists = std::make_shared<std::vector<std::string>>();
  command.Option("--vouch", *lists,
                 "The coverage that your harness itself has, as in fence,credentials,tools,stop");
  command.Run([lists] {
    v1::Record record;
    v1::Source& source = *record.mutable_source() = harness::SourceOfParts();
    for (const std::string& list : *lists) {
      for (const std::string_view name : Split(list, ',')) {
        std::string upper(Trim(name));
        for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
        v1::Coverage coverage = v1::COVERAGE_UNSPECIFIED;
        v1::Coverage_Parse("COVERAGE_" + upper, &coverage);
        if (coverage == v1::COVERAGE_UNSPECIFIED) {
          Fail("--vouch {}: no such coverage; give some such as fence,credentials,tools,stop",
               Printable(name));
        }
        source.add_coverage(coverage);
      }
    }
    PrintRecordLine(record);
    return 0;
  });
}

void AddObserveFence(Command command) {
  const auto containers = std::make_shared<std::vector<std::string>>();
  const auto phase = std::make_shared<std::string>();
  AddContainersOption(command, *containers);
  command.Choice("--phase", *phase, {"start", "end"},
                 "Before the `start` record, or after the `end`", Command::kRequired);
  command.Run([containers, phase] {
    harness::ObserveFence(*containers, *phase == "start" ? v1::PHASE_START : v1::PHASE_END,
                          PrintRecordLine);
    return 0;
  });
}

void AddObserveProbes(Command command) {
  const auto containers = std::make_shared<std::vector<std::string>>();
  AddContainersOption(command, *containers);
  command.Run([containers] {
    harness::ObserveProbes(*containers, PrintRecordLine);
    return 0;
  });
}

// A shell gives a command in the background /dev/null, and the scan would then come before the run.
void RequireInputThatLasts() {
  struct stat about {};
  if (fstat(STDIN_FILENO, &about) == 0 &&
      (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || isatty(STDIN_FILENO) != 0)) {
    return;
  }
  Fail("it watches until its input ends; give it a pipe, and close that after the teardown");
}

void AwaitEndOfInput() {
  std::array<char, 4096> ignored{};
  for (ssize_t got = 1; got != 0;) {
    got = read(STDIN_FILENO, ignored.data(), ignored.size());
    if (got < 0 && errno != EINTR) FailErrno("cannot read the input");
  }
}

void AddObserveOutputs(Command command) {
  const auto paths = std::make_shared<std::vector<std::string>>();
  const auto run = std::make_shared<std::string>();
  command.Option("PATH", *paths, "The host's path of each writable mount", Command::kRequired);
  command.Option("--run", *run, "The run's id, for other runs that share one of them");
  command.Run([paths, run] {
    const std::optional<std::string> id = run->empty() ? NewRunId() : harness::ParseRunId(*run);
    if (!id) Fail("--run {}: give the run's id as 32 hex digits", Printable(*run));
    RequireInputThatLasts();
    const auto meanwhile = [] {
      PrintLineNow(R"({"flush":true})");
      AwaitEndOfInput();
    };
    harness::ObserveOutputs(*paths, *id, meanwhile, PrintRecordLine);
    return 0;
  });
}

}  // namespace

void AddObserveCommands(Command program) {
  Command observe = program.Add("observe", "Print records for a harness that writes its own pack");
  AddObserveSource(observe.Add("source", "Print a source with these commands' blind spots"));
  AddObserveFence(observe.Add("fence", "Read the fence of containers, as it is at this moment"));
  AddObserveProbes(observe.Add("probes", "Try canaries on the host from the agent's container"));
  AddObserveOutputs(observe.Add("outputs", "Watch folders until the input ends, and scan them"));
}

}  // namespace evpack::cli
