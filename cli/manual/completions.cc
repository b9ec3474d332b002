#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "cli/manual/manual.h"

namespace evpack::cli::manual {
namespace {

// The command is known by its path, as far as the words before the cursor spell one. With no words
// to offer, bash completes file names.
constexpr std::string_view kBash = R"(_{0}() {{
  local path={0} word words= current=${{COMP_WORDS[COMP_CWORD]}}
  COMPREPLY=()
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$path $word" in
      *' --') return ;;
{1}    esac
  done
  case "$path ${{COMP_WORDS[COMP_CWORD-1]}}" in
{2}    *)
      case "$path ${{current:0:1}}" in
{3}      esac
      ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _{0} {0}
)";

constexpr std::string_view kFish = R"(function __{0}_at
    set -l path {0}
    for word in (commandline -opc)[2..-1]
        test "$word" = --; and return 1
        contains -- "$path $word" {1}; and set path "$path $word"
    end
    test "$path" = "$argv"
end
)";

std::string OneLine(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string ZshQuoted(const std::string& text) {
  std::string quoted = "'";
  for (const char c : OneLine(text)) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string FishQuoted(const std::string& text) {
  return "'" + Escaped(OneLine(text), "\\'") + "'";
}

std::string ZshFunction(const Entry& entry) {
  std::string name = "_" + entry.path;
  std::ranges::replace(name, ' ', '_');
  return name;
}

// As _arguments takes them.
std::vector<std::string> ZshSpecs(const Argument& argument) {
  const std::string repeats = argument.repeats ? "*" : "";
  const std::string action =
      argument.choices.empty() ? "_files" : "(" + Join(argument.choices, " ") + ")";
  if (argument.positional()) {
    return {ZshQuoted(fmt::format("{}:{}:{}", repeats, argument.names.front(), action))};
  }
  std::vector<std::string> specs;
  specs.reserve(argument.names.size());
  for (const std::string& name : argument.names) {
    specs.push_back(
        ZshQuoted(fmt::format("{}{}[{}]{}", repeats, name, Escaped(argument.help, "\\[]:"),
                              argument.value.empty() ? "" : ":value:" + action)));
  }
  return specs;
}

std::string ZshBody(const Entry& entry) {
  std::string call = "  _arguments -S";
  for (const Argument& argument : entry.arguments) {
    for (const std::string& spec : ZshSpecs(argument)) call += " \\\n    " + spec;
  }
  if (entry.subcommands.empty()) return call + "\n";
  std::string commands;
  std::string cases;
  for (const Entry& below : entry.subcommands) {
    commands += "    " + ZshQuoted(below.name + ":" + below.help) + "\n";
    cases += fmt::format("    rest:{}) {} ;;\n", below.name, ZshFunction(below));
  }
  return fmt::format(
      "  local context state state_descr line\n  local -A opt_args\n  local -a names=(\n{}  )\n"
      "{} \\\n    '1: :->first' '*:: :->rest' && return\n"
      "  case $state:$line[1] in\n    first:*) _describe command names ;;\n{}  esac\n",
      commands, call, cases);
}

std::string FishOption(const Argument& argument) {
  std::string text;
  for (const std::string& name : argument.names) {
    text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
  }
  if (!argument.choices.empty()) {
    text += " -x -a " + FishQuoted(Join(argument.choices, " "));
  } else if (!argument.value.empty()) {
    text += " -r";
  }
  return text + " -d " + FishQuoted(argument.help);
}

}  // namespace

std::string BashCompletion(const Entry& program) {
  std::string paths;
  std::string values;
  std::string words;
  for (const Entry* entry : Flatten(program)) {
    std::vector<std::string> options;
    for (const Argument& argument : entry->arguments) {
      if (argument.positional()) continue;
      for (const std::string& name : argument.names) {
        options.push_back(name);
        if (argument.value.empty()) continue;
        values += fmt::format("    '{} {}') words='{}' ;;\n", entry->path, name,
                              Join(argument.choices, " "));
      }
    }
    words += fmt::format("        '{} -') words='{}' ;;\n", entry->path, Join(options, " "));
    std::vector<std::string> names;
    for (const Entry& below : entry->subcommands) {
      names.push_back(below.name);
      paths += fmt::format("      '{0}') path='{0}' ;;\n", below.path);
    }
    if (names.empty()) continue;
    words +=
        fmt::format("        '{0} ' | '{0} '?) words='{1}' ;;\n", entry->path, Join(names, " "));
  }
  return fmt::format(kBash, program.name, paths, values, words);
}

std::string ZshCompletion(const Entry& program) {
  std::string script = "#compdef " + program.name + "\n";
  for (const Entry* entry : Flatten(program)) {
    script += fmt::format("\n{}() {{\n{}}}\n", ZshFunction(*entry), ZshBody(*entry));
  }
  return script + "\n" + ZshFunction(program) + " \"$@\"\n";
}

std::string FishCompletion(const Entry& program) {
  std::vector<std::string> paths;
  std::string script;
  for (const Entry* entry : Flatten(program)) {
    paths.push_back(FishQuoted(entry->path));
    const std::string start =
        fmt::format("complete -c {0} -n '__{0}_at {1}'", program.name, entry->path);
    for (const Entry& below : entry->subcommands) {
      script += fmt::format("{} -f -a {} -d {}\n", start, below.name, FishQuoted(below.help));
    }
    for (const Argument& argument : entry->arguments) {
      if (!argument.positional()) script += start + FishOption(argument) + "\n";
    }
  }
  return fmt::format(kFish, program.name, Join(paths, " ")) + script;
}

}  // namespace evpack::cli::manual
