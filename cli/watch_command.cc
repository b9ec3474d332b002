#include "cli/watch_command.h"

#include <memory>

#include "cli/commands.h"
#include "harness/folder/folder.h"
#include "importers/fence.h"

namespace evpack::cli {

harness::FenceImporter DockerImporter() {
  return [](const std::string& file, const std::string& agent, const std::string& version) {
    importers::FenceQuery query{.files = {file}, .as = {{"service", agent}, {"version", version}}};
    query.all_are_peers = true;
    // An engine built from source may have no number, and is then taken for the oldest.
    if (version.find_first_of("0123456789") != 0) query.as["version"] = "0";
    return importers::ImportDocker(query).readings;
  };
}

void AddWatchCommand(Command program) {
  Command command = program.Add("watch", "Record a run in Docker containers that you started");
  const auto options = std::make_shared<harness::WatchOptions>();
  command.Option("-o,--output", options->pack, "The pack to create", Command::kRequired);
  command.Option("--run", options->id, "The run's id: 32 random hex digits, never used before",
                 Command::kRequired);
  command.Option("--container", options->containers,
                 "A container of the run; repeat it, with the agent's first");
  command.Run([options] {
    return harness::Watch(".", *options, DockerImporter(), harness::TellAside) ? 0 : kUnfinished;
  });
}

}  // namespace evpack::cli
