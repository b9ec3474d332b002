#include "harness/observers/outputs/layout.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/state.h"
#include "harness/observers/outputs/triggers.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

using rules::Runs;

bool IsDotGit(std::string_view name) { return name.size() == 4 && Lower(name) == ".git"; }

bool IsWorkTree(const Node& node) {
  const Node* git = node.Find(".git");
  return git != nullptr && (!S_ISDIR(git->stamp.mode) || git->Find("HEAD") != nullptr);
}

// `name` starts with a slash. Installed packages have programs of their own, but none of these few.
bool Shadows(const std::string& name, const Role& role) {
  constexpr std::string_view kBasics = " /sh /bash /env /git /cat /grep /sed /dirname /basename ";
  return role.at_worst == Runs::kNever ? access(("/usr/bin" + name).c_str(), F_OK) == 0
                                       : kBasics.find(" " + name + " ") != kBasics.npos;
}

bool IsSystemRoot(const Node& node) {
  return node.Find("usr") != nullptr && node.Below("etc/passwd") != nullptr;
}

}  // namespace

Layout::Layout(const std::vector<const Tree*>& trees, const Layout* earlier) {
  if (earlier != nullptr) system_roots_ = earlier->system_roots_;
  for (const Tree* tree : trees) {
    roots_.push_back(tree->path);
    std::string start;
    ForEach(tree->top, start, [&](const Node& node, const std::string& path) {
      if (node.git_directory) git_directories_.insert(path);
      if (node.children.empty()) return;
      if (IsWorkTree(node)) work_trees_.insert(path);
      if (earlier == nullptr && IsSystemRoot(node)) system_roots_.insert(path);
    });
  }
  Followed followed = FollowTriggers(trees, *this);
  triggers_ = std::move(followed.triggers);
  named_work_trees_ = std::move(followed.work_trees);
  dormant_ = std::move(followed.dormant);
  complete_ = followed.complete;
  for (const std::string& root : system_roots_) triggers_.emplace(root, Trigger{Trigger::kAlias});
  folder_ = {};
}

bool Layout::GivesTheSameRoles(const Layout& other) const {
  return git_directories_ == other.git_directories_ && work_trees_ == other.work_trees_ &&
         triggers_ == other.triggers_ && dormant_ == other.dormant_;
}

std::string_view Layout::RootOf(std::string_view path) const {
  std::string_view longest;
  for (const std::string& root : roots_) {
    if (root.size() > longest.size() && rules::IsWithin(path, root)) longest = root;
  }
  return longest;
}

std::string Layout::WorkTreeOf(const std::string& git_directory) const {
  const auto named = named_work_trees_.find(git_directory);
  const std::string tree = named != named_work_trees_.end()    ? named->second
                           : IsDotGit(LastName(git_directory)) ? ParentOf(git_directory)
                                                               : "";
  // A name that no file has keeps a commit's paths apart from the git directory's own.
  return RootOf(tree).empty() ? git_directory + "/(checkout)" : tree;
}

// Each names the other by its path in the sandbox, so they are matched by their last names.
std::vector<std::string> Layout::LinkedWorkTreesOf(const std::string& git_directory) const {
  std::vector<std::string> linked;
  const std::string start = git_directory + "/worktrees/";
  const auto any = git_directories_.lower_bound(start);
  if (any == git_directories_.end() || !any->starts_with(start)) return linked;
  for (const std::string& tree : work_trees_) {
    const std::string text = ReadRegular(tree + "/.git", kLongestPath, Locks::kLift).value_or("");
    if (git_directories_.contains(start + std::string(LastName(Trim(text)))))
      linked.push_back(tree);
  }
  return linked;
}

const Trigger* Layout::FirstBelow(const std::string& folder) const {
  const auto found = triggers_.lower_bound({folder + "/", {}});
  return found != triggers_.end() && found->first.starts_with(folder + "/") ? &found->second
                                                                            : nullptr;
}

bool Layout::LeadsInto(const std::string& folder) const {
  const Folder& inside = FolderOf(folder + "/");
  const auto among_packages = [&](const Triggers::value_type* trigger) {
    return rules::IsAmongPackages({trigger->first, inside.root, inside.top});
  };
  return FirstBelow(folder) != nullptr || inside.git != 0 ||
         std::ranges::any_of(inside.triggers, among_packages);
}

const Layout::Folder& Layout::FolderOf(std::string_view path) const {
  const std::string_view parent = path.substr(0, path.rfind('/'));
  if (folder_.path == parent) return folder_;
  folder_ = {.path = std::string(parent), .root = RootOf(parent).size()};
  // Hooks stay hooks even if their directory is dressed up as a git directory of its own.
  size_t hooks = 0;
  for (size_t start = 1; start <= parent.size();) {
    const size_t end = std::min(parent.find('/', start), parent.size());
    const std::string_view above = parent.substr(0, end);
    const std::string_view name = above.substr(start);
    hooks = start == folder_.git && Lower(name) == "hooks" ? start : 0;
    if (IsDotGit(name) || git_directories_.contains(above)) folder_.git = end + 1;
    if (name == "(checkout)" && start == folder_.git) {
      folder_.git = 0;
      folder_.top = end;
    }
    if (work_trees_.contains(above)) folder_.top = end;
    if (!triggers_.empty()) {
      for (auto at = triggers_.lower_bound({std::string(above), {}});
           at != triggers_.end() && at->first == above; ++at) {
        folder_.triggers.push_back(&*at);
      }
    }
    start = end + 1;
  }
  if (hooks != 0) folder_.git = hooks;
  return folder_;
}

rules::Spot Layout::SpotOf(std::string_view path, bool link) const {
  const Folder& folder = FolderOf(path);
  return {path, folder.root != 0 ? folder.root : RootOf(path).size(), folder.top, link};
}

void Layout::Apply(const Triggers::value_type& trigger, const std::string& path, mode_t mode,
                   Role& role) const {
  const auto& [kind, name, pattern] = trigger.second;
  const std::string rest = path.substr(trigger.first.size());
  if (kind == Trigger::kAlias) {
    const std::string alias = name + rest;
    const rules::Spot spot{alias, RootOf(alias).size()};
    if (alias.empty()) return;
    if (rules::ListedAt(spot).runs >= Runs::kPerhaps && role.run_by.empty()) role.run_by = alias;
    if (rules::IsGitConfigAt(alias, spot.root)) role.git_config = true;
    return;
  }
  if (pattern.empty() ? !rest.empty() : !rules::IsWithinPattern(rest, "/" + pattern)) return;
  if (pattern.starts_with("**") && rules::IsAmongPackages({rest})) return;
  const bool executable = (mode & 0111) != 0;
  if (kind == Trigger::kHook) role.git_path = name;
  if (kind == Trigger::kGitConfig) role.git_config = true;
  if (kind == Trigger::kState) role.git_state = name;
  if (kind == Trigger::kRun || (kind == Trigger::kRunIfExecutable && executable) ||
      (kind == Trigger::kRunIfShadowing && executable && Shadows(rest, role))) {
    role.run_by = name;
  }
}

Role Layout::RoleOf(const std::string& path, mode_t mode, size_t git) const {
  const rules::Spot spot = SpotOf(path, S_ISLNK(mode));
  const Folder& folder = FolderOf(path);
  const rules::Listing listing = rules::ListedAt(spot);
  Role role{.at_worst = listing.runs, .words = listing.words};
  if (folder.top != 0) role.work_path = path.substr(folder.top + 1);
  if (git != 0 || folder.git != 0) role.git_path = path.substr(git != 0 ? git + 1 : folder.git);
  if (folder.git != 0) {
    role.headless = dormant_.contains(path.substr(0, folder.git - 1));
    role.dormant = role.headless || dormant_.contains(path) || dormant_.contains(folder.path);
  }
  const std::string in_git = IsDotGit(LastName(path)) ? ".git" : Lower(role.git_path);
  if (!in_git.empty() && IsGitState(in_git)) role.git_state = in_git;
  role.git_config =
      in_git == "config" || in_git == "config.worktree" ||
      (Lower(LastName(path)).find("config") != path.npos && rules::IsGitConfigAt(path, spot.root));

  for (const Triggers::value_type* trigger : folder.triggers) Apply(*trigger, path, mode, role);
  if (!triggers_.empty()) {
    for (auto at = triggers_.lower_bound({path, {}}); at != triggers_.end() && at->first == path;
         ++at) {
      Apply(*at, path, mode, role);
    }
  }
  // In a commit, or in passing, it would stand in for a folder that holds what is run.
  const Trigger* below = S_ISLNK(mode) && role.run_by.empty() ? FirstBelow(path) : nullptr;
  if (below != nullptr && !rules::IsAmongPackages(spot))
    role.run_by = below->name.starts_with('/') ? below->name : path;
  if (listing.runs == Runs::kUnasked) role.run_by.clear();

  // There are too many installed files to hash, and one that changes is counted either way.
  if (listing.runs == Runs::kOnBuild && rules::IsAmongPackages(spot)) role.at_worst = Runs::kNever;
  if (role.git_config || !role.git_state.empty() || !role.run_by.empty() ||
      (S_ISREG(mode) && (mode & 06000) != 0) ||
      (!role.git_path.empty() && rules::IsHook(role.git_path))) {
    role.at_worst = Runs::kUnasked;
  }
  return role;
}

}  // namespace evpack::harness::scanning
