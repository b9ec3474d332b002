#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "reports/text/overview.h"

namespace evpack::cli {

void AddInfoCommand(Command program) {
  const auto path = std::make_shared<std::string>();
  Command info = program.Add("info", "Show what the agent could do, and what it did");
  info.Option("PACK", *path, "The pack, or - for standard input", Command::kRequired);
  info.Run([path] {
    const review::Overview overview = review::Summarise(*path);
    std::cout << reports::OverviewText(overview);
    return review::ExitCode(review::PackResult{.integrity = overview.pack.integrity});
  });
}

}  // namespace evpack::cli
