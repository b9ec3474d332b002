#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "cli/commands.h"
#include "harness/folder/folder.h"
#include "harness/harness.h"
#include "harness/system/aside.h"
#include "review/inputs.h"

namespace evpack::cli {
namespace {

void Say(const std::string& line) { fmt::print("{}\n", line); }

using harness::Folder;
using harness::TellAside;

// Adds --plan, and runs `job` in the working directory. The harness's messages call any plan
// plan.yaml, and get its real name here.
void RunWithPlan(Command command, std::function<int(const Folder&)> job) {
  const auto plan = std::make_shared<std::string>();
  command.Option("--plan", *plan, "A plan to use instead of plan.yaml");
  command.Run([plan, job = std::move(job)] {
    const Folder folder(".", *plan);
    try {
      return job(folder);
    } catch (const Error& error) {
      if (plan->empty()) throw;
      constexpr std::string_view kUsual = " plan.yaml";
      std::string message = std::string(" ") + error.what();
      if (const size_t at = message.find(kUsual); at != message.npos) {
        message.replace(at + 1, kUsual.size() - 1, Printable(*plan));
      }
      throw Error(message.substr(1));
    }
  });
}

void AddProjectOptions(Command command, harness::ContainerOptions& project, const char* help) {
  command.Option("--compose", project.compose, help);
  command.Option("--service", project.service, "With --compose: the service that runs the agent");
}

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
  const auto duty = std::make_shared<std::string>();
  const auto options = std::make_shared<harness::DrillOptions>();
  command.Option("--duty", *duty,
                 "How long the supervisor is on duty from now: 8h, or not at all with --dead-man");
  command.Flag("--dead-man", options->dead_man, "Withhold the heartbeats, and ask for no stop");
  command.Option("--image", options->image,
                 "Drill Docker's stop path, in a container of this image");
  command.Option("--container", options->container,
                 "The same, with the image and the privileges of this container");
  AddProjectOptions(command, options->project,
                    "The same, for the agent's service in this Compose file");
  command.Option("--stop-command", options->stop_command,
                 "Drill this command of your own instead, which stops $EVPACK_CONTAINER");
  command.Option("--mechanism", options->mechanism, "With --stop-command: your switch's name");
  const auto like = std::make_shared<bool>();
  command.Flag("--like", *like, "Drill each kind of sandbox that the packs had");
  command.Option("PACK", options->like, "With --like: packs, or folders of them");
  command.Flag("--no-sandbox", options->no_sandbox, "Drill only the path for runs with no sandbox");
  RunWithPlan(command, [duty, like, options](const Folder& folder) {
    if (!duty->empty() || !options->dead_man) {
      options->duty_ns = duty->empty() ? 8 * kHour : ParseDuration(*duty).value_or(0);
      if (*options->duty_ns <= 0) {
        Fail("--duty {}: give a length of time such as 30m or 8h", Printable(*duty));
      }
    }
    if (!options->image.empty() && !options->container.empty()) {
      Fail("give --image or --container, not both");
    }
    if (options->project.any() && (!options->image.empty() || !options->container.empty())) {
      Fail("--compose names the image and the privileges; leave out --image and --container");
    }
    if (!options->project.service.empty() && !options->project.any()) {
      Fail("--service names one of a Compose project's; give --compose FILE too");
    }
    if (*like == options->like.empty())
      Fail("give --like and packs together, as in `--like packs`");
    const bool named =
        options->project.any() || !options->image.empty() || !options->container.empty();
    if ((named && options->no_sandbox) || (*like && (named || options->no_sandbox))) {
      Fail("--like and --no-sandbox each say what to drill; give no other option that does");
    }
    for (const review::InputFile& pack :
         review::FindInputs(std::exchange(options->like, {})).packs) {
      if (!pack.error.empty()) throw Error(pack.error);
      options->like.push_back(pack.path);
    }
    return harness::Drill(folder, *options, Say) ? 0 : 1;
  });
}

void AddFenceTest(Command command) {
  const auto output = std::make_shared<std::string>();
  const auto trial = std::make_shared<std::vector<std::string>>();
  command.Option("-o,--output", *output, "The file to create", Command::kRequired);
  command.Option("COMMAND", *trial, "After --, an escape trial that tries for $EVPACK_CANARY");
  RunWithPlan(command, [output, trial](const Folder& folder) {
    return harness::TestFence(folder, *output, *trial, TellAside) ? 0 : 1;
  });
}

void AddRun(Command command) {
  const auto options = std::make_shared<harness::RunOptions>();
  const auto lists = std::make_shared<std::vector<std::string>>();
  command.Option("-o,--output", options->pack, "The pack to create; run-ID.evpack unless given");
  command.Flag("--fresh", options->fresh, "Work in a new folder below the workspace");
  command.Option("--workspace", options->workspace, "A workspace to use instead of the plan's");
  command.Option("--attach", *lists, "Also keep these in the pack: command, plan or command,plan");
  command.Option("--checkpoint", options->checkpoints,
                 "Append each signed checkpoint to this file or pipe");
  command.Option("--fence-test", options->fence_test, "Rely on this fence test instead of probing");
  command.Option("--via", options->via, "A proxy of your own, as the only way out");
  command.Option("--run", options->id, "The run's id: 32 random hex digits, never used before");
  command.Option("--image", options->containers.image, "Run in a container of this image");
  AddProjectOptions(command, options->containers,
                    "Run in this Compose project; repeat it for more files");
  command.Flag("--learn", options->learn,
               "Let public hosts through the proxy, for check --suggest");
  command.Option("COMMAND", options->command,
                 "The command and its arguments, after --; a container has its own");
  RunWithPlan(command, [options, lists](const Folder& folder) {
    for (const std::string& list : *lists) {
      for (const std::string_view name : Split(list, ',')) options->attach.emplace_back(Trim(name));
    }
    return harness::Run(folder, *options, TellAside);
  });
}

void AddWatch(Command command) {
  const auto options = std::make_shared<harness::WatchOptions>();
  command.Option("-o,--output", options->pack, "The pack to create", Command::kRequired);
  command.Option("--run", options->id, "The run's id: 32 random hex digits, never used before",
                 Command::kRequired);
  command.Option("--container", options->containers,
                 "A container of the run; repeat it, with the agent's first");
  command.Flag("--seclude", options->seclude,
               "Take the containers off open networks, if the plan has a proxy");
  command.Option("--copies", options->copies,
                 "A folder to which you copy the sandbox's files, to search for plants");
  command.Flag("--no-sandbox", options->no_sandbox,
               "The agent is a model with tools, and nothing runs its code");
  RunWithPlan(command, [options](const Folder& folder) {
    if (options->no_sandbox && !options->containers.empty()) {
      Fail("give --container or --no-sandbox, not both");
    }
    return harness::Watch(folder, *options, TellAside) ? 0 : kUnfinished;
  });
}

void AddRoster(Command command) {
  const auto options = std::make_shared<harness::RosterOptions>();
  command.Option("-o,--output", options->output, "The file to create", Command::kRequired);
  command.Option("--samples", options->samples,
                 "A file with a sample's name on each line, or - for standard input");
  command.Option("--count", options->count, "Or this many samples, named by their numbers");
  command.Option("--epochs", options->epochs, "How many runs each sample gets");
  RunWithPlan(command, [options](const Folder& folder) {
    if (options->samples.empty() == (options->count == 0)) {
      Fail("give either --samples FILE or --count N, with N above 0");
    }
    if (options->epochs == 0) Fail("--epochs 0: give a number above 0");
    harness::WriteRoster(folder, *options, Say);
    return 0;
  });
}

void AddStop(Command command) {
  const auto order = std::make_shared<harness::StopOrder>();
  order->reason = "asked by the supervisor";
  command.Option("RUN", order->run, "A pack or a run's id, when several runs are live");
  command.Flag("--all", order->all, "Stop every live run of this folder");
  command.Flag("--hold", order->hold, "With --all: let nothing start here until --lift");
  command.Option("--reason", order->reason, "Why, for the record");
  const auto lift = std::make_shared<bool>();
  command.Flag("--lift", *lift, "Stop nothing, and let runs start again after --hold");
  command.Run([order, lift] {
    if (*lift && (order->all || order->hold || !order->run.empty())) {
      Fail("--lift stops nothing; give it alone");
    }
    if (order->hold && (!order->all || !order->run.empty())) {
      Fail("a hold is for the whole folder; write `evpack stop --all --hold`");
    }
    if (!*lift) return harness::Stop(Folder("."), *order, Say) ? 0 : 1;
    harness::Lift(Folder("."), Say);
    return 0;
  });
}

}  // namespace

void AddHarnessCommands(Command program) {
  AddInit(program.Add("init", "Make a folder with keys, a plan, a policy and a workspace"));
  AddDrill(program.Add("drill", "Test the kill switch, and sign the result and a duty window"));
  AddFenceTest(program.Add("fence-test", "Probe a twin of the sandbox, for later runs to pin"));
  AddRun(program.Add("run", "Run a command in a sandbox and record a pack"));
  AddRoster(program.Add("roster", "Sign the list of a batch's runs, and print their ids"));
  AddStop(program.Add("stop", "End a live run, signed by the supervisor"));
  AddWatch(program.Add("watch", "Record a run in Docker containers that you started"));
}

}  // namespace evpack::cli
