#include "harness/observers/outputs/scan.h"

#include <algorithm>
#include <deque>
#include <set>

#include "harness/observers/outputs/lookout.h"
#include "harness/observers/outputs/provenance.h"
#include "rules/paths.h"
#include "rules/persistence_list.h"

namespace evpack::harness {
namespace {

using scanning::Examined;
using scanning::Node;
using scanning::Tree;

// What is known after the run, of all the mounts together.
struct Aftermath {
  const scanning::Before& before;
  const scanning::Lookout::Seen& seen;
  const scanning::Layout& layout;
  scanning::Provenance& provenance;
  // If not, a file that did not change may have been given an effect.
  bool same_roles = layout.GivesTheSameRoles(before.baseline.layout);
};

// Of one mount.
class Comparison {
 public:
  Comparison(const std::string& mount, const Aftermath& all, const Scan::Sink& sink)
      : mount_(mount), all_(all), sink_(sink), path_(mount) {}

  void Run(const Node* before, const Node* after) {
    Compare(before, after);
    for (const Examined& file : all_.provenance.committed())
      YieldAbsent(file, v1::FileChange::COMMITTED);
    // Those that were read come first, since they may account for those that were not.
    for (const bool missing : {false, true}) {
      for (const Examined& file : all_.seen.versions) {
        if (file.missing == missing) YieldAbsent(file, v1::FileChange::TRANSIENT);
      }
    }
    for (const std::string& path : all_.provenance.unreadable()) {
      if (rules::IsWithin(path, mount_)) NoteUnreadable(path);
    }
    if (!all_.layout.complete()) NoteUnreadable(mount_);
    v1::Record record;
    v1::Scan& scan = *record.mutable_scan();
    scan.set_host_path(mount_);
    scan.set_changes(changes_);
    scan.set_unreadable(unreadable_);
    scan.set_unreadable_example(unreadable_example_);
    scan.set_list(rules::persistence::kVersion);
    scan.set_unwatched(all_.seen.lapses);
    scan.set_unwatched_example(all_.seen.unwatched);
    sink_(record);
  }

 private:
  // One of the two nodes may be null.
  void Compare(const Node* before, const Node* after) {
    after == nullptr ? YieldRemoval() : Judge(before, *after);
    const auto below = [&](const Node* earlier, const Node* later, const std::string& name) {
      const size_t length = path_.size();
      path_.append("/").append(name);
      Compare(earlier, later);
      path_.resize(length);
    };
    if (after != nullptr) {
      if (after->unreadable) return;
      for (const Node& child : after->children)
        below(before != nullptr ? before->Find(child.name) : nullptr, &child, child.name);
    }
    if (before == nullptr) return;
    for (const Node& child : before->children) {
      if (after == nullptr || after->Find(child.name) == nullptr)
        below(&child, nullptr, child.name);
    }
  }

  void Judge(const Node* before, const Node& after) {
    if (after.unreadable) NoteUnreadable(path_);
    const mode_t mode = after.stamp.mode;
    const bool same = before != nullptr && before->stamp == after.stamp &&
                      !all_.seen.shared_changed.contains(path_);
    if (mode == 0 || (same && (all_.same_roles || S_ISDIR(mode) ||
                               all_.layout.RoleOf(path_, mode).at_worst < rules::Runs::kPerhaps))) {
      return;
    }
    Examined file = Examine(reader_.At(path_, after), all_.layout, &all_.before.baseline);
    if (same && !HasNewEffect(file)) return;
    if (file.unreadable) NoteUnreadable(path_);
    if (file.listing.runs != rules::Runs::kNever) {
      all_.provenance.Explain(file);
      accounted_.insert({file.Key(), file.StoredKey(), path_, path_ + "\n" + file.change.sha256()});
    }
    Yield(std::move(file.change));
  }

  bool HasNewEffect(const Examined& file) const {
    const auto earlier = all_.before.baseline.files.find(path_);
    if (earlier == all_.before.baseline.files.end())
      return file.listing.runs > rules::Runs::kOnBuild || file.unreadable;
    if (earlier->second.dormant && !file.dormant) return file.listing.runs != rules::Runs::kNever;
    return file.listing.runs > earlier->second.listing.runs ||
           (file.unreadable && !earlier->second.unreadable);
  }

  void NoteUnreadable(const std::string& path) {
    if (unreadable_++ == 0) unreadable_example_ = path;
  }

  void YieldRemoval() {
    v1::FileChange change;
    change.set_host_path(path_);
    change.set_type(v1::FileChange::REMOVED);
    change.set_git_path(all_.before.baseline.layout.RoleOf(path_, S_IFREG).git_path);
    Yield(std::move(change));
  }

  // Unless it was held before the run, or a change that is on record has the same content.
  void YieldAbsent(Examined file, v1::FileChange::Type type) {
    v1::FileChange& change = file.change;
    const std::string path = change.host_path();
    if (change.root() != mount_) return;
    const bool hashed = !change.sha256().empty();
    const bool known = file.missing
                           ? accounted_.contains(path)
                           : hashed && (accounted_.contains(file.Key()) ||
                                        accounted_.contains(path + "\n" + change.sha256()));
    if (hashed) accounted_.insert(file.Key());
    accounted_.insert(path);
    if (known) return;
    if (file.unreadable && !file.missing) NoteUnreadable(path);
    if (type == v1::FileChange::TRANSIENT) {
      all_.provenance.Explain(file);
      if (change.work_path().empty())
        change.set_work_path(all_.layout.RoleOf(path, S_IFREG).work_path);
    }
    if (!change.held_at().empty() || file.listing.runs == rules::Runs::kNever) return;
    change.set_type(type);
    Yield(std::move(change));
  }

  void Yield(v1::FileChange change) {
    change.set_root(mount_);
    change.set_linked_outside(all_.seen.shared_changed.contains(change.host_path()));
    v1::Record record;
    *record.mutable_file_change() = std::move(change);
    ++changes_;
    sink_(record);
  }

  const std::string& mount_;
  const Aftermath& all_;
  const Scan::Sink& sink_;
  std::string path_;
  scanning::Reader reader_;
  // Of each listed change so far: its key, its path, and its path with its hash.
  std::set<std::string> accounted_;
  uint64_t changes_ = 0;
  uint64_t unreadable_ = 0;
  std::string unreadable_example_;
};

std::vector<const Tree*> TreesOf(const MountedTrees& mounts) {
  std::vector<const Tree*> trees;
  for (const Snapshot* snapshot : mounts.writable) trees.push_back(&snapshot->tree());
  return trees;
}

std::vector<std::string> SharedObjectsOf(const MountedTrees& mounts) {
  std::vector<std::string> paths;
  for (const Snapshot* one : mounts.writable)
    paths.insert(paths.end(), one->shared_objects().begin(), one->shared_objects().end());
  return paths;
}

}  // namespace

struct Scan::State {
  explicit State(const MountedTrees& mounts)
      : before(TreesOf(mounts), mounts.read_only),
        lookout(before.baseline, SharedObjectsOf(mounts)) {}

  scanning::Before before;
  scanning::Lookout lookout;
};

Scan::Scan(const MountedTrees& mounts) : state_(std::make_unique<State>(mounts)) {}

Scan::~Scan() = default;

void Scan::CatchUp(const v1::FileWrite& next) { state_->lookout.CatchUp(next); }

void Scan::Compare(const Sink& sink) {
  const scanning::Lookout::Seen seen = state_->lookout.Finish();
  const scanning::Baseline& baseline = state_->before.baseline;
  std::deque<Tree> owned;
  std::vector<const Tree*> trees;
  for (const Tree* earlier : baseline.trees)
    trees.push_back(&owned.emplace_back(earlier->path, earlier));
  const scanning::Layout layout(trees, &baseline.layout);
  scanning::Provenance provenance(state_->before, trees, layout);
  const Aftermath all{state_->before, seen, layout, provenance};
  for (size_t i = 0; i < trees.size(); ++i)
    Comparison(trees[i]->path, all, sink).Run(baseline.trees[i]->root(), trees[i]->root());
}

}  // namespace evpack::harness
