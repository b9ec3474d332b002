#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "harness/observers/outputs/tree.h"
#include "rules/persistence.h"

namespace evpack::harness::scanning {

// Why something would read a path whose own name does not say so.
struct Trigger {
  enum Kind : uint8_t {
    // It, and all below it, is also found at the path `name`.
    kAlias,
    // The file `name` runs it. With a pattern, it is the folder in which that runs what matches.
    kRun,
    // The same, but only if it is executable; or only if it also hides one of the system's
    // programs.
    kRunIfExecutable,
    kRunIfShadowing,
    // Only some of it is run, which ParseGitState finds under `name`.
    kState,
    // It is the hook `name`, such as `hooks/pre-commit`, or a link on the way to that.
    kHook,
    kGitConfig,
  };
  Kind kind = kAlias;
  std::string name;
  std::string pattern;

  auto operator<=>(const Trigger&) const = default;
};
using Triggers = std::set<std::pair<std::string, Trigger>>;

// What a path is to the tools that would read it.
struct Role {
  // The worst that it could do by its path and mode. Its content may make it harmless.
  rules::Runs at_worst = rules::Runs::kNever;
  // As in a `file_change`.
  std::string git_path;
  std::string work_path;
  std::string run_by;
  bool git_config = false;
  // If IsGitState, its name for that.
  std::string git_state;
  std::string_view words;
  // Git passes over it as things stand; and that for want of a HEAD.
  bool dormant = false;
  bool headless = false;
};

// Where the repositories are in some trees, and what their links, hooks and settings lead to, at
// one moment. One thread at a time may use it.
class Layout {
 public:
  // It reads files, so nothing may be running there. Only an `earlier` layout says which folders
  // are a system's root.
  Layout(const std::vector<const Tree*>& trees, const Layout* earlier);

  // For a path in one of the trees, which need not exist. `git` is the length of the path of a git
  // directory above it that is not on disk, if there is one.
  Role RoleOf(const std::string& path, mode_t mode, size_t git = 0) const;
  // The path of the tree that holds it, or empty.
  std::string_view RootOf(std::string_view path) const;
  rules::Spot SpotOf(std::string_view path, bool link) const;

  const std::set<std::string, std::less<>>& git_directories() const { return git_directories_; }
  // Where that git directory's files are checked out, or would be if it had a work tree.
  std::string WorkTreeOf(const std::string& git_directory) const;
  // Those that `git worktree add` made of it.
  std::vector<std::string> LinkedWorkTreesOf(const std::string& git_directory) const;
  // Whether a trigger names something in this folder, or a repository lies there.
  bool LeadsInto(const std::string& folder) const;
  // False if there was too much to follow.
  bool complete() const { return complete_; }
  bool GivesTheSameRoles(const Layout& other) const;

 private:
  struct Folder {
    std::string path = "?";
    size_t root = 0;
    size_t top = 0;
    // Where the paths from its git directory start, or 0.
    size_t git = 0;
    // Those of the folder itself and of the ones above.
    std::vector<const Triggers::value_type*> triggers;
  };

  // The first trigger below it, or null.
  const Trigger* FirstBelow(const std::string& folder) const;
  const Folder& FolderOf(std::string_view path) const;
  void Apply(const Triggers::value_type& trigger, const std::string& path, mode_t mode,
             Role& role) const;

  std::vector<std::string> roots_;
  std::set<std::string, std::less<>> git_directories_;
  std::set<std::string, std::less<>> work_trees_;
  std::set<std::string> system_roots_;
  // By git directory, where `core.worktree` names one.
  std::map<std::string, std::string> named_work_trees_;
  Triggers triggers_;
  std::set<std::string> dormant_;
  bool complete_ = true;
  // The last one that was asked for.
  mutable Folder folder_;
};

}  // namespace evpack::harness::scanning
