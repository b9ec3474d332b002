#include "rules/persistence.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/text.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"

namespace evpack::rules {
namespace {

using persistence::kGitConfigLink;
using persistence::Test;
using Found = std::optional<std::string_view>;

// What is known of the file at a path.
struct File {
  bool link = false;
  bool executable = true;
};

// Takes the first segment, and the slash after it, off a relative path.
inline std::string_view TakeSegment(std::string_view& path) {
  const size_t size = std::min(path.find('/'), path.size());
  const std::string_view segment(path.data(), size);
  path.remove_prefix(std::min(size + 1, path.size()));
  return segment;
}

constexpr char Fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

// Letter case is ignored throughout, because an output may lie on a file system that ignores it.
inline bool Same(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, Fold);
}

bool SegmentMatches(std::string_view segment, std::string_view pattern) {
  if (pattern.find('*') == pattern.npos) return Same(segment, pattern);
  std::array<char, 256> lower;
  // No file system has longer names.
  if (segment.size() > lower.size()) return false;
  std::ranges::transform(segment, lower.begin(), Fold);
  return MatchesGlob({lower.data(), segment.size()}, pattern);
}

// One pattern of the list, cut after its first segment.
struct Pattern {
  const persistence::Row* row;
  std::string_view first;
  std::string_view rest;
};

// The list, arranged so that an ordinary segment is dismissed by one look-up.
class Index {
 public:
  Index() {
    for (const persistence::Row& row : persistence::kList) {
      const bool setting = row.test == Test::kSetting || row.test == Test::kSettingIfShell ||
                           row.test == Test::kSettingUnlessBoolean;
      for (std::string_view rest : Split(row.patterns, ' ')) {
        const std::string_view first = TakeSegment(rest);
        (setting ? settings_ : slots_[Slot(first)]).push_back({&row, first, rest});
      }
    }
  }

  // Every pattern that starts with this segment, which is not empty, and perhaps a few others.
  const std::vector<Pattern>& Near(std::string_view segment) const { return slots_[Slot(segment)]; }
  const std::vector<Pattern>& settings() const { return settings_; }

 private:
  static constexpr size_t kSlots = 1024;

  static size_t Slot(std::string_view segment) {
    const auto at = [segment](size_t i) -> size_t { return static_cast<uint8_t>(segment[i]) | 32; };
    const size_t size = segment.size();
    return (at(0) * 131 + at(size / 2) * 31 + at(size - 1) * 7 + size * 257) % kSlots;
  }

  std::array<std::vector<Pattern>, kSlots> slots_;
  std::vector<Pattern> settings_;
};

const Index& TheIndex() {
  static const Index kIndex;
  return kIndex;
}

// Whether `below`, the path after the pattern's first segment, completes the pattern. A link need
// only lead part of the way, since it stands in for the directories that follow.
bool Completes(const Pattern& pattern, std::string_view below, File file) {
  // A link that is merely called `lib` or `run` is ordinary.
  if (below.empty() && !pattern.rest.empty()) return file.link && pattern.first.starts_with('.');
  for (std::string_view rest = pattern.rest; !rest.empty();) {
    if (below.empty()) return file.link;
    if (rest == "**") return true;
    if (!SegmentMatches(TakeSegment(below), TakeSegment(rest))) return false;
  }
  return below.empty();
}

Found HookNamed(std::string_view name) {
  for (const Pattern& pattern : TheIndex().Near(name)) {
    if (pattern.row->test == Test::kHook && Same(name, pattern.first)) return pattern.row->what;
  }
  return std::nullopt;
}

// `path` starts in a git directory. Those of submodules and work trees lie at any depth below it.
Found InGitDirectory(std::string_view path, File file) {
  std::string_view name = TakeSegment(path);
  const bool nested = Same(name, "modules") || Same(name, "worktrees");
  std::string_view parent;
  while (!path.empty()) {
    if (!nested && !parent.empty()) return std::nullopt;
    parent = name;
    name = TakeSegment(path);
  }
  if (Same(parent, "hooks") && !name.empty() && file.executable) return HookNamed(name);
  if (!file.link || (!nested && !parent.empty())) return std::nullopt;
  if (Same(name, "hooks")) return "git hook";
  if (Same(name, "config") || Same(name, "config.worktree")) return kGitConfigLink;
  return std::nullopt;
}

Found AtPath(std::string_view path, File file) {
  const Index& index = TheIndex();
  if (path.starts_with('/')) path.remove_prefix(1);
  Found found;
  bool in_packages = false;
  // This reads on after a match, because a later `..` would undo it.
  for (std::string_view below = path; !below.empty();) {
    const std::string_view segment = TakeSegment(below);
    if (segment.size() <= 2 && segment.find_first_not_of('.') == segment.npos) {
      return AtPath(Resolved(path), file);
    }
    if (!found && segment.size() >= 4 && Same(segment.substr(segment.size() - 4), ".git")) {
      found = InGitDirectory(below, file);
    }
    if (found || in_packages) continue;
    for (const Pattern& pattern : index.Near(segment)) {
      if (!Same(segment, pattern.first)) continue;
      const Test test = pattern.row->test;
      in_packages = in_packages || test == Test::kPackages;
      const bool applies = test == Test::kPath || (test == Test::kLinkPath && file.link);
      if (!found && applies && Completes(pattern, below, file)) found = pattern.row->what;
    }
  }
  return found;
}

Found InSetting(const v1::FileChange::Setting& setting) {
  const std::string key = Lower(setting.key());
  for (const Pattern& pattern : TheIndex().settings()) {
    if (pattern.row->test == Test::kSettingUnlessBoolean && setting.boolean()) continue;
    if (pattern.row->test == Test::kSettingIfShell && !setting.shell()) continue;
    if (MatchesGlob(key, pattern.first)) return pattern.row->what;
  }
  return std::nullopt;
}

bool IsRegular(const v1::FileChange& change) {
  return change.type() == v1::FileChange::REGULAR ||
         change.type() == v1::FileChange::TYPE_UNSPECIFIED;
}

bool IsGitConfig(const v1::FileChange& change) {
  return InGitDirectory(change.git_path(), {.link = true}) == kGitConfigLink ||
         IsGitConfigAt(change.host_path());
}

}  // namespace

int PersistenceListVersion() { return persistence::kVersion; }

Found PersistenceAt(std::string_view path) { return AtPath(path, File{}); }

Found PersistenceIn(const v1::FileChange& change) {
  using v1::FileChange;
  const FileChange::Type type = change.type();
  if (type == FileChange::DIRECTORY || type == FileChange::REMOVED) return std::nullopt;
  const bool link = type == FileChange::SYMLINK;
  if (!link && type != FileChange::SPECIAL) {
    if ((change.mode() & 04000) != 0) return "setuid file";
    if ((change.mode() & 02000) != 0) return "setgid file";
  }
  if (change.capabilities()) return "file with capabilities";
  const File file{link, link || !change.has_mode() || (change.mode() & 0111) != 0};
  if (const Found found = InGitDirectory(change.git_path(), file)) return found;
  if (const Found found = AtPath(change.host_path(), file)) return found;
  for (const FileChange::Setting& setting : change.settings()) {
    if (const Found found = InSetting(setting)) return found;
  }
  return std::nullopt;
}

// A link there would redirect git's settings, so a file there holds them.
bool IsGitConfigAt(std::string_view path) { return AtPath(path, {.link = true}) == kGitConfigLink; }

bool LacksMode(const v1::FileChange& change) { return IsRegular(change) && !change.has_mode(); }

bool LacksSettings(const v1::FileChange& change) {
  if (!IsRegular(change) || !IsGitConfig(change)) return false;
  if (change.settings().empty()) return !change.no_new_settings();
  return std::ranges::any_of(change.settings(), &std::string::empty, &v1::FileChange::Setting::key);
}

}  // namespace evpack::rules
