#include "harness/observers/outputs/provenance.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "harness/observers/outputs/content.h"

namespace evpack::harness::scanning {
namespace {

bool IsUnchanged(const Node* before, const Node* after) {
  if (before == nullptr || after == nullptr) return before == after;
  return before->stamp == after->stamp &&
         std::ranges::equal(before->children, after->children, [](const Node& a, const Node& b) {
           return a.name == b.name && IsUnchanged(&a, &b);
         });
}

}  // namespace

Provenance::Provenance(const Before& before, const std::vector<const Tree*>& trees,
                       const Layout& layout)
    : holdings_(before, trees, layout) {
  const std::vector<const Tree*>& earlier = before.baseline.trees;
  const auto unchanged = [&](const std::string& path) {
    return IsUnchanged(FindIn(earlier, path), FindIn(trees, path));
  };
  Origins origins{.old_tips = before.tips,
                  .had_commit = [this](const std::string& id) { return holdings_.HasCommit(id); },
                  .had_file = [this](Examined& file) { return holdings_.Explain(file); }};
  std::deque<Repository> changed;
  for (const std::string& directory : RepositoriesIn(layout, trees)) {
    const auto known = before.repositories.find(directory);
    if (unchanged(directory) && before.baseline.layout.git_directories().contains(directory) &&
        (known == before.repositories.end() ||
         std::ranges::all_of(known->second.folders, unchanged))) {
      continue;
    }
    try {
      const Refs& refs = changed.emplace_back(directory, trees, layout, &before.baseline).refs();
      origins.made.insert(refs.made.begin(), refs.made.end());
    } catch (const Error&) {
      unreadable_.push_back(directory);
    }
  }
  for (const std::string& id : before.tips) origins.made.erase(id);
  for (; !changed.empty(); changed.pop_front()) {
    Repository& repository = changed.front();
    const auto known = before.repositories.find(repository.directory());
    try {
      Learn(AdditionsTo(repository, earlier,
                        known != before.repositories.end() ? known->second : EarlierRepository(),
                        origins));
    } catch (const Error&) {
      unreadable_.push_back(repository.directory());
    }
  }
  // One repository's commit may hold what another fetched.
  for (Examined& file : committed_) {
    if (file.change.commits().empty()) Trace(file);
  }
  std::erase_if(committed_, [](const Examined& file) { return !file.change.held_at().empty(); });
}

void Provenance::Learn(std::vector<Examined> additions) {
  for (Examined& file : additions) {
    const v1::FileChange& change = file.change;
    if (!change.held_at().empty() || !change.commits().empty()) {
      if (!change.sha256().empty()) arrivals_.emplace(file.Key(), change);
      // Of the versions at one path, one that must be accepted stands for all.
      const auto [at_path, is_new] = arrivals_.emplace(change.host_path(), change);
      if (at_path->second.commits().empty()) at_path->second = change;
    }
    if (change.held_at().empty()) committed_.push_back(std::move(file));
  }
}

bool Provenance::Trace(Examined& file) const {
  // No commit can hold a privilege.
  if (file.listing.entry.empty()) return false;
  for (const std::string& key :
       {file.missing ? file.change.host_path() : file.Key(), file.StoredKey()}) {
    const auto found = arrivals_.find(key);
    if (found == arrivals_.end()) continue;
    file.change.set_held_at(found->second.held_at());
    *file.change.mutable_commits() = found->second.commits();
    return true;
  }
  return false;
}

void Provenance::Explain(Examined& file) {
  if (!holdings_.Explain(file)) Trace(file);
}

}  // namespace evpack::harness::scanning
