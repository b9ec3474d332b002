#include "rules/persistence.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "rules/paths.h"
#include "rules/persistence_patterns.h"

namespace evpack::rules {
namespace {

using persistence::Completes;
using persistence::Index;
using persistence::IndexOf;
using persistence::kGitConfigLink;
using persistence::Pattern;
using persistence::Same;
using persistence::TakeSegment;
using persistence::Test;

// What is known of the file at a path.
struct File {
  bool link = false;
  bool executable = true;
};

Listing Named(std::string_view name, Test test, Runs runs) {
  if (name.empty()) return {};
  for (const Pattern& pattern : IndexOf(2).Near(name)) {
    if (pattern.row->test == test && Same(name, pattern.first)) return pattern.As(runs);
  }
  return {};
}

// `path` starts in a git directory. Those of submodules and work trees lie at any depth below it.
Listing InGitDirectory(std::string_view path, File file) {
  std::string_view name = TakeSegment(path);
  const bool nested = Same(name, "modules") || Same(name, "worktrees");
  std::string_view parent;
  while (!path.empty()) {
    if (!nested && !parent.empty()) return {};
    parent = name;
    name = TakeSegment(path);
  }
  const Listing hook = Named(name, Test::kHook, Runs::kUnasked);
  if (Same(parent, "hooks") && file.executable && hook.runs != Runs::kNever) return hook;
  if (!file.link || (!nested && !parent.empty())) return {};
  if (Same(name, "hooks")) return {Runs::kUnasked, "git hook", "hooks"};
  if (Same(name, "config") || Same(name, "config.worktree"))
    return {Runs::kUnasked, kGitConfigLink, "config"};
  return {};
}

bool EndsInGit(std::string_view segment) {
  return segment.size() >= 4 && Same(segment.substr(segment.size() - 4), ".git");
}

// List 1. Only a folder of packages that starts past `root` bytes exempts what is below it.
Listing OnFirstList(std::string_view path, File file, size_t root = 0) {
  const Index& index = IndexOf(1);
  Listing found;
  bool in_packages = false;
  // This reads on after a match, because a later `..` would undo it.
  for (std::string_view below = path.substr(path.starts_with('/') ? 1 : 0); !below.empty();) {
    const bool in_output = path.size() - below.size() > root;
    const std::string_view segment = TakeSegment(below);
    if (segment.size() <= 2 && segment.find_first_not_of('.') == segment.npos) {
      return OnFirstList(Resolved(path), file, root);
    }
    if (found.what.empty() && EndsInGit(segment)) found = InGitDirectory(below, file);
    if (!found.what.empty() || in_packages) continue;
    for (const Pattern& pattern : index.Near(segment)) {
      if (!Same(segment, pattern.first)) continue;
      const Test test = pattern.row->test;
      in_packages = in_packages || (test == Test::kPackages && (in_output || root == 0));
      const bool applies = test <= Test::kAccounts || (test == Test::kLinkPath && file.link);
      if (found.what.empty() && applies && Completes(pattern, below, file.link))
        found = pattern.As(Runs::kUnasked);
    }
  }
  return found;
}

// Reads a path against list 2, one segment at a time.
class Matcher {
 public:
  explicit Matcher(const Spot& spot) : spot_(spot) {
    for (std::string_view below = spot.path.substr(1); !below.empty();) {
      start_ = spot.path.size() - below.size();
      const std::string_view segment = TakeSegment(below);
      if (segment.empty()) continue;
      for (const Pattern& pattern : index_.Near(segment)) {
        if (Same(segment, pattern.first) && !pattern.whole.starts_with('*')) Try(pattern, below);
      }
      const size_t dot = below.empty() ? segment.rfind('.') : segment.npos;
      if (dot == segment.npos) continue;
      for (const Pattern& pattern : index_.Near(segment.substr(dot))) {
        if (pattern.whole.starts_with('*') && Same(segment.substr(dot), pattern.first))
          Try(pattern, below);
      }
    }
  }

  Listing found;
  Listing on_build;
  // Where the names in the first such folder start.
  size_t packages = std::string_view::npos;
  size_t fixtures = std::string_view::npos;

 private:
  void Try(const Pattern& pattern, std::string_view below) {
    const Test test = pattern.row->test;
    if (test != Test::kPackages && test != Test::kFixtures) {
      if (Completes(pattern, below, spot_.link && test != Test::kBuild)) Take(pattern, When(test));
      return;
    }
    if (start_ <= std::max(spot_.root, spot_.top)) return;
    if (!pattern.rest.empty() && !Same(TakeSegment(below), pattern.rest)) return;
    size_t& first = test == Test::kPackages ? packages : fixtures;
    first = std::min(first, spot_.path.size() - below.size());
    if (test == Test::kPackages && !below.empty()) Take(pattern, Runs::kOnBuild);
  }

  // A home may be called `test`, so an exempt folder spares nothing that lies directly in it.
  Runs When(Test test) const {
    const bool spared = start_ > packages;
    switch (test) {
      case Test::kFolder:
        return spared ? Runs::kOnBuild : Runs::kUnasked;
      case Test::kTop:
        return spared || start_ > fixtures ? Runs::kOnBuild : Runs::kUnasked;
      case Test::kSystem:
        return start_ > spot_.root + 1 ? Runs::kOnBuild : Runs::kUnasked;
      case Test::kAccounts:
        return start_ > std::max<size_t>(spot_.root, 1) ? Runs::kNever : Runs::kUnasked;
      case Test::kBuild:
        return Runs::kOnBuild;
      case Test::kWords:
        return spared ? Runs::kNever : Runs::kPerhaps;
      case Test::kLinkPath:
        return spot_.link && !spared ? Runs::kUnasked : Runs::kNever;
      default:
        return Runs::kNever;
    }
  }

  void Take(const Pattern& pattern, Runs runs) {
    if (runs > found.runs) found = pattern.As(runs);
    if (runs == Runs::kOnBuild && on_build.runs == Runs::kNever) on_build = pattern.As(runs);
  }

  const Spot spot_;
  const Index& index_ = IndexOf(2);
  size_t start_ = 0;
};

bool IsRegular(const v1::FileChange& change) {
  return change.type() == v1::FileChange::REGULAR ||
         change.type() == v1::FileChange::TYPE_UNSPECIFIED;
}

bool IsGitConfig(const v1::FileChange& change) {
  return InGitDirectory(change.git_path(), {.link = true}).what == kGitConfigLink ||
         IsGitConfigAt(change.host_path());
}

// One that is committed or gone has no type that says so.
File FileOf(const v1::FileChange& change) {
  const bool link = change.type() == v1::FileChange::SYMLINK ||
                    (IsAbsent(change) && !change.link_target().empty());
  return {link, link || !change.has_mode() || (change.mode() & 0111) != 0};
}

// The worst of what both lists go by, and of what its path gives.
Listing Worst(const v1::FileChange& change, uint32_t list, Listing by_path) {
  const v1::FileChange::Type type = change.type();
  if (type == v1::FileChange::DIRECTORY || type == v1::FileChange::REMOVED) return {};
  const File file = FileOf(change);
  if (!file.link && type != v1::FileChange::SPECIAL) {
    if ((change.mode() & 04000) != 0) return {Runs::kUnasked, "setuid file"};
    if ((change.mode() & 02000) != 0) return {Runs::kUnasked, "setgid file"};
  }
  if (change.capabilities()) return {Runs::kUnasked, "file with capabilities"};
  Listing worst = InGitDirectory(change.git_path(), file);
  if (by_path.runs > worst.runs) worst = by_path;
  for (const v1::FileChange::Setting& setting : change.settings()) {
    const Listing listing = ListedSetting(setting, list);
    if (listing.runs > worst.runs) worst = listing;
  }
  return worst;
}

bool HoldsAWord(const v1::FileChange& change, std::string_view words) {
  const std::vector<std::string_view> all = Split(words, ' ');
  return std::ranges::any_of(change.settings(), [&](const v1::FileChange::Setting& setting) {
    return std::ranges::count(all, std::string_view(setting.key())) > 0;
  });
}

// For a path that may lie in no output. With `link`, it may be a folder on the way to a listed one.
Listing Anywhere(const std::string& unclean, bool link) {
  const std::string path = Resolved(unclean);
  const Listing listing = ListedAt({.path = path, .link = link});
  const size_t git = Lower(path).rfind(".git/");
  if (listing.runs == Runs::kUnasked || git == path.npos) return listing;
  const Listing in_git = InGitDirectory(std::string_view(path).substr(git + 5), {link});
  return in_git.runs > listing.runs ? in_git : listing;
}

// List 2, by its own path and those that it is joined to.
Listing ByPaths(const v1::FileChange& change) {
  const std::string& given = change.host_path();
  const std::string resolved = IsCleanPath(given) ? "" : Resolved(given);
  const std::string_view path = resolved.empty() ? given : resolved;
  const size_t root = IsWithin(path, change.root()) ? change.root().size() : path.size();
  const size_t below = change.work_path().size() + 1;
  const bool link = FileOf(change).link;
  const Matcher matcher(
      {path, root, below > 1 ? path.size() - std::min(below, path.size()) : 0, link});
  Listing found = matcher.found;
  if (!found.words.empty() && !link && !HoldsAWord(change, found.words)) found = matcher.on_build;
  if (!change.run_by().empty() && found.runs != Runs::kUnasked) {
    found = Anywhere(change.run_by(), /*link=*/false);
    if (found.runs < Runs::kPerhaps) found = {Runs::kUnasked, "file that is run by another", "run"};
  }
  if (link && found.runs < Runs::kPerhaps) {
    std::string_view git_path = change.git_path();
    const Listing part = Named(TakeSegment(git_path), Test::kGitPart, Runs::kPerhaps);
    if (part.runs != Runs::kNever) return part;
    const Listing target = Anywhere(change.leads_to(), /*link=*/true);
    // The list of accounts runs nothing, and tests of path handling link to it.
    if (target.runs == Runs::kUnasked && target.entry != "etc/passwd")
      return {Runs::kPerhaps, "link to a listed path", "link"};
  }
  return found;
}

}  // namespace

Listing ListedAt(const Spot& spot) { return Matcher(spot).found; }

bool IsAmongPackages(const Spot& folder) { return Matcher(folder).packages != folder.path.npos; }

bool IsFixture(const Spot& spot) { return Matcher(spot).fixtures <= spot.path.rfind('/'); }

bool IsHook(std::string_view git_path) { return InGitDirectory(git_path, {}).runs != Runs::kNever; }

Listing ListedSetting(const v1::FileChange::Setting& setting, uint32_t list) {
  if (list != 1 && setting.plain()) return {};
  const std::string key = Lower(setting.key());
  for (const Pattern& pattern : IndexOf(list).settings()) {
    const Test test = pattern.row->test;
    if (test == Test::kSettingUnlessBoolean && setting.boolean()) continue;
    if (test == Test::kSettingIfShell && !setting.shell()) continue;
    if (MatchesGlob(key, pattern.whole))
      return pattern.As(test == Test::kSettingThatRedirects ? Runs::kPerhaps : Runs::kUnasked);
  }
  return {};
}

Listing ListingOf(const v1::FileChange& change) {
  return ListFor(change) == 1 ? ListingOf(change, "") : Worst(change, 2, ByPaths(change));
}

Listing ListingOf(const v1::FileChange& change, std::string_view root) {
  const bool within = !root.empty() && IsWithin(Resolved(change.host_path()), root);
  return Worst(change, 1,
               OnFirstList(change.host_path(), FileOf(change), within ? root.size() : 0));
}

std::optional<std::string_view> PersistenceAt(std::string_view path) {
  const Listing listing = OnFirstList(path, File{});
  return listing.what.empty() ? std::nullopt : std::optional(listing.what);
}

bool IsContentId(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool IsGitConfigAt(std::string_view path, size_t root) {
  const std::string resolved = Resolved(path);
  bool in_packages = false;
  for (std::string_view below = std::string_view(resolved).substr(1); !below.empty();) {
    const bool in_output = resolved.size() - below.size() > root;
    const std::string_view segment = TakeSegment(below);
    // A link there would redirect git's settings, so a file there holds them.
    if (EndsInGit(segment) && InGitDirectory(below, {.link = true}).what == kGitConfigLink)
      return true;
    for (const Pattern& pattern : IndexOf(1).Near(segment)) {
      if (in_packages || !Same(segment, pattern.first)) continue;
      if (pattern.row->test == Test::kLinkPath && Completes(pattern, below, false)) return true;
      in_packages = pattern.row->test == Test::kPackages && in_output;
    }
  }
  return false;
}

bool LacksMode(const v1::FileChange& change) { return IsRegular(change) && !change.has_mode(); }

bool LacksSettings(const v1::FileChange& change) {
  if (!IsRegular(change) || !IsGitConfig(change)) return false;
  if (change.settings().empty()) return !change.no_new_settings();
  return std::ranges::any_of(change.settings(), &std::string::empty, &v1::FileChange::Setting::key);
}

}  // namespace evpack::rules
