#include "harness/observers/outputs/git/state.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

struct StateFile {
  std::string_view name;
  std::string_view key;
};

constexpr auto kStateFiles = std::to_array<StateFile>({
    {".git", "state.gitdir"},
    {kManifestState, "state.manager"},
    {kVariablesState, "state.variable"},
    {"commondir", "state.commondir"},
    {"rebase-merge/git-rebase-todo", "state.exec"},
    {"sequencer/todo", "state.exec"},
    {"rebase-merge/strategy", "state.strategy"},
    {"rebase-apply/strategy", "state.strategy"},
    {"sequencer/opts", "state.strategy"},
    {"rebase-apply/last", "state.patches"},
});

// Git ends a path at a NUL, and takes only line ends off it.
std::string PathIn(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  return std::string(text.substr(0, text.find('\0')));
}

bool SetsAVariableThatRuns(std::string_view text) {
  const std::vector<std::string_view> patterns = Split(rules::persistence::kVariablesThatRun, ' ');
  return std::ranges::any_of(Split(text, '\n'), [&](std::string_view line) {
    std::string_view name = Trim(line.substr(0, line.find_first_of("=:")));
    name.remove_prefix(name.find_last_of(" \t") + 1);
    return !Trim(line).starts_with('#') &&
           std::ranges::any_of(patterns, [&](std::string_view pattern) {
             return rules::MatchesGlob(Lower(name), pattern);
           });
  });
}

std::optional<GitConfig> ManagersIn(const std::string& key, std::string_view text) {
  bool shallow = true;
  const auto manifest = nlohmann::json::parse(
      text,
      [&](int depth, auto /*event*/, auto& /*value*/) { return shallow = shallow && depth < 64; },
      /*allow_exceptions=*/false);
  if (!shallow) return std::nullopt;
  // A manager cannot read a malformed one either.
  GitConfig entries;
  for (const char* section : {"husky", "lint-staged"}) {
    if (manifest.contains(section)) entries.push_back({key, section + manifest[section].dump()});
  }
  return entries;
}

}  // namespace

bool IsOfAnOperation(std::string_view name) {
  return name.starts_with("rebase") || name.starts_with("sequencer");
}

bool IsGitState(std::string_view name) {
  return std::ranges::count(kStateFiles, name, &StateFile::name) > 0;
}

std::optional<GitConfig> ParseGitState(std::string_view name, std::string_view text) {
  const std::string key(std::ranges::find(kStateFiles, name, &StateFile::name)->key);
  if (name == kManifestState) return ManagersIn(key, text);
  GitConfig entries;
  if (name == "sequencer/opts") {
    const std::optional<GitConfig> options = ParseGitConfig(text);
    if (!options) return std::nullopt;
    for (const GitEntry& option : *options) {
      if (option.key == "options.strategy") entries.push_back({key, option.value});
    }
  } else if (key == "state.exec") {
    for (const std::string_view line : Split(text, '\n')) {
      const std::string_view step = Trim(line);
      if (step.starts_with("exec") || step.starts_with('x'))
        entries.push_back({key, std::string(step)});
    }
  } else if (name == kVariablesState) {
    // A value may run over several lines, so any change counts once there is such a variable.
    if (SetsAVariableThatRuns(text)) entries.push_back({key, std::string(text)});
  } else if (name != ".git") {
    entries.push_back({key, PathIn(text)});
  } else if (constexpr std::string_view kStart = "gitdir: "; text.starts_with(kStart)) {
    entries.push_back({key, PathIn(text.substr(kStart.size()))});
  }
  return entries;
}

}  // namespace evpack::harness::scanning
