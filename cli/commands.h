#pragma once

#include "cli/command.h"

// Each of these adds its subcommands to the `evpack` program.
namespace evpack::cli {

// init, drill, fence-test, run, roster, stop and watch.
void AddHarnessCommands(Command program);
void AddCatCommand(Command program);
// join and redact.
void AddPackCommands(Command program);
void AddInfoCommand(Command program);
// reach and check.
void AddConfigCommands(Command program);
// key new and key public.
void AddKeyCommands(Command program);
void AddImportCommand(Command program);
void AddRecordCommand(Command program);
void AddObserveCommands(Command program);
void AddArchiveCommands(Command program);
void AddClusterSteps(Command program);

}  // namespace evpack::cli
