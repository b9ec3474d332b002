#include "cli/manual/manual.h"

#include <fmt/core.h>

#include "base/text.h"

namespace evpack::cli::manual {
namespace {

std::string Roff(const std::string& text) {
  std::string roff;
  for (const char c : text) {
    if (c == '\n') {
      roff += "\n.br\n\\&";
    } else if (c == '\\') {
      roff += "\\e";
    } else {
      roff += c == '-' ? "\\-" : std::string(1, c);
    }
  }
  return "\\&" + roff;
}

std::string WithValue(const std::vector<std::string>& names, const Argument& argument) {
  std::string text =
      fmt::format("\\f{}{}\\fR", argument.positional() ? 'I' : 'B', Roff(Join(names, ", ")));
  if (!argument.value.empty()) text += fmt::format(" \\fI{}\\fR", Roff(argument.value));
  return argument.repeats ? text + "..." : text;
}

std::string Synopsis(const Entry& entry) {
  std::string text = fmt::format("\\fB{}\\fR [\\fIOPTION\\fR]...", Roff(entry.path));
  for (const Argument& argument : entry.arguments) {
    const std::string word = WithValue({argument.names.front()}, argument);
    if (argument.required) {
      text += " " + word;
    } else if (argument.positional()) {
      text += " [" + word + "]";
    }
  }
  return text + (entry.subcommands.empty() ? "\n" : " \\fICOMMAND\\fR\n");
}

std::string ArgumentList(const Entry& entry) {
  std::string text;
  for (const Argument& argument : entry.arguments) {
    if (argument.names.back() == "--help" && entry.path != entry.name) continue;
    text += fmt::format(".TP\n{}\n{}\n", WithValue(argument.names, argument), Roff(argument.help));
    if (!argument.usual.empty()) text += fmt::format("(default: {})\n", Roff(argument.usual));
  }
  return text;
}

}  // namespace

std::vector<const Entry*> Flatten(const Entry& entry) {
  std::vector<const Entry*> entries = {&entry};
  for (const Entry& subcommand : entry.subcommands) {
    for (const Entry* below : Flatten(subcommand)) entries.push_back(below);
  }
  return entries;
}

std::string Escaped(const std::string& text, const std::string& special,
                    const std::string& escape) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string::npos) escaped += escape;
    escaped += c;
  }
  return escaped;
}

std::string ManPage(const Entry& program, const std::string& version) {
  std::string page = fmt::format(
      ".TH {0} 1 \"\" \"{0} {1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n{3}"
      ".SH DESCRIPTION\n{4}\n.SH OPTIONS\n{5}",
      program.name, version, Roff(std::string(Split(program.help, '\n').front())),
      Synopsis(program), Roff(program.help), ArgumentList(program));
  if (!program.subcommands.empty()) page += ".SH COMMANDS\n";
  for (const Entry* entry : Flatten(program)) {
    if (entry == &program) continue;
    page += fmt::format(".SS {}\n{}.PP\n{}\n{}", Roff(entry->path), Synopsis(*entry),
                        Roff(entry->help), ArgumentList(*entry));
  }
  return page;
}

}  // namespace evpack::cli::manual
