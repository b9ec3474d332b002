#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/packverify/gate.h"
#include "reports/explain.h"

namespace evpack::cli {
namespace {

struct Arguments : GateArguments {
  std::string explain;
};

int Explain(const Arguments& arguments) {
  // Its exit code of 0 must not pass for a verdict.
  if (!arguments.packs.empty()) Fail("--explain verifies nothing; give it no PACK");
  const reports::Explanation* found = reports::FindExplanation(arguments.explain);
  if (found == nullptr) {
    std::vector<std::string> ids;
    for (const reports::Explanation& one : reports::Explanations()) ids.emplace_back(one.id);
    Fail("--explain {}: no such id; the ids are {}", Printable(arguments.explain), Join(ids, ", "));
  }
  fmt::print("{}", reports::ExplanationText(*found));
  return 0;
}

int Verify(const Arguments& arguments) {
  if (arguments.policy.empty()) Fail("--policy is required\nsee `packverify --help`");
  if (arguments.packs.empty()) Fail("PACK is required\nsee `packverify --help`");
  return RunGate(arguments);
}

void Declare(Command command) {
  const auto arguments = std::make_shared<Arguments>();
  command.Option("--policy", arguments->policy, "The reviewer's policy.yaml; required to verify");
  DeclareGateOptions(command, *arguments);
  command.Option("--roster", arguments->rosters,
                 "A signed list of attempts that must each have a pack; may be repeated");
  command.Option("--checkpoint", arguments->checkpoints,
                 "A file of checkpoints kept elsewhere during the run; may be repeated");
  command.Option("--receipt", arguments->receipt,
                 "The pack's receipt from an archive; otherwise PACK.tlog-proof, if it exists");
  command.Option("--explain", arguments->explain,
                 "Say what an obligation or a control, such as R2, demands, and exit");
  command.Option("PACK", arguments->packs, "Packs, folders of packs, or - for standard input");
  command.Run([arguments] {
    return arguments->explain.empty() ? Verify(*arguments) : Explain(*arguments);
  });
}

}  // namespace
}  // namespace evpack::cli

int main(int argc, char** argv) {
  return evpack::cli::Command::Main(
      argc, argv, "packverify",
      "Proves, refutes or leaves unproven three claims about each recorded run.\n"
      "Exit codes: 0 proven or waived, 1 refuted, 2 unreadable or missing, 3 unproven or unsealed, "
      "4 tampered or untrusted.",
      evpack::cli::Declare);
}
