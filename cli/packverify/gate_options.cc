#include "cli/packverify/gate.h"

namespace evpack::cli {

void DeclareGateOptions(Command command, GateArguments& arguments) {
  command.Choice("--format", arguments.format, FormatNames(),
                 "The form of the report on standard output");
  command.Option("--report", arguments.reports, "Also write this report; may be repeated");
  command.Option("--sign", arguments.sign, "The key for an attestation: a file or env:NAME");
  command.Flag("--audit", arguments.audit,
               "Report verdicts without failing on them; exit codes 2 and 4 remain");
  command.Option("--at", arguments.at, "The time at which waivers are judged; now, unless given");
  command.Option("--jobs", arguments.jobs,
                 "How many threads to verify with; one for each core, unless given");
  command.Flag("--verbose", arguments.verbose, "Show every pack and every error, even of many");
  command.Choice("--color", arguments.colour, {"auto", "always", "never"},
                 "Whether standard output has colour");
}

}  // namespace evpack::cli
