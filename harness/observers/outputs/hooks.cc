#include "harness/observers/outputs/hooks.h"

#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "rules/persistence_list.h"

namespace evpack::harness::scanning {
namespace {

using Path = std::filesystem::path;

// As many as the kernel follows.
constexpr size_t kMostLinksFollowed = 40;

struct Repository {
  // Where its hooks may run, and so where a relative `core.hooksPath` starts.
  std::set<Path> bases;
  std::set<Path> hook_paths;
};

// `folder` holds the file, and stands for the home too if the file is a user's own.
void TakeHookSettings(const GitConfig& config, const Path& folder, Repository& repository) {
  for (const auto& [key, value] : config) {
    if (!value) continue;
    if (key == "core.worktree") repository.bases.insert(folder / *value);
    if (key != "core.hookspath") continue;
    repository.hook_paths.insert(value->starts_with("~/") ? folder / value->substr(2)
                                                          : Path(*value));
  }
}

class HookFolderFinder {
 public:
  std::set<std::string> Find(const Node& top) && {
    Visit(top, "/");
    std::set<std::string> folders;
    for (auto& [directory, repository] : repositories_) {
      folders.insert(directory / "hooks");
      repository.bases.insert(directory.filename() == ".git" ? directory.parent_path() : directory);
      repository.hook_paths.insert(any_.hook_paths.begin(), any_.hook_paths.end());
      for (const Path& base : repository.bases) {
        for (const Path& path : repository.hook_paths) folders.insert(base / path);
      }
    }
    for (const Path& path : any_.hook_paths) {
      if (path.is_absolute()) folders.insert(path);
    }
    return folders;
  }

 private:
  void Visit(const Node& node, const Path& path) {
    // A directory above the mount, of which the tree holds only the name.
    if (node.stamp.inode == 0) ReadAbove(path / ".git");
    if (node.git_directory) repositories_.try_emplace(path);
    for (const Node& child : node.children) {
      if (child.config) {
        TakeHookSettings(*child.config, path, node.git_directory ? repositories_[path] : any_);
      }
      if (!child.children.empty()) Visit(child, path / child.name);
    }
  }

  void ReadAbove(const Path& directory) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(directory / "config", error)) return;
    Repository& repository = repositories_[directory];
    try {
      const auto config = ParseGitConfig(ReadFile(directory / "config", kLargestGitConfig));
      if (config) TakeHookSettings(*config, directory, repository);
    } catch (const Error&) {
      return;  // It is another user's repository.
    }
  }

  std::map<Path, Repository> repositories_;
  // From a user's file or an included one, which may apply to any of them.
  Repository any_;
};

// Where `path` leads from `at`, which holds no link. Adds each link that it passes.
Path FollowLinks(Path at, const Path& path, std::vector<Path>& links) {
  if (path.is_absolute()) at = "/";
  for (const Path& name : path.relative_path()) {
    if (name.empty() || name == ".") continue;
    const Path next = name == ".." ? at.parent_path() : at / name;
    std::error_code no_link;
    const Path target = std::filesystem::read_symlink(next, no_link);
    if (no_link || links.size() == kMostLinksFollowed) {
      at = next;
    } else {
      links.push_back(next);
      at = FollowLinks(at, target, links);
    }
  }
  return at;
}

std::vector<std::string_view> HookNames() {
  std::vector<std::string_view> names;
  for (const rules::persistence::Row& row : rules::persistence::kList) {
    if (row.test != rules::persistence::Test::kHook) continue;
    for (const std::string_view name : Split(row.patterns, ' ')) names.push_back(name);
  }
  return names;
}

}  // namespace

std::set<std::string> HookFolders(const Node& top) { return HookFolderFinder().Find(top); }

std::map<std::string, std::string> HooksFrom(const std::set<std::string>& folders) {
  const std::vector<std::string_view> names = HookNames();
  std::map<std::string, std::string> hooks;
  for (const std::string& folder : folders) {
    std::vector<Path> to_folder;
    const Path resolved = FollowLinks("/", folder, to_folder);
    for (const std::string_view name : names) {
      std::vector<Path> paths = to_folder;
      const Path file = FollowLinks(resolved, name, paths);
      std::error_code error;
      // One that is merely locked away counts.
      if (!std::filesystem::exists(file, error) && !error) continue;
      paths.push_back(file);
      for (const Path& path : paths) hooks.emplace(path, "hooks/" + std::string(name));
    }
  }
  return hooks;
}

}  // namespace evpack::harness::scanning
