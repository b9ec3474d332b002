#include "cli/command.h"
#include "cli/commands.h"

namespace evpack::cli {
namespace {

void Declare(Command program) {
  AddHarnessCommands(program);
  AddRecordCommand(program);
  AddObserveCommands(program);
  AddKeyCommands(program);
  AddInfoCommand(program);
  AddCatCommand(program);
  AddPackCommands(program);
  AddArchiveCommands(program);
  AddClusterSteps(program);
  AddImportCommand(program);
  AddConfigCommands(program);
}

}  // namespace
}  // namespace evpack::cli

int main(int argc, char** argv) {
  return evpack::cli::Command::Main(
      argc, argv, "evpack", "Record what an agent could do and what it did, as a signed pack.",
      evpack::cli::Declare);
}
