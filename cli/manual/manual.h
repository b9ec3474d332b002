#pragma once

#include <string>
#include <vector>

// Man pages and shell completions, made from a program's own declarations.
namespace evpack::cli::manual {

struct Argument {
  // "-o" and "--output", or the one name of a positional.
  std::vector<std::string> names;
  // What stands for its value in a synopsis. Empty for a flag or a positional.
  std::string value;
  std::vector<std::string> choices;
  std::string usual;
  std::string help;
  bool required = false;
  bool repeats = false;

  bool positional() const { return !names.front().starts_with('-'); }
};

// A program or a subcommand.
struct Entry {
  // "new", and "evpack key new".
  std::string name;
  std::string path;
  std::string help;
  std::vector<Argument> arguments;
  std::vector<Entry> subcommands;
};

// The entry and all below it, parents first. They point into `entry`.
std::vector<const Entry*> Flatten(const Entry& entry);
// `text`, with `escape` before each character that is among `special`.
std::string Escaped(const std::string& text, const std::string& special,
                    const std::string& escape = "\\");

std::string ManPage(const Entry& program, const std::string& version);
std::string BashCompletion(const Entry& program);
std::string ZshCompletion(const Entry& program);
std::string FishCompletion(const Entry& program);

}  // namespace evpack::cli::manual
