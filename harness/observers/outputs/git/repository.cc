#include "harness/observers/outputs/git/repository.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "harness/observers/outputs/content.h"
#include "harness/observers/outputs/git/index.h"
#include "harness/observers/outputs/scripts.h"
#include "rules/paths.h"

namespace evpack::harness::scanning {
namespace {

// A few trees that name each other can stand for billions of paths.
constexpr uint64_t kMostEntries = 20'000'000;
constexpr size_t kLongestCheckedOutPath = 4096;
constexpr uint32_t kSubmodule = 0160000;

GitConfig ConfigOf(const std::string& directory) {
  const auto text = ReadRegular(FollowLinks(directory, "config"), kLargestGitConfig, Locks::kLift);
  return ParseGitConfig(text.value_or("")).value_or(GitConfig());
}

size_t IdSizeIn(const GitConfig& config) {
  size_t size = 20;
  for (const GitEntry& entry : config) {
    if (entry.key == "extensions.objectformat") size = entry.value == "sha256" ? 32 : 20;
  }
  return size;
}

// Takes an entry off a tree's bytes. `whole` is set to all of it.
Tracked TakeEntry(std::string_view& tree, size_t id_size, std::string_view& whole) {
  Tracked entry;
  const size_t end = tree.find('\0');
  const size_t blank =
      std::from_chars(tree.data(), tree.data() + tree.size(), entry.mode, 8).ptr - tree.data();
  if (end == tree.npos || tree.size() - end <= id_size || blank == 0 || tree[blank] != ' ' ||
      entry.mode == 0)
    Fail("malformed git tree");
  entry.path = tree.substr(blank + 1, end - blank - 1);
  entry.id = tree.substr(end + 1, id_size);
  whole = tree.substr(0, end + 1 + id_size);
  tree.remove_prefix(whole.size());
  return entry;
}

}  // namespace

std::vector<std::string> RepositoriesIn(const Layout& layout,
                                        const std::vector<const Tree*>& trees) {
  std::vector<std::string> found;
  for (const std::string& directory : layout.git_directories()) {
    const Node* node = FindIn(trees, directory);
    // Sources may have folders with git's names, and a linked work tree has a HEAD of its own.
    const auto has = [&](const char* name) { return node->Find(name) != nullptr; };
    if (node != nullptr && has("objects") && (has("HEAD") || has("worktrees")))
      found.push_back(directory);
  }
  return found;
}

Repository::Repository(std::string directory, const std::vector<const Tree*>& trees,
                       const Layout& layout, const Baseline* baseline)
    : directory_(std::move(directory)),
      trees_(trees),
      layout_(layout),
      baseline_(baseline),
      work_tree_(layout.WorkTreeOf(directory_)),
      config_(ConfigOf(directory_)),
      objects_(directory_ + "/objects", IdSizeIn(config_), trees),
      git_directories_{directory_} {
  const std::string start = directory_ + "/worktrees/";
  const auto& all = layout.git_directories();
  for (auto at = all.lower_bound(start); at != all.end() && at->starts_with(start); ++at)
    git_directories_.push_back(*at);
  for (const std::string& path : git_directories_)
    if (const Node* node = FindIn(trees, path)) refs_.Read(path, *node, objects_.id_size());
}

bool Repository::is_bare_clone() const {
  return std::ranges::count(config_, GitEntry{"core.bare", "true"}) > 0 &&
         std::ranges::any_of(
             config_, [](const GitEntry& entry) { return entry.key.starts_with("remote."); });
}

size_t Repository::EmbeddedAbove(const std::string& path) const {
  if (embedded_.empty()) return 0;
  std::string folder = ParentOf(path);
  if (!embedded_.contains(folder)) folder = ParentOf(folder);
  return embedded_.contains(folder) ? folder.size() : 0;
}

std::optional<Repository::Commit> Repository::ReadCommit(std::string& id) {
  const size_t size = objects_.id_size();
  std::optional<Object> object = objects_.Read(id);
  std::string_view text;
  // Takes a line such as `tree ID` off the text.
  const auto take = [&](std::string_view name) -> std::optional<std::string> {
    if (!text.starts_with(name) || text.size() <= name.size() + 2 * size) return std::nullopt;
    const std::string_view hex = text.substr(name.size(), 2 * size);
    text.remove_prefix(name.size() + 2 * size + 1);
    return IdFromHex(hex, size);
  };
  while (object && object->type == ObjectType::kTag) {
    text = *object->bytes;
    id = take("object ").value_or("");
    object = objects_.Read(id);
  }
  if (!object || object->type != ObjectType::kCommit) return std::nullopt;
  text = *object->bytes;
  Commit commit{take("tree ").value_or("")};
  while (const std::optional<std::string> parent = take("parent "))
    commit.parents.push_back(*parent);
  return commit;
}

void Repository::VisitTree(const std::string& tree, const Visit& visit) {
  std::string path = work_tree_;
  VisitFolder(tree, path, visit);
}

void Repository::VisitFolder(const std::string& id, std::string& path, const Visit& visit) {
  const bool in_embedded = embedded_.contains(ParentOf(path));
  if (!visited_.insert(id + path + (in_embedded ? "/" : "")).second) return;
  const std::optional<Object> tree = objects_.Read(id);
  if (!tree) return;
  // Git would look through a commit or a tag to its tree.
  if (tree->type != ObjectType::kTree) Fail("a git tree is of another type");
  if (last_trees_.size() > 10'000) last_trees_.clear();
  const std::shared_ptr<const std::string> last = std::exchange(last_trees_[path], tree->bytes);
  if (tree->bytes->find(std::string_view(" HEAD\0", 6)) != std::string::npos)
    embedded_.insert(path);
  // A file that was harmless in the last one may not be beside a HEAD.
  std::string_view earlier =
      last && !in_embedded && !embedded_.contains(path) ? std::string_view(*last) : "";
  for (std::string_view rest = *tree->bytes; !rest.empty();) {
    std::string_view whole;
    const Tracked entry = TakeEntry(rest, objects_.id_size(), whole);
    // Both are in order of name, near enough.
    bool repeated = false;
    for (std::string_view ahead = earlier, other; !repeated && !ahead.empty(); earlier = ahead) {
      const bool passed = TakeEntry(ahead, objects_.id_size(), other).path > entry.path;
      if (passed) break;
      repeated = other == whole;
    }
    if (!repeated) VisitEntry(path, entry.path, entry.mode, entry.id, visit);
  }
}

void Repository::VisitEntry(std::string& path, std::string_view name, uint32_t mode,
                            std::string_view id, const Visit& visit) {
  const size_t length = path.size();
  path.append("/").append(name);
  while (path.ends_with('/')) path.pop_back();
  if (++entries_ > kMostEntries || path.size() <= length ||
      path.size() > work_tree_.size() + kLongestCheckedOutPath || !rules::IsCleanPath(path)) {
    Fail("a git tree or index has too many entries, or a strange one");
  }
  const mode_t type = mode & S_IFMT;
  // Whatever a submodule holds is found below its path, as with a link.
  const mode_t on_disk =
      type == S_IFREG ? S_IFREG | ((mode & 0100) != 0 ? 0755 : 0644) : S_IFLNK | 0777;
  const size_t git = EmbeddedAbove(path);
  if (type == S_IFDIR) {
    VisitFolder(std::string(id), path, visit);
  } else if ((type == S_IFLNK ||
              layout_.RoleOf(path, on_disk, git).at_worst >= rules::Runs::kPerhaps) &&
             visited_.insert(fmt::format("{}{} {} {}", id, path, mode, git)).second) {
    const std::optional<Object> blob =
        type == S_IFREG || type == S_IFLNK ? objects_.Read(std::string(id)) : std::nullopt;
    const auto read = [&](size_t limit) {
      return blob && blob->bytes && blob->bytes->size() <= limit ? std::optional(*blob->bytes)
                                                                 : std::nullopt;
    };
    const std::string target = type == S_IFREG      ? ""
                               : type == kSubmodule ? "(submodule) " + Hex(id)
                                                    : read(kLongestPath).value_or("(unknown)");
    Examined file = Examine({path, on_disk, target.substr(0, target.find('\0')), false, read, git},
                            layout_, baseline_);
    file.missing = type == S_IFREG && !blob;
    // A file beside a HEAD need not be git's, unless git can parse it.
    if (file.unreadable && !file.missing && (git == 0 || !read(kLargestGitConfig)))
      Fail("{}: cannot read", Printable(path));
    if (file.change.git_path().starts_with("hooks/") || LastName(path) == ".envrc")
      NoteNamedScripts(path, id, read(kLargestGitConfig).value_or(""));
    if (file.listing.runs >= rules::Runs::kPerhaps) visit(std::move(file));
  }
  path.resize(length);
}

void Repository::NoteNamedScripts(const std::string& path, std::string_view id,
                                  std::string_view text) {
  for (const auto& [written, how] : MentionsIn(text)) {
    if (how != Mention::kNamed && how != Mention::kInterpreted) continue;
    for (const std::string& folder : {work_tree_, ParentOf(path)}) {
      const std::string named = rules::Resolved(Join({folder, written}, "/"));
      if (rules::IsWithin(named, work_tree_) && named != work_tree_ &&
          layout_.RoleOf(named, S_IFREG | 0755).at_worst != rules::Runs::kUnasked) {
        named_.emplace(named, path, id);
      }
    }
  }
}

Repository::Entry Repository::Find(std::string tree, std::string_view path) {
  Entry found{S_IFDIR, std::move(tree)};
  for (const std::string_view name : Split(path.substr(work_tree_.size() + 1), '/')) {
    if (S_ISLNK(found.mode)) break;
    if (++entries_ > kMostEntries) Fail("a git history names too many scripts");
    const std::optional<Object> folder =
        S_ISDIR(found.mode) ? objects_.Read(found.id) : std::nullopt;
    found = {};
    if (!folder || folder->type != ObjectType::kTree) break;
    for (std::string_view rest = *folder->bytes, whole; !rest.empty();) {
      const Tracked entry = TakeEntry(rest, objects_.id_size(), whole);
      if (entry.path == name) found = {entry.mode, std::string(entry.id)};
    }
  }
  return found;
}

void Repository::VisitNamedScripts(const Commit& commit, const Visit& visit) {
  for (const auto& [path, by, hook] : named_) {
    const Entry script = Find(commit.tree, path);
    const auto had_it = [&, &at = path](std::string id) {
      const std::optional<Commit> parent = ReadCommit(id);
      return parent && Find(parent->tree, at) == script;
    };
    if (script.mode == 0 || S_ISDIR(script.mode) || Find(commit.tree, by).id != hook ||
        std::ranges::any_of(commit.parents, had_it)) {
      continue;
    }
    const std::optional<Object> blob = objects_.Read(script.id);
    const auto read = [&](size_t /*limit*/) {
      return blob && blob->bytes ? std::optional(*blob->bytes) : std::nullopt;
    };
    visit(Examine({.path = path, .mode = S_IFREG | 0755, .read = read, .run_by = by}, layout_,
                  baseline_));
  }
}

void Repository::VisitIndexesChangedSince(const std::vector<const Tree*>& before,
                                          const Visit& visit) {
  for (const std::string& directory : git_directories_) {
    for (const Node& file : FindIn(trees_, directory)->children) {
      if (Lower(file.name) != "index" && !file.name.starts_with("sharedindex.")) continue;
      const std::string at = Join({directory, file.name}, "/");
      const Node* earlier = FindIn(before, at);
      if (earlier != nullptr && earlier->stamp == file.stamp) continue;
      std::string path = work_tree_;
      const auto each = [&](const Tracked& entry) {
        VisitEntry(path, entry.path, entry.mode, entry.id, visit);
      };
      const auto find_heads = [&](const Tracked& entry) {
        if (entry.path.ends_with("/HEAD"))
          embedded_.insert(work_tree_ + "/" + ParentOf(entry.path));
      };
      const Mapped index(at);
      if (!ForEachInIndex(index.bytes(), objects_.id_size(), find_heads) ||
          !ForEachInIndex(index.bytes(), objects_.id_size(), each))
        Fail("{}: malformed", Printable(at));
    }
  }
}

std::optional<Repository::Commit> Ancestry::Next(std::string& id) {
  while (!waiting_.empty()) {
    id = std::move(waiting_.front());
    waiting_.pop_front();
    if (!seen_.insert(id).second) continue;
    std::optional<Repository::Commit> commit = repository_.ReadCommit(id);
    if (!commit) continue;
    waiting_.insert(waiting_.end(), commit->parents.begin(), commit->parents.end());
    return commit;
  }
  return std::nullopt;
}

}  // namespace evpack::harness::scanning
