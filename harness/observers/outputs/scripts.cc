#include "harness/observers/outputs/scripts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

using Command = std::vector<std::string>;

// Each list has a blank at both ends.
constexpr std::string_view kInterpreters =
    " . source source_env source_env_if_exists include require sh bash dash zsh ksh fish python "
    "node tsx ts-node bun ruby perl php run-parts luafile ";
// What may come before a command's name.
constexpr std::string_view kPreludes =
    " - ! if elif then else while until do exec env time command nice timeout npx uv poetry pipenv "
    "pnpm yarn run ";
// Commands, and keys of a manager's configuration, that run none of what follows.
constexpr std::string_view kReaders =
    " echo printf test [ [[ chmod grep wc git watch_file shellcheck shfmt flake8 ruff black isort "
    "mypy pylint eslint prettier name: id: description: files: exclude: glob: ";
constexpr size_t kLongestWord = 1024;

bool IsOneOf(std::string_view word, std::string_view list) {
  return !word.empty() && list.find(" " + std::string(word) + " ") != list.npos;
}

// `python3.11` and `$PYTHON` are `python`.
std::string ProgramOf(std::string_view word) {
  std::string name = Lower(word.substr(word.rfind('/') + 1));
  const bool variable = name.starts_with('$');
  if (name.starts_with("python") || (variable && name.find("python") != name.npos)) return "python";
  return variable ? name.substr(1) : name;
}

// Quotes are dropped, so `sh -c 'a b'` has the words of its command. A substitution is a command of
// its own, and leaves `$` in its place.
std::vector<Command> CommandsIn(std::string_view line) {
  std::vector<Command> done;
  // Each with what closes it.
  std::vector<std::pair<Command, char>> open{{{""}, '\n'}};
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    Command& command = open.back().first;
    const std::string_view pair = line.substr(at, 2);
    if (c == '#' && pair != "#!" && command.back().empty()) break;
    if (c == open.back().second) {
      done.push_back(std::move(command));
      open.pop_back();
    } else if (pair == "$(" || c == '`') {
      command.back() += '$';
      at += c == '`' ? 0 : 1;
      open.push_back({{""}, c == '`' ? '`' : ')'});
    } else if (pair == "${") {
      const std::string_view inner = line.substr(at + 2, line.find('}', at) - at - 2);
      command.back().append("$").append(inner.substr(0, inner.find_first_of(":-%#/")));
      at += inner.size() + 2;
    } else if (std::string_view(";|&{}").find(c) != line.npos) {
      done.push_back(std::exchange(command, {""}));
    } else if (std::string_view(" \t\r,<>()").find(c) != line.npos || pair == "#!") {
      // Each key of a mapping in one line starts afresh.
      if (command.size() > 1 && command.back().ends_with(':')) {
        Command next{std::move(command.back())};
        command.pop_back();
        done.push_back(std::exchange(command, std::move(next)));
      }
      if (!command.back().empty()) command.emplace_back();
      at += pair == "#!" ? 1 : 0;
    } else if (c != '"' && c != '\'' && c != '\\') {
      command.back() += c;
    }
  }
  for (auto& [command, closer] : open) done.push_back(std::move(command));
  for (Command& command : done)
    std::erase_if(command, [](const std::string& word) {
      return word.empty() || word.size() > kLongestWord;
    });
  return done;
}

void AddPath(std::string_view word, Mention::How how, std::vector<Mention>& mentions) {
  // A list's brackets, the name of an option, and what marks an alias as a shell's.
  word = word.substr(word.find_last_of("=[!") + 1);
  word = word.substr(0, word.find(']'));
  if (word.starts_with('$')) word.remove_prefix(std::min(word.find('/'), word.size()));
  std::string path(word.substr(0, word.find('$')));
  if (path.size() < word.size()) path += '*';
  // With nothing but wildcards, it could be anything.
  if (path.find_first_not_of("*./") == path.npos &&
      (how != Mention::kEntered || path.ends_with('*')))
    return;
  if (how != Mention::kNamed || path.find_first_of("/.") != path.npos)
    mentions.push_back({path, how});
}

void AddModule(std::string name, Mention::How how, std::vector<Mention>& mentions) {
  std::ranges::replace(name, '.', '/');
  for (const char* ending : {".py", ".pyc", "/__init__.py", "/__main__.py"})
    AddPath(name + ending, how, mentions);
}

// `leads` if the interpreter is the command itself, and not a word of another's.
void AddScript(const std::string& program, std::span<const std::string> arguments, bool leads,
               std::vector<Mention>& mentions) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (program == "python" && word.starts_with("-m")) {
      // Python looks for the module in the current folder first.
      const bool apart = word == "-m" && i + 1 < arguments.size();
      return AddModule(apart ? arguments[i + 1] : word.substr(2), Mention::kInterpreted, mentions);
    }
    if (word == "-W" || word == "-X" || (word.starts_with('-') && word.ends_with('o'))) {
      ++i;
    } else if (!word.starts_with('-')) {
      if (leads || word.find('.', word.rfind('/') + 1) != word.npos)
        AddPath(word, Mention::kInterpreted, mentions);
      return;
    }
  }
}

void AddMentions(std::span<const std::string> command, std::vector<Mention>& mentions) {
  bool leads = true;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i];
    const std::string program = ProgramOf(word);
    const auto rest = command.subspan(i + 1);
    if (leads && IsOneOf(program, kReaders)) return;
    if (leads && !rest.empty() && (word == "cd" || word == "PATH_add"))
      return AddPath(rest[0], word == "cd" ? Mention::kEntered : Mention::kSearched, mentions);
    if (leads && word.starts_with("dotenv"))
      return AddPath(rest.empty() ? ".env" : rest[0], Mention::kLoaded, mentions);
    if (word.starts_with("PATH="))
      AddPath(word.substr(0, word.find(':')), Mention::kSearched, mentions);
    if (leads && !rest.empty() && (word == "import" || word == "from"))
      AddModule(rest[0], Mention::kImported, mentions);
    // A dot is a folder unless it is the command.
    if (IsOneOf(program, kInterpreters) && (leads || program != "."))
      AddScript(program, rest.first(std::min<size_t>(rest.size(), 32)), leads, mentions);
    const bool managers =
        i > 0 && command[i - 1].ends_with("hook-impl") && word.starts_with("--config=");
    if (managers || !word.starts_with('-'))
      AddPath(word, managers ? Mention::kInterpreted : Mention::kNamed, mentions);
    leads =
        word == "-c" ||
        (leads && (IsOneOf(word, kPreludes) || word.ends_with(':') || word.find('=') != word.npos));
  }
}

}  // namespace

std::vector<Mention> MentionsIn(std::string_view text) {
  std::vector<Mention> mentions;
  for (const std::string_view line : Split(text, '\n')) {
    for (const Command& command : CommandsIn(line)) AddMentions(command, mentions);
  }
  return mentions;
}

// By its strings alone, since such a file may have comments and trailing commas.
std::string CommandsInJson(std::string_view text) {
  std::string commands;
  bool taking = false;
  for (size_t open = text.find('"'); open != text.npos;) {
    size_t close = open + 1;
    while (close < text.size() && text[close] != '"') close += text[close] == '\\' ? 2 : 1;
    const std::string_view string = text.substr(open + 1, close - open - 1);
    open = text.find('"', close + 1);
    const size_t next = text.find_first_not_of(" \t\r\n", close + 1);
    if (next != text.npos && text[next] == ':') {
      taking = string.ends_with("ommand") || string == "args";
      if (taking && string != "args") commands += '\n';
    } else if (taking) {
      commands.append(string).append(" ");
    }
  }
  return commands;
}

std::vector<std::string_view> ManagedFiles(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  std::erase_if(lines, [](std::string_view line) { return Trim(line).starts_with('#'); });
  std::vector<std::string_view> patterns;
  for (const auto& manager : rules::persistence::kHookManagers) {
    const auto names = [&](std::string_view line) { return line.find(manager.mark) != line.npos; };
    if (std::ranges::none_of(lines, names)) continue;
    for (const std::string_view pattern : Split(manager.files, ' ')) patterns.push_back(pattern);
  }
  return patterns;
}

}  // namespace evpack::harness::scanning
