#include "harness/observers/outputs/triggers.h"

#include <algorithm>

#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/config.h"
#include "harness/observers/outputs/git/state.h"
#include "harness/observers/outputs/trail.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

using rules::persistence::Test;
using Folders = std::set<std::string>;

// The first segments of the patterns of these tests.
std::set<std::string> FirstSegments(std::initializer_list<Test> tests) {
  std::set<std::string> names;
  for (const rules::persistence::Row& row : rules::persistence::kList) {
    if (std::ranges::count(tests, row.test) == 0) continue;
    for (const std::string_view pattern : Split(row.patterns, ' '))
      names.emplace(pattern.substr(0, pattern.find('/')));
  }
  return names;
}

class Follower {
 public:
  explicit Follower(const Layout& layout) : layout_(layout) {}

  Followed Run(const std::vector<const Tree*>& trees) && {
    Folders around{trail_.home()};
    for (const Tree* tree : trees) {
      tree->ForEachNode([&](const Node& node, const std::string& path) { Seed(node, path); });
      for (std::string above = ParentOf(tree->path); !above.empty(); above = ParentOf(above))
        around.insert(above);
    }
    Folders git_directories(layout_.git_directories().begin(), layout_.git_directories().end());
    const std::set<std::string> names = FirstSegments({Test::kFolder, Test::kTop, Test::kLinkPath});
    for (const std::string& folder : around) {
      for (const std::string& name : names) {
        const std::string path = std::string(folder).append("/").append(name);
        if (!name.starts_with('.') || ModeAt(path) == 0) continue;
        if (name != ".git") {
          Expand(path, path, folder.size(), 0);
        } else if (S_ISDIR(ModeAt(path))) {
          git_directories.insert(path);
        } else {
          pointers_.insert(path);
        }
      }
    }
    for (const std::string& directory : git_directories) FollowRepository(directory);
    for (const std::string& pointer : pointers_) FollowPointer(pointer);
    FollowSettings(anywhere_, trail_.home(), trail_.home() + "/.gitconfig");
    found_.complete = found_.complete && trail_.Step();
    found_.triggers = trail_.Take();
    return std::move(found_);
  }

 private:
  void Seed(const Node& node, const std::string& path) {
    const bool may_be_listed = S_ISLNK(node.stamp.mode) || node.name.starts_with('.') ||
                               node.name.ends_with("config") || node.name.ends_with(".json");
    if (node.name == ".git" && !S_ISDIR(node.stamp.mode)) pointers_.insert(path);
    if (!may_be_listed || S_ISDIR(node.stamp.mode)) return;
    const rules::Spot spot = layout_.SpotOf(path, /*link=*/true);
    if (rules::ListedAt(spot).runs >= rules::Runs::kPerhaps) Expand(path, path, spot.root, 0);
  }

  // `alias` is listed, or is on the way to what is. `path` is the same entry, in a resolved folder.
  void Expand(const std::string& alias, const std::string& path, size_t root, size_t depth) {
    if (depth > kMostHandOvers || !trail_.Step()) return;
    std::vector<std::string> links;
    const std::string real = FollowLinks(ParentOf(path), LastName(path), &links);
    if (!links.empty()) {
      trail_.Add(real, {Trigger::kAlias, alias});
      for (const std::string& link : links) {
        if (link != path) trail_.Add(link, {Trigger::kRun, alias});
      }
    }
    if (S_ISDIR(ModeAt(real))) {
      for (const std::string& name : NamesIn(real)) {
        const std::string below = std::string(alias).append("/").append(name);
        if (rules::ListedAt({below, root, 0, /*link=*/true}).runs >= rules::Runs::kPerhaps)
          Expand(below, std::string(real).append("/").append(name), root, depth + 1);
      }
      return;
    }
    const std::string_view what = rules::ListedAt({alias, root, 0, /*link=*/true}).what;
    if (what == rules::persistence::kGitConfigLink) {
      Folders seen;
      ReadConfig(ParentOf(real), LastName(real), seen, anywhere_);
    } else if (what == "direnv file" || what == "shell start-up file" ||
               what == "SSH configuration" ||
               (what.starts_with("editor task") && !alias.ends_with(".json") &&
                !alias.ends_with(".yml") && !alias.ends_with(".xml"))) {
      trail_.FollowScript(real, alias, ParentOf(alias), 0);
    } else if (alias.ends_with(".json") &&
               (what.starts_with("coding-agent") || what.starts_with("editor task"))) {
      FollowCommands(alias, real);
    }
  }

  void FollowCommands(const std::string& alias, const std::string& real) {
    const std::string text = trail_.Read(real, kLargestGitConfig).value_or("");
    // Any other task waits to be asked for.
    if (alias.ends_with("/tasks.json") && text.find("folderOpen") == text.npos) return;
    std::string base = ParentOf(alias);
    if (LastName(base).starts_with('.') && !LastName(alias).starts_with('.')) base = ParentOf(base);
    trail_.FollowText(CommandsInJson(text), ParentOf(real), alias, base, 0);
  }

  // Adds the entries that have a value, with those of the files that it includes on any condition.
  void ReadConfig(const std::string& from, std::string_view name, Folders& seen, GitConfig& all) {
    const std::string path = trail_.Reach(from, name, {Trigger::kGitConfig});
    if (seen.size() > kMostHandOvers * kMostHandOvers) found_.complete = false;
    if (!found_.complete || !trail_.Step() || !seen.insert(path).second) return;
    const std::optional<std::string> text = trail_.Read(path, kLargestGitConfig);
    for (const GitEntry& entry : ParseGitConfig(text.value_or("")).value_or(GitConfig())) {
      if (!entry.value) continue;
      all.push_back(entry);
      const std::string key = WithoutSubsection(entry.key);
      if (key != "include.path" && key != "includeif.*.path") continue;
      // Git starts from the name by which it opened the file, and that may be a link.
      const std::string folder =
          ParentOf(std::string(name.starts_with('/') ? "" : from + "/").append(name));
      ReadConfig(name.starts_with("~/") ? ParentOf(path) : FollowLinks("/", folder), *entry.value,
                 seen, all);
    }
  }

  void FollowRepository(const std::string& directory) {
    GitConfig config = anywhere_;
    Folders seen;
    for (const char* name : {"config", "config.worktree"})
      ReadConfig(directory, name, seen, config);
    Folders bases{LastName(directory) == ".git" ? ParentOf(directory) : directory};
    for (const GitEntry& entry : config) {
      if (entry.key != "core.worktree") continue;
      bases.insert(found_.work_trees[directory] = FollowLinks(directory, *entry.value));
    }
    // A linked work tree runs the same hooks, and looks for their files in itself.
    for (const std::string& tree : layout_.LinkedWorkTreesOf(directory)) bases.insert(tree);
    for (const std::string& base : bases) {
      FollowHooks(base, directory + "/hooks");
      FollowSettings(config, base, directory + "/config");
    }
    NoteDormant(directory, config, *bases.begin());
  }

  // A file or a link called `.git`. Its repository may lie anywhere, and runs hooks beside it.
  void FollowPointer(const std::string& path) {
    const auto named_in = [&](const std::string& folder, const char* name) {
      const auto text = trail_.Read(trail_.Resolve(folder, name), kLongestPath);
      const GitConfig state = ParseGitState(name, text.value_or("")).value_or(GitConfig());
      return text && !state.empty() ? trail_.Resolve(folder, *state[0].value) : "";
    };
    const std::string base = ParentOf(path);
    std::string own = named_in(base, ".git");
    if (own.empty()) own = trail_.Resolve(base, ".git");
    std::string common = named_in(own, "commondir");
    if (common.empty()) common = own;
    if (!S_ISDIR(ModeAt(common))) return;
    GitConfig config = anywhere_;
    Folders seen;
    ReadConfig(common, "config", seen, config);
    ReadConfig(own, "config.worktree", seen, config);
    FollowHooks(base, common + "/hooks");
    FollowSettings(config, base, common + "/config");
  }

  void FollowSettings(const GitConfig& config, const std::string& base, const std::string& by) {
    for (const GitEntry& entry : config) {
      v1::FileChange::Setting setting;
      setting.set_key(WithoutSubsection(entry.key));
      setting.set_shell(entry.value->starts_with('!'));
      if (entry.key == "core.hookspath") {
        FollowHooks(base, *entry.value);
      } else if (entry.key == "init.templatedir") {
        FollowHooks(base, *entry.value + "/hooks");
        trail_.Reach(base, *entry.value + "/config", {Trigger::kGitConfig});
      } else if (rules::ListedSetting(setting, 1).what == "git config command") {
        trail_.FollowText(*entry.value, base, by, base, 0);
      }
    }
  }

  void NoteDormant(const std::string& directory, const GitConfig& config, const std::string& base) {
    std::map<std::string, std::string> last;
    for (const GitEntry& entry : config) last[entry.key] = *entry.value;
    const std::string hooks = directory + "/hooks";
    if (ModeAt(directory + "/HEAD") == 0) found_.dormant.insert(directory);
    if (last.contains("core.hookspath") && trail_.Resolve(base, last["core.hookspath"]) != hooks)
      found_.dormant.insert(hooks);
    if (Lower(last["extensions.worktreeconfig"]) != "true")
      found_.dormant.insert(directory + "/config.worktree");
  }

  void FollowHooks(const std::string& base, const std::string& given) {
    std::vector<std::string> to_folder;
    const std::string folder = trail_.Resolve(base, given, &to_folder);
    if (given.empty() || !trail_.Step()) return;
    for (const std::string& name : hook_names_) {
      const Trigger hook{Trigger::kHook, "hooks/" + name};
      const std::string path = std::string(folder).append("/").append(name);
      if (ModeAt(path) == 0) {
        if (LastName(folder) != "hooks" || !layout_.git_directories().contains(ParentOf(folder)))
          trail_.Add(path, hook);
        continue;
      }
      for (const std::string& link : to_folder) trail_.Add(link, hook);
      const std::string file = trail_.Reach(folder, name, hook);
      if ((ModeAt(file) & 0111) == 0) continue;
      trail_.FollowScript(file, path, base, 0);
      // Dispatchers and managers look beside the hook, and husky in the folder above its `_`.
      for (const char* ending : {".d", ".legacy", ".local", ".old"})
        trail_.FollowFile(folder, name + ending, path, base, 0);
      if (LastName(folder) == "_") trail_.FollowFile(ParentOf(folder), name, path, base, 0);
    }
  }

  const Layout& layout_;
  Trail trail_{layout_};
  const std::set<std::string> hook_names_ = FirstSegments({Test::kHook});
  Followed found_;
  Folders pointers_;
  // From a user's own file, so it may apply to any repository.
  GitConfig anywhere_;
};

}  // namespace

Followed FollowTriggers(const std::vector<const Tree*>& trees, const Layout& layout) {
  return Follower(layout).Run(trees);
}

}  // namespace evpack::harness::scanning
