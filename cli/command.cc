#include "cli/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <iostream>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log_line.h"
#include "base/text.h"
#include "cli/manual/manual.h"

namespace evpack::cli {
namespace {

// CLI11 interprets some values even after `--`: it would split `[ -f a,b ]` as a list. So each of
// those arguments goes through it behind this prefix.
constexpr char kVerbatim = '\x1f';

// In the reverse order that CLI11 takes.
std::vector<std::string> Arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  std::string prefix;
  for (int i = 1; i < argc; ++i) {
    if (prefix.empty() && std::string_view(argv[i]) == "--") {
      prefix = kVerbatim;
    } else {
      arguments.push_back(prefix + argv[i]);
    }
  }
  std::reverse(arguments.begin(), arguments.end());
  return arguments;
}

// An option means the same in every command that has it, so its value has one name.
std::string ValueName(std::string_view names) {
  constexpr auto kOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"FILE", "-o,--output --cache-log --checkpoint --fence-test --policy --roster"},
      {"FILE", "--receipt --save-checkpoint"},
      {"ID", "--container --explain --run"},
      {"KEY", "--key --rotate-from --sign"},
      {"NAME", "--attach --attachment --name --stream"},
      {"DURATION", "--duty"},
      {"TIME", "--at"},
      {"IMAGE", "--image"},
      {"METHOD", "--method"},
      {"PATH", "--path"},
      {"FORMAT", "--logformat"},
      {"HOST:PORT", "--to"},
      {"KEY=VALUE", "--as"},
      {"KIND=FILE", "--fence --log"},
      {"FORMAT=FILE", "--report"},
      {"NAME=ADDRESS:PORT", "--via"},
  });
  for (const auto& [value, options] : kOptions) {
    if (std::ranges::count(Split(options, ' '), names) > 0) return std::string(value);
  }
  return names.starts_with('-') ? "TEXT" : "";
}

// Calls `take` with each value given.
CLI::Option* AddValues(CLI::App& app, const std::string& names, const std::string& help,
                       const std::function<void(std::string)>& take) {
  const auto take_all = [names, take](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const bool verbatim = value.starts_with(kVerbatim);
      if (verbatim && names.starts_with('-')) throw CLI::ValidationError(names, "needs a value");
      take(value.substr(verbatim ? 1 : 0));
    }
    return true;
  };
  return app.add_option(names, CLI::callback_t(take_all), help)->type_name(ValueName(names));
}

// The words that name the chosen subcommand, as in "evpack run".
std::string ChosenName(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app.get_name() : app.get_name() + " " + ChosenName(*chosen.front());
}

int Complain(const std::string& program, std::string_view message) {
  std::string text = program + ": ";
  for (const std::string_view line : Split(message, '\n')) text += LogLine(Printable(line)) + "\n";
  std::cerr << text;
  return kUsageOrIoError;
}

manual::Argument Describe(const CLI::Option& option) {
  manual::Argument argument{
      .usual = option.get_default_str(),
      .help = option.get_description(),
      .required = option.get_required(),
      .repeats = option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
  for (const std::string& name : option.get_snames()) argument.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) argument.names.push_back("--" + name);
  if (argument.names.empty()) argument.names.push_back(option.get_name());
  if (option.get_items_expected_max() > 0) argument.value = option.get_type_name();
  if (argument.value.find('|') != std::string::npos) {
    for (const auto choice : Split(argument.value, '|')) argument.choices.emplace_back(choice);
  }
  return argument;
}

manual::Entry Describe(const CLI::App& app, const std::string& path) {
  manual::Entry entry{app.get_name(), path, app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    entry.arguments.push_back(Describe(*option));
  }
  for (const CLI::App* below : app.get_subcommands({})) {
    if (below->get_group().empty()) continue;
    entry.subcommands.push_back(Describe(*below, path + " " + below->get_name()));
  }
  return entry;
}

// `PROGRAM --generate FORM` is for the build, which installs what it prints.
int Generate(const CLI::App& app, std::string_view form) {
  const manual::Entry program = Describe(app, app.get_name());
  if (form == "man") {
    std::cout << manual::ManPage(program, EVPACK_VERSION);
  } else if (form == "bash") {
    std::cout << manual::BashCompletion(program);
  } else if (form == "zsh") {
    std::cout << manual::ZshCompletion(program);
  } else if (form == "fish") {
    std::cout << manual::FishCompletion(program);
  } else {
    Fail("--generate {}: the forms are man, bash, zsh and fish", form);
  }
  return 0;
}

int ParseAndRun(CLI::App& app, std::vector<std::string> arguments,
                const std::function<int()>& chosen) {
  try {
    app.parse(arguments);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    std::string message = error.what();
    std::erase(message, kVerbatim);
    Fail("{}\nsee `{} --help`", message, ChosenName(app));
  }
  if (chosen) return chosen();
  std::cerr << app.help();
  return kUsageOrIoError;
}

void FlushOutput() {
  if (std::fflush(stdout) != 0) FailErrno("cannot write to standard output");
  if (!std::cout.flush() || std::ferror(stdout) != 0) Fail("cannot write to standard output");
}

}  // namespace

Command Command::Add(const std::string& name, const std::string& help) {
  return {app_->add_subcommand(name, help), chosen_};
}

Command Command::AddHidden(const std::string& name, const std::string& help) {
  return {app_->add_subcommand(name, help)->group(""), chosen_};
}

void Command::Option(const std::string& names, std::string& value, const std::string& help,
                     Need need) {
  AddValues(*app_, names, help, [&value](std::string given) { value = std::move(given); })
      ->required(need == kRequired)
      ->default_str(value);
}

void Command::Option(const std::string& names, std::vector<std::string>& values,
                     const std::string& help, Need need) {
  const auto take = [&values, first = true](std::string given) mutable {
    if (std::exchange(first, false)) values.clear();
    values.push_back(std::move(given));
  };
  // A named option takes one value each time, so that it cannot swallow a positional.
  const bool positional = !names.starts_with('-');
  AddValues(*app_, names, help, take)
      ->expected(1, positional ? -1 : 1)
      ->allow_extra_args(positional)
      ->take_all()
      ->required(need == kRequired)
      ->default_str(Join(values, ","));
}

void Command::Option(const std::string& names, unsigned& value, const std::string& help) {
  const auto take = [&value, names](const std::string& given) {
    const char* end = given.data() + given.size();
    const auto [stop, error] = std::from_chars(given.data(), end, value);
    if (error != std::errc() || stop != end) {
      throw CLI::ValidationError(names, "'" + given + "' is not a whole number in range");
    }
  };
  AddValues(*app_, names, help, take)
      ->type_name("N")
      ->default_str(value == 0 ? "" : std::to_string(value));
}

void Command::Choice(const std::string& names, std::string& value,
                     const std::vector<std::string>& choices, const std::string& help, Need need) {
  const auto take = [&value, names, choices](std::string given) {
    if (std::find(choices.begin(), choices.end(), given) == choices.end()) {
      throw CLI::ValidationError(names, "'" + given + "' is not one of " + Join(choices, ", "));
    }
    value = std::move(given);
  };
  AddValues(*app_, names, help, take)
      ->type_name(Join(choices, "|"))
      ->required(need == kRequired)
      ->default_str(value);
}

void Command::Flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag_callback(
      names, [&value] { value = true; }, help);
}

void Command::Run(std::function<int()> action) {
  // CLI11 calls back the innermost subcommand first.
  app_->callback([chosen = chosen_, action = std::move(action)] {
    if (!*chosen) *chosen = action;
  });
}

int Command::Main(int argc, char** argv, const std::string& name, const std::string& help,
                  void (*declare)(Command)) {
  try {
    CLI::App app(help, name);
    app.set_version_flag("--version", name + " " EVPACK_VERSION, "Print the version and exit");
    app.require_subcommand(0, 1);
    std::function<int()> chosen;
    declare(Command(&app, &chosen));
    const bool generates = argc == 3 && std::string_view(argv[1]) == "--generate";
    const int code =
        generates ? Generate(app, argv[2]) : ParseAndRun(app, Arguments(argc, argv), chosen);
    FlushOutput();
    return code;
  } catch (const std::exception& error) {
    return Complain(name, error.what());
  }
}

}  // namespace evpack::cli
