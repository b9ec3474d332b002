#include "harness/observers/outputs/holdings.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace evpack::harness::scanning {
namespace {

// A path in a setting means another place in another repository.
bool IsPortable(const GitEntry& entry) {
  return entry.key != "core.worktree" && entry.key != "state.gitdir" &&
         entry.key != "state.commondir" && entry.key != "state.bundle";
}

std::string KeyOf(const GitEntry& entry) {
  return "\n" + entry.key + "\n" + entry.value.value_or("");
}

// Takes out what may have been written since `time_ns`, or by the agent under another name.
void DropRecent(Node& node, std::string& path, int64_t time_ns, const Layout& outputs) {
  const size_t length = path.size();
  std::erase_if(node.children, [&](const Node& child) {
    return child.stamp.changed_ns >= time_ns || !outputs.RootOf(path + "/" + child.name).empty();
  });
  for (Node& child : node.children) {
    DropRecent(child, path.append("/").append(child.name), time_ns, outputs);
    path.resize(length);
  }
}

}  // namespace

Before::Before(const std::vector<const Tree*>& trees, std::vector<std::string> its_read_only)
    : baseline(trees), read_only(std::move(its_read_only)), time_ns(WallNow()) {
  for (const std::string& directory : RepositoriesIn(baseline.layout, trees)) {
    try {
      Repository repository(directory, trees, baseline.layout, nullptr);
      Objects& objects = repository.objects();
      repositories[directory] = {objects.checksums(), objects.folders()};
      std::ranges::copy_if(repository.refs().all, std::back_inserter(tips),
                           [&](const std::string& id) { return objects.Has(id); });
    } catch (const Error&) {
      continue;  // If the run changes it, it counts as unreadable then.
    }
  }
}

Holdings::History::History(const std::string& directory, const std::vector<const Tree*>& trees,
                           const Layout& layout, const std::vector<std::string>* tips)
    : repository(directory, trees, layout, nullptr),
      ancestry(repository, tips != nullptr ? *tips : repository.refs().all),
      read_only(tips == nullptr) {}

Holdings::Holdings(const Before& before, const std::vector<const Tree*>& trees,
                   const Layout& layout)
    : before_(before), trees_(trees), layout_(layout) {
  for (const auto& [path, file] : before.baseline.files) Add(file, path, /*read_only=*/false);
}

// What the reviewer mounts to be copied is not judged by the name of its folder.
void Holdings::Add(const Examined& file, const std::string& place, bool read_only) {
  if (file.listing.runs == rules::Runs::kNever) return;
  const Holder holder =
      read_only ? Holder{place, rules::Runs::kUnasked}
                : Holder{place, file.listing.runs, file.fixture, file.dormant, file.headless};
  holders_.emplace(file.change.host_path(), holder);
  if (!file.change.sha256().empty() && !file.hashes_settings) holders_.emplace(file.Key(), holder);
  std::map<std::string_view, const GitEntry*> last;
  if (file.config) {
    for (const GitEntry& entry : *file.config) last[entry.key] = &entry;
  }
  // One that a later entry overrides had no effect. Git uses every value of these few.
  for (const GitEntry& entry : file.listed) {
    const bool all_count = entry.key.starts_with("include") || entry.key.ends_with(".helper") ||
                           entry.key == "state.exec";
    if (IsPortable(entry) && (all_count || *last.at(entry.key) == entry))
      holders_.emplace(KeyOf(entry), holder);
  }
}

const Holdings::Holder* Holdings::Find(const std::string& key, const Examined& file) const {
  for (auto [at, end] = holders_.equal_range(key); at != end; ++at) {
    const Holder& holder = at->second;
    if (holder.dormant && !file.dormant) continue;
    // Outside any repository it served no purpose that a copy could share.
    if (holder.headless && holder.place != file.change.host_path()) continue;
    if (holder.runs >= file.listing.runs && (!holder.fixture || file.fixture)) return &holder;
  }
  return nullptr;
}

const Holdings::Holder* Holdings::Find(const Examined& file) const {
  if (file.missing) return Find(file.change.host_path(), file);
  if (!file.hashes_settings) {
    const Holder* holder = Find(file.Key(), file);
    return holder != nullptr ? holder : Find(file.StoredKey(), file);
  }
  const Holder* holder = nullptr;
  for (const GitEntry& entry : file.listed) {
    if ((holder = Find(KeyOf(entry), file)) == nullptr) break;
  }
  return holder;
}

bool Holdings::Explain(Examined& file) {
  if (file.change.sha256().empty() && !file.missing) return false;
  // A privilege belongs to the one file that had it.
  if (file.listing.entry.empty()) {
    const auto same = before_.baseline.files.find(file.change.host_path());
    const Node* now = FindIn(trees_, file.change.host_path());
    if (same == before_.baseline.files.end() || now == nullptr ||
        same->second.Key() != file.Key() || same->second.listing.what != file.listing.what ||
        FindIn(before_.baseline.trees, same->first)->stamp.owner != now->stamp.owner ||
        (file.change.mode() & ~same->second.change.mode() & 06133) != 0) {
      return false;
    }
    file.change.set_held_at(same->first);
    return true;
  }
  const Holder* holder = Find(file);
  const bool in_commits = file.listing.runs > rules::Runs::kOnBuild;
  // Most often it is in the first commit, and a read-only mount may be large.
  for (int i = 0; holder == nullptr && in_commits && i < 64 && ReadAnotherCommit(); ++i)
    holder = Find(file);
  if (holder == nullptr) OpenReadOnly();
  while ((holder = Find(file)) == nullptr && in_commits && ReadAnotherCommit()) continue;
  if (holder != nullptr) file.change.set_held_at(holder->place);
  return holder != nullptr;
}

bool Holdings::HasCommit(const std::string& id) {
  OpenReadOnly();
  return std::ranges::any_of(histories_, [&](History& history) {
    try {
      return history.read_only && history.repository.objects().Has(id);
    } catch (const Error&) {
      return false;
    }
  });
}

void Holdings::OpenReadOnly() {
  if (read_only_) return;
  std::vector<const Tree*> trees;
  for (const std::string& path : before_.read_only) {
    Tree& tree = read_only_trees_.emplace_back(path);
    std::string start;
    DropRecent(tree.top, start, before_.time_ns, before_.baseline.layout);
    trees.push_back(&tree);
  }
  read_only_.emplace(trees);
  for (const auto& [path, file] : read_only_->files) Add(file, path, /*read_only=*/true);
  for (const std::string& directory : RepositoriesIn(read_only_->layout, trees)) {
    try {
      histories_.emplace_back(directory, trees, read_only_->layout, nullptr);
    } catch (const Error&) {
      continue;  // Then it excuses nothing.
    }
  }
}

bool Holdings::ReadAnotherCommit() {
  if (!std::exchange(opened_own_, true) && !before_.tips.empty()) {
    for (const std::string& directory : RepositoriesIn(layout_, trees_)) {
      try {
        histories_.emplace_back(directory, trees_, before_.baseline.layout, &before_.tips);
      } catch (const Error&) {
        continue;
      }
    }
  }
  // One of each in turn, since any may be long.
  bool any = false;
  for (History& history : histories_) {
    if (history.ended) continue;
    try {
      std::string id;
      const std::optional<Repository::Commit> commit = history.ancestry.Next(id);
      history.ended = !commit;
      if (!commit) continue;
      any = true;
      history.repository.VisitTree(commit->tree, [&](const Examined& file) {
        Add(file, "commit " + Hex(id), history.read_only);
      });
    } catch (const Error&) {
      history.ended = true;
    }
  }
  return any;
}

}  // namespace evpack::harness::scanning
