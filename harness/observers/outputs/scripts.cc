#include "harness/observers/outputs/scripts.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

constexpr std::string_view kInterpreters =
    " . source source_env source_env_if_exists Include sh bash dash zsh ksh fish python python3 "
    "node tsx ts-node bun ruby perl php run-parts luafile ";

constexpr std::string_view kSeparators = " \t\r\"'`;|&<>(){}[]=,:!?\\";

std::vector<std::string_view> LinesOfCode(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return Trim(line).starts_with('#') && !line.starts_with("#!");
  });
  return lines;
}

// Python looks for the module in the current folder first.
void AddModule(std::string name, std::vector<Mention>& mentions) {
  std::ranges::replace(name, '.', '/');
  for (const char* ending : {".py", ".pyc", "/__init__.py", "/__main__.py"})
    mentions.push_back({name + ending, Mention::kInterpreted});
}

// What a command does with its argument lasts over options and substitutions, up to the first path.
void AddMentions(std::string_view line, std::vector<Mention>& mentions) {
  const bool python = Lower(line).find("python") != line.npos;
  Mention::How how = Mention::kNamed;
  std::string_view previous;
  bool starts_command = true;
  int depth = 0;
  for (size_t at = 0; at < line.size();) {
    const char before = at > 0 ? line[at - 1] : ' ';
    if (const char c = line[at]; kSeparators.find(c) != line.npos) {
      depth += c == '(' && before == '$' ? 1 : (c == ')' && depth > 0 ? -1 : 0);
      if (depth == 0 && (c == ';' || c == '|' || c == '&')) how = Mention::kNamed;
      starts_command = starts_command || std::string_view(";|&({:").find(c) != line.npos;
      ++at;
      continue;
    }
    std::string_view word = line.substr(at, line.find_first_of(kSeparators, at) - at);
    at += word.size();
    const std::string_view last = std::exchange(previous, word);
    const bool first =
        std::exchange(starts_command, word == "then" || word == "do" || word == "else");
    // A dot is a folder unless it is the command.
    if (kInterpreters.find(" " + std::string(word.substr(word.rfind('/') + 1)) + " ") !=
            line.npos &&
        (first || !word.ends_with('.'))) {
      how = Mention::kInterpreted;
    } else if (word == "cd" && depth == 0) {
      how = Mention::kEntered;
    } else if (word == "--config" && line.find("hook-impl") != line.npos) {
      how = Mention::kInterpreted;
    } else if (python && (last == "-m" || (word.starts_with("-m") && word.size() > 2))) {
      AddModule(std::string(last == "-m" ? word : word.substr(2)), mentions);
      how = Mention::kNamed;
    } else if (!word.starts_with('-') && before != '{') {
      if (word.starts_with('$')) word.remove_prefix(std::min(word.find('/'), word.size()));
      if (word.empty()) continue;
      const size_t variable = word.find('$');
      Mention mention{variable == word.npos ? std::string(word)
                                            : std::string(word.substr(0, variable)) + "*"};
      if (depth == 0) mention.how = std::exchange(how, Mention::kNamed);
      if (mention.how != Mention::kNamed || word.find_first_of("/.") != word.npos)
        mentions.push_back(std::move(mention));
    }
  }
}

}  // namespace

std::vector<Mention> MentionsIn(std::string_view text) {
  std::vector<Mention> mentions;
  for (const std::string_view line : LinesOfCode(text)) AddMentions(line, mentions);
  return mentions;
}

std::vector<std::string_view> ManagedFiles(std::string_view text) {
  const std::vector<std::string_view> lines = LinesOfCode(text);
  std::vector<std::string_view> patterns;
  for (const auto& manager : rules::persistence::kHookManagers) {
    const auto names = [&](std::string_view line) { return line.find(manager.mark) != line.npos; };
    if (std::ranges::none_of(lines, names)) continue;
    for (const std::string_view pattern : Split(manager.files, ' ')) patterns.push_back(pattern);
  }
  return patterns;
}

}  // namespace evpack::harness::scanning
