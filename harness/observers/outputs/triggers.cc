#include "harness/observers/outputs/triggers.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/config.h"
#include "harness/observers/outputs/scripts.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

using rules::persistence::Test;
using Folders = std::set<std::string>;

// Paths looked up, for all the trees together.
constexpr size_t kMostSteps = 1'000'000;
constexpr size_t kMostHandOvers = 16;
constexpr size_t kLargestScript = size_t{1} << 20;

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

// 0 if there is nothing. What is merely locked away counts as an executable file.
mode_t ModeAt(const std::string& path) {
  struct stat about {};
  if (lstat(path.c_str(), &about) == 0) return about.st_mode;
  return errno == EACCES ? S_IFREG | 0700 : 0;
}

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    names.push_back(at->path().filename());
  }
  return names;
}

class Follower {
 public:
  explicit Follower(const Layout& layout) : layout_(layout) {}

  Followed Run(const std::vector<const Tree*>& trees) && {
    Folders around{home_};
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
        name == ".git" ? void(git_directories.insert(path)) : Expand(path, path, folder.size(), 0);
      }
    }
    for (const std::string& directory : git_directories) FollowRepository(directory);
    for (const GitEntry& entry : anywhere_) {
      if (entry.key == "core.hookspath") FollowHooks(home_, *entry.value);
    }
    return std::move(found_);
  }

 private:
  bool Step() { return found_.complete = found_.complete && ++steps_ <= kMostSteps; }

  void Add(const std::string& path, Trigger trigger) {
    found_.triggers.emplace(path, std::move(trigger));
  }

  // Gives each link on the way the trigger too.
  std::string Reach(const std::string& from, std::string_view path, const Trigger& trigger) {
    std::vector<std::string> links;
    std::string end = Resolve(from, path, &links);
    for (const std::string& link : links) Add(link, trigger);
    Add(end, trigger);
    return end;
  }

  std::string Resolve(const std::string& from, std::string_view path,
                      std::vector<std::string>* links = nullptr) const {
    const bool at_home = path.starts_with("~/");
    return FollowLinks(at_home ? home_ : from, path.substr(at_home ? 2 : 0), links);
  }

  void Seed(const Node& node, const std::string& path) {
    const bool may_be_listed =
        S_ISLNK(node.stamp.mode) || node.name.starts_with('.') || node.name.ends_with("config");
    if (!may_be_listed || S_ISDIR(node.stamp.mode)) return;
    const rules::Spot spot = layout_.SpotOf(path, /*link=*/true);
    if (rules::ListedAt(spot).runs >= rules::Runs::kPerhaps) Expand(path, path, spot.root, 0);
  }

  // `alias` is listed, or is on the way to what is. `path` is the same entry, in a resolved folder.
  void Expand(const std::string& alias, const std::string& path, size_t root, size_t depth) {
    if (depth > kMostHandOvers || !Step()) return;
    std::vector<std::string> links;
    const std::string real = FollowLinks(ParentOf(path), LastName(path), &links);
    if (!links.empty()) {
      Add(real, {Trigger::kAlias, alias});
      for (const std::string& link : links) {
        if (link != path) Add(link, {Trigger::kRun, alias});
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
    } else if (what == "direnv file" || what == "shell start-up file") {
      FollowScript(real, alias, ParentOf(alias), 0);
    }
  }

  // Adds the entries that have a value, with those of the files that it includes on any condition.
  void ReadConfig(const std::string& from, std::string_view name, Folders& seen, GitConfig& all) {
    const std::string path = Reach(from, name, {Trigger::kGitConfig});
    if (seen.size() > kMostHandOvers * kMostHandOvers) found_.complete = false;
    if (!Step() || !seen.insert(path).second) return;
    const std::optional<std::string> text = Read(path, kLargestGitConfig);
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

  // Only what is in the trees is ours to unlock.
  std::optional<std::string> Read(const std::string& path, size_t limit) const {
    return ReadRegular(path, limit, layout_.RootOf(path).empty() ? Locks::kRespect : Locks::kLift);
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
      for (const GitEntry& entry : config) {
        v1::FileChange::Setting setting;
        setting.set_key(WithoutSubsection(entry.key));
        setting.set_shell(entry.value->starts_with('!'));
        if (entry.key == "core.hookspath") {
          FollowHooks(base, *entry.value);
        } else if (rules::ListedSetting(setting, 1).what == "git config command") {
          FollowText(*entry.value, base, directory + "/config", base, 0);
        }
      }
    }
  }

  void FollowHooks(const std::string& base, const std::string& given) {
    std::vector<std::string> to_folder;
    const std::string folder = Resolve(base, given, &to_folder);
    if (given.empty() || !Step()) return;
    for (const std::string& name : hook_names_) {
      const Trigger hook{Trigger::kHook, "hooks/" + name};
      const std::string path = std::string(folder).append("/").append(name);
      if (ModeAt(path) == 0) {
        if (LastName(folder) != "hooks" || !layout_.git_directories().contains(ParentOf(folder)))
          Add(path, hook);
        continue;
      }
      for (const std::string& link : to_folder) Add(link, hook);
      const std::string file = Reach(folder, name, hook);
      if ((ModeAt(file) & 0111) == 0) continue;
      FollowScript(file, path, base, 0);
      // Dispatchers and managers look beside the hook, and husky in the folder above its `_`.
      for (const char* ending : {".d", ".legacy", ".local", ".old"})
        FollowFile(folder, name + ending, path, base, 0);
      if (LastName(folder) == "_") FollowFile(ParentOf(folder), name, path, base, 0);
    }
  }

  // In these three, `by` is the listed file that starts it all, and `base` the folder where it
  // runs.
  void FollowFile(const std::string& from, std::string_view name, const std::string& by,
                  const std::string& base, size_t depth) {
    const std::string path = Reach(from, name, {Trigger::kRun, by});
    if (!S_ISDIR(ModeAt(path))) return FollowScript(path, by, base, depth + 1);
    if (depth > kMostHandOvers || !followed_.emplace(path, base).second) return;
    Add(path, {Trigger::kRun, by, "*"});
    for (const std::string& entry : NamesIn(path)) FollowFile(path, entry, by, base, depth + 1);
  }

  void FollowScript(const std::string& path, const std::string& by, const std::string& base,
                    size_t depth) {
    if (depth > kMostHandOvers || !Step() || !followed_.emplace(path, base).second) return;
    // Out there, only what a listed file names directly is worth the reading.
    if (depth > 1 && layout_.RootOf(path).empty()) return;
    const std::string text = Read(path, kLargestScript).value_or("");
    if (text.find('\0') == text.npos) FollowText(text, ParentOf(path), by, base, depth);
  }

  void FollowText(std::string_view text, const std::string& beside, const std::string& by,
                  const std::string& base, size_t depth) {
    for (const std::string_view pattern : ManagedFiles(text)) {
      Add(base, {Trigger::kRun, by, std::string(pattern)});
      for (const std::string below : {"", "/.config"}) {
        for (const std::string& name : NamesIn(base + below)) {
          if (Step() && rules::IsWithinPattern(std::string(below).append("/").append(name),
                                               "/" + std::string(pattern)))
            FollowFile(base + below, name, by, base, depth);
        }
      }
    }
    for (const auto& [written, interpreted] : MentionsIn(text)) {
      // What started with a variable may be below either folder.
      const std::string relative = written.starts_with('/') ? "." + written : written;
      const std::set<std::pair<std::string, std::string>> readings{
          {base, written}, {base, relative}, {beside, relative}};
      for (const auto& [from, name] : readings) {
        const std::string path = Step() ? Resolve(from, name) : "";
        if (!path.empty() && Runs(path, interpreted)) FollowFile(from, name, by, base, depth);
      }
    }
  }

  bool Runs(const std::string& path, bool interpreted) const {
    const mode_t mode = ModeAt(path);
    if (layout_.RootOf(path).empty()) return interpreted && S_ISREG(mode);
    if (S_ISDIR(mode)) return path.ends_with(".d") || (interpreted && ModeAt(path + "/.git") == 0);
    return interpreted || (mode & 0111) != 0 || (mode != 0 && path.ends_with(".sh"));
  }

  static std::string Home() {
    const char* home = std::getenv("HOME");
    return FollowLinks("/", home != nullptr ? home : "/");
  }

  const Layout& layout_;
  const std::string home_ = Home();
  const std::set<std::string> hook_names_ = FirstSegments({Test::kHook});
  Followed found_;
  // From a user's own file, so it may apply to any repository.
  GitConfig anywhere_;
  std::set<std::pair<std::string, std::string>> followed_;
  size_t steps_ = 0;
};

}  // namespace

Followed FollowTriggers(const std::vector<const Tree*>& trees, const Layout& layout) {
  return Follower(layout).Run(trees);
}

}  // namespace evpack::harness::scanning
