#include <functional>
#include <iostream>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "format/rewrite.h"

namespace evpack::cli {
namespace {

struct PackArguments {
  std::vector<std::string> packs;
  std::string pack;
  std::string output;
  std::vector<std::string> names;
  bool in_place = false;
};

void Complain(const std::string& line) { std::cerr << "evpack: " + Printable(line) + "\n"; }

// `path` is the file that `rewrite` writes.
int Rewrite(const std::string& path, bool redacts,
            const std::function<format::Rewritten()>& rewrite) {
  format::Rewritten result;
  try {
    result = rewrite();
  } catch (const format::Tampered& error) {
    Complain(error.what());
    return kTampered;
  }
  for (const std::string& omission : result.omissions) Complain(omission);
  for (const std::string& name : result.unfinished) {
    Complain(fmt::format("{}: stream {} is unfinished, so the pack is unsealed", path, name));
  }
  fmt::print("wrote {}: {}{}\n", Printable(path), Count(result.streams, "stream"),
             redacts ? ", " + Count(result.redacted, "attachment") + " redacted" : "");
  return result.unfinished.empty() ? 0 : kUnfinished;
}

void CheckOutput(const std::string& output) {
  if (output.empty() || output == "-") Fail("give -o the name of a new file");
}

void AddJoin(Command command) {
  const auto given = std::make_shared<PackArguments>();
  command.Option("-o,--output", given->output, "The pack to create", Command::kRequired);
  command.Option("PACK", given->packs, "Packs of one run, or - for standard input",
                 Command::kRequired);
  command.Run([given] {
    CheckOutput(given->output);
    return Rewrite(given->output, /*redacts=*/false,
                   [&] { return format::JoinPacks(given->packs, given->output); });
  });
}

void AddRedact(Command command) {
  const auto given = std::make_shared<PackArguments>();
  command.Option("PACK", given->pack, "The pack, or - for standard input", Command::kRequired);
  command.Option("-o,--output", given->output, "The pack to create");
  command.Flag("--in-place", given->in_place, "Replace PACK instead");
  command.Option("--attachment", given->names, "An attachment to redact; all of them unless given");
  command.Run([given] {
    if (given->in_place != given->output.empty()) Fail("give either -o FILE or --in-place");
    if (!given->in_place) CheckOutput(given->output);
    return Rewrite(given->in_place ? given->pack : given->output, /*redacts=*/true,
                   [&] { return format::RedactPack(given->pack, given->output, given->names); });
  });
}

}  // namespace

void AddPackCommands(Command program) {
  AddJoin(program.Add("join", "Put the streams of one run into one pack, trimming torn tails"));
  AddRedact(program.Add("redact", "Remove a pack's attachments, keeping its signatures valid"));
}

}  // namespace evpack::cli
