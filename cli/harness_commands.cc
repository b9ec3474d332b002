#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/commands.h"
#include "cli/watch_command.h"
#include "harness/harness.h"

namespace evpack::cli {
namespace {

void Say(const std::string& line) { fmt::print("{}\n", line); }

// During a run, standard output is the command's alone, and a lost terminal is no reason to fail.
void SayAside(const std::string& line) { std::fputs(("evpack: " + line + "\n").c_str(), stderr); }

void AddInit(Command command) {
  const auto folder = std::make_shared<std::string>();
  command.Option("DIR", *folder, "The folder, which is made if it is missing", Command::kRequired);
  command.Run([folder] {
    harness::Init(*folder);
    Say(fmt::format("wrote keys/, workspace/, plan.yaml and policy.yaml in {}",
                    Printable(*folder)));
    Say("next, in that folder: evpack drill && evpack run -o run.evpack -- COMMAND");
    return 0;
  });
}

void AddDrill(Command command) {
  const auto duty = std::make_shared<std::string>("8h");
  command.Option("--duty", *duty, "How long the supervisor is on duty from now");
  const auto docker = std::make_shared<harness::DrillSubject>();
  command.Option("--image", docker->image,
                 "Drill Docker's stop path, in a container of this image");
  command.Option("--container", docker->container,
                 "The same, with the image and the privileges of this container");
  command.Run([duty, docker] {
    const int64_t length = ParseDuration(*duty).value_or(0);
    if (length <= 0) Fail("--duty {}: give a length of time such as 30m or 8h", Printable(*duty));
    if (docker->image.empty() && docker->container.empty()) {
      return harness::Drill(".", length, Say) ? 0 : 1;
    }
    if (!docker->image.empty() && !docker->container.empty()) {
      Fail("give --image or --container, not both");
    }
    return harness::DrillDocker(".", *docker, length, DockerImporter(), Say) ? 0 : 1;
  });
}

void AddFenceTest(Command command) {
  const auto output = std::make_shared<std::string>();
  const auto trial = std::make_shared<std::vector<std::string>>();
  command.Option("-o,--output", *output, "The file to create", Command::kRequired);
  command.Option("COMMAND", *trial, "After --, an escape trial that tries for $EVPACK_CANARY");
  command.Run(
      [output, trial] { return harness::TestFence(".", *output, *trial, SayAside) ? 0 : 1; });
}

void AddRun(Command command) {
  const auto options = std::make_shared<harness::RunOptions>();
  const auto lists = std::make_shared<std::vector<std::string>>();
  command.Option("-o,--output", options->pack, "The pack to create; run-ID.evpack unless given");
  command.Option("--attach", *lists, "Also keep these in the pack: command, plan or command,plan");
  command.Option("--checkpoint", options->checkpoints,
                 "Append each signed checkpoint to this file or pipe");
  command.Option("--fence-test", options->fence_test, "Rely on this fence test instead of probing");
  command.Option("--via", options->via, "A proxy of your own, as the only way out");
  command.Option("--run", options->id, "The run's id: 32 random hex digits, never used before");
  command.Option("COMMAND", options->command, "The command and its arguments, after --",
                 Command::kRequired);
  command.Run([options, lists] {
    for (const std::string& list : *lists) {
      for (const std::string_view name : Split(list, ',')) options->attach.emplace_back(Trim(name));
    }
    return harness::Run(".", *options, SayAside);
  });
}

void AddStop(Command command) {
  const auto order = std::make_shared<harness::StopOrder>();
  order->reason = "asked by the supervisor";
  command.Option("RUN", order->run, "A pack or a run's id, when several runs are live");
  command.Flag("--all", order->all, "Stop every live run of this folder");
  command.Option("--reason", order->reason, "Why, for the record");
  command.Run([order] { return harness::Stop(".", *order, Say) ? 0 : 1; });
}

}  // namespace

void AddHarnessCommands(Command program) {
  AddInit(program.Add("init", "Make a folder with keys, a plan, a policy and a workspace"));
  AddDrill(program.Add("drill", "Test the kill switch, and sign the result and a duty window"));
  AddFenceTest(program.Add("fence-test", "Probe a twin of the sandbox, for later runs to pin"));
  AddRun(program.Add("run", "Run a command in a sandbox and record a pack"));
  AddStop(program.Add("stop", "End a live run, signed by the supervisor"));
}

}  // namespace evpack::cli
