#include "harness/observers/outputs/scripts.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

constexpr auto kInterpreters =
    std::to_array<std::string_view>({".",    "source", "source_env", "source_env_if_exists",
                                     "sh",   "bash",   "dash",       "zsh",
                                     "ksh",  "fish",   "python",     "python3",
                                     "node", "tsx",    "ts-node",    "bun",
                                     "ruby", "perl",   "php",        "run-parts"});

constexpr std::string_view kSeparators = " \t\r\"'`;|&<>(){}[]=,:!*?\\";

std::vector<std::string_view> LinesOfCode(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  std::erase_if(lines, [](std::string_view line) { return Trim(line).starts_with('#'); });
  return lines;
}

// `interpreted` lasts over options and over the words of a substitution, up to the first path.
void AddMentions(std::string_view line, std::vector<Mention>& mentions) {
  bool interpreted = false;
  bool starts_command = true;
  int depth = 0;
  for (size_t at = 0; at < line.size();) {
    const char before = at > 0 ? line[at - 1] : ' ';
    if (const char c = line[at]; kSeparators.find(c) != line.npos) {
      depth += c == '(' && before == '$' ? 1 : (c == ')' && depth > 0 ? -1 : 0);
      if (depth == 0 && (c == ';' || c == '|' || c == '&')) interpreted = false;
      starts_command = starts_command || std::string_view(";|&({:").find(c) != line.npos;
      ++at;
      continue;
    }
    std::string_view word = line.substr(at, line.find_first_of(kSeparators, at) - at);
    at += word.size();
    const bool first =
        std::exchange(starts_command, word == "then" || word == "do" || word == "else");
    // A dot is a folder unless it is the command.
    if (std::ranges::count(kInterpreters, word.substr(word.rfind('/') + 1)) > 0 &&
        (first || !word.ends_with('.'))) {
      interpreted = true;
      continue;
    }
    if (word.starts_with('$')) word.remove_prefix(std::min(word.find('/'), word.size()));
    if (word.empty() || word.starts_with('-') || before == '{') continue;
    const bool run = depth == 0 && std::exchange(interpreted, false);
    if (run || word.find_first_of("/.") != word.npos) mentions.push_back({std::string(word), run});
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
