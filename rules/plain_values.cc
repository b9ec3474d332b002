#include "rules/plain_values.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"

namespace evpack::rules {
namespace {

bool IsAmong(std::string_view word, std::string_view words) {
  return std::ranges::count(Split(words, ' '), word) > 0;
}

bool IsName(std::string_view word) {
  return Lower(word).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == word.npos;
}

// Git splits an alias at any blank, and takes its quotes and backslashes away.
bool IsPlainAlias(std::string value) {
  std::erase_if(value, [](char c) { return c == '"' || c == '\'' || c == '\\'; });
  std::ranges::replace_if(
      value, [](char c) { return c >= '\t' && c <= '\r'; }, ' ');
  const std::vector<std::string_view> words = Split(value, ' ');
  // Its arguments are then all the user's own.
  if (IsName(value) && !value.starts_with('-')) return true;
  const bool guarded = IsAmong(words.front(), persistence::kGuardedCommands);
  if (!guarded && !IsAmong(words.front(), persistence::kPlainCommands)) return false;
  return std::ranges::all_of(words, [&](std::string_view word) {
    if (!guarded) return !word.starts_with("--ou");
    return word.starts_with('-') ? IsAmong(word, persistence::kPlainOptions)
                                 : word.find("::") == word.npos;
  });
}

}  // namespace

bool IsPlainValue(std::string_view key, std::string_view value) {
  // With nothing to put in its place, a URL's rewriting applies to every URL.
  if (value.empty()) return !key.starts_with("url.") && key != "core.worktree";
  if (key.starts_with("alias.")) return IsPlainAlias(std::string(value));
  for (const std::string_view folder : {"/usr/bin/", "/bin/"}) {
    if (key != "core.hookspath" && value.starts_with(folder)) value.remove_prefix(folder.size());
  }
  return std::ranges::any_of(persistence::kPlainValues, [&](const persistence::PlainValues& row) {
    const auto is_key = [&](std::string_view pattern) { return MatchesGlob(key, pattern); };
    const auto is_plain = [&](std::string_view word) {
      const size_t number = word.find_last_not_of("0123456789") + 1;
      if (word.substr(0, number).ends_with('=')) word = word.substr(0, number);
      return row.words == "<name>" ? IsName(word) : IsAmong(word, row.words);
    };
    return std::ranges::any_of(Split(row.keys, ' '), is_key) &&
           std::ranges::all_of(Split(value, ' '), is_plain);
  });
}

}  // namespace evpack::rules
