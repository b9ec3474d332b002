#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "review/overview.h"

namespace evpack::cli {

void AddInfoCommand(Command program) {
  const auto path = std::make_shared<std::string>();
  Command info = program.Add("info", "Show what the agent could do, and what it did");
  info.Option("PACK", *path, "The pack, or - for standard input", Command::kRequired);
  info.Run([path] {
    const verifier::Overview overview = verifier::Summarise(*path);
    std::cout << overview.text;
    return verifier::ExitCode(verifier::PackResult{.integrity = overview.integrity});
  });
}

}  // namespace evpack::cli
