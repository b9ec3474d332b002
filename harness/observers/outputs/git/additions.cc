#include "harness/observers/outputs/git/additions.h"

#include <algorithm>
#include <bitset>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace evpack::harness::scanning {
namespace {

// Besides those, a policy can name the commit that brought a file, and the last that brought any.
constexpr size_t kMostTipsNamed = 14;
constexpr size_t kMostAdditions = 100'000;

struct NewCommit {
  std::string id;
  std::string tree;
  std::vector<std::string> parent_ids;
  // Only those that are new too.
  std::vector<NewCommit*> parents;
  bool ordered = false;
  bool made = false;
  bool fetched = false;
  // The tips that lead to it.
  std::bitset<kMostTipsNamed> tips;
  // Positions among the additions.
  std::vector<size_t> brought;
  // A commit that brought something and leads to it, to which no other such commit leads.
  const NewCommit* cover = nullptr;
};

class NewHistory {
 public:
  NewHistory(Repository& repository, const std::set<std::string>& ids) : repository_(repository) {
    for (std::string id : ids) {
      std::optional<Repository::Commit> commit = repository.ReadCommit(id);
      if (commit) commits_[id] = {id, std::move(commit->tree), std::move(commit->parents)};
    }
    for (auto& [id, commit] : commits_) {
      for (const std::string& parent : commit.parent_ids) {
        if (commits_.contains(parent)) commit.parents.push_back(&commits_.at(parent));
      }
    }
  }

  std::vector<Examined> Visit(const std::vector<const Tree*>& before, const Origins& origins,
                              bool fresh) && {
    std::vector<NewCommit*> tips = FetchedTips();
    if (fresh && !tips.empty()) AddOrphans(tips);
    for (NewCommit* tip : tips) Order(*tip);
    for (NewCommit* commit : order_) commit->fetched = true;
    for (auto& [id, commit] : commits_) Order(commit);
    for (NewCommit* commit : order_) {
      commit->made = origins.made.contains(commit->id) ||
                     std::ranges::any_of(commit->parents, &NewCommit::made);
      commit->fetched = commit->fetched && !commit->made;
    }
    // So that what a fetched commit has is not put down to one of the agent's.
    std::stable_partition(order_.begin(), order_.end(),
                          [](const NewCommit* one) { return one->fetched; });
    for (NewCommit* commit : order_) VisitCommit(*commit, origins);
    for (const NewCommit* commit : order_) {
      if (commit->fetched || !repository_.names_scripts() || origins.had_commit(commit->id))
        continue;
      repository_.VisitNamedScripts({commit->tree, commit->parent_ids},
                                    [&](Examined file) { Add(std::move(file)); });
    }
    Name(tips);
    repository_.VisitIndexesChangedSince(before, [&](Examined file) {
      origins.had_file(file);
      Add(std::move(file));
    });
    return std::move(files_);
  }

 private:
  std::vector<NewCommit*> FetchedTips() {
    std::vector<std::string> ids = repository_.refs().fetched;
    if (repository_.is_bare_clone())
      ids.insert(ids.end(), repository_.refs().packed_branches.begin(),
                 repository_.refs().packed_branches.end());
    if (!ids.empty())
      ids.insert(ids.end(), repository_.refs().tags.begin(), repository_.refs().tags.end());
    std::vector<NewCommit*> tips;
    std::set<std::string> seen;
    for (std::string& id : ids) {
      if (!commits_.empty() && repository_.ReadCommit(id) && commits_.contains(id) &&
          seen.insert(id).second)
        tips.push_back(&commits_.at(id));
    }
    return tips;
  }

  // What nothing in a new clone refers to came with it, as the branches of a removed remote did.
  void AddOrphans(std::vector<NewCommit*>& tips) {
    std::set<std::string> known(repository_.refs().all.begin(), repository_.refs().all.end());
    for (const auto& [id, commit] : commits_)
      known.insert(commit.parent_ids.begin(), commit.parent_ids.end());
    for (auto& [id, commit] : commits_) {
      if (!known.contains(id) && std::ranges::count(tips, &commit) == 0) tips.push_back(&commit);
    }
  }

  // Parents first, without recursion, since a history is long.
  void Order(NewCommit& tip) {
    if (std::exchange(tip.ordered, true)) return;
    for (std::vector<std::pair<NewCommit*, size_t>> way{{&tip, 0}}; !way.empty();) {
      auto& [commit, next] = way.back();
      if (next == commit->parents.size()) {
        order_.push_back(commit);
        way.pop_back();
      } else if (NewCommit* parent = commit->parents[next++];
                 !std::exchange(parent->ordered, true)) {
        way.emplace_back(parent, 0);
      }
    }
  }

  void VisitCommit(NewCommit& commit, const Origins& origins) {
    repository_.VisitTree(commit.tree, [&](Examined file) {
      if (!commit.made && origins.had_commit(commit.id)) {
        file.change.set_held_at("commit " + Hex(commit.id));
      } else if (!origins.had_file(file) && commit.fetched) {
        commit.brought.push_back(files_.size());
      }
      Add(std::move(file));
    });
  }

  void Add(Examined file) {
    if (files_.size() == kMostAdditions) Fail("too many listed files in a repository");
    files_.push_back(std::move(file));
  }

  // A cover stays the same while its upstream moves on without changing a listed file.
  void Name(const std::vector<NewCommit*>& tips) {
    const size_t named = std::min(tips.size(), kMostTipsNamed);
    for (size_t tip = 0; tip < named; ++tip) tips[tip]->tips[tip] = tips[tip]->fetched;
    for (auto at = order_.rbegin(); at != order_.rend(); ++at) {
      NewCommit& commit = **at;
      if (commit.cover == nullptr && !commit.brought.empty()) commit.cover = &commit;
      for (NewCommit* parent : commit.parents) {
        parent->tips |= commit.tips;
        // The first tip's commits come last, and win.
        if (commit.cover != nullptr) parent->cover = commit.cover;
      }
      if (commit.brought.empty()) continue;
      std::vector<const NewCommit*> names{commit.cover};
      if (commit.cover != &commit) names.push_back(&commit);
      for (size_t tip = 0; tip < named; ++tip) {
        if (commit.tips[tip] && std::ranges::count(names, tips[tip]) == 0)
          names.push_back(tips[tip]);
      }
      for (const size_t file : commit.brought) {
        for (const NewCommit* name : names) files_[file].change.add_commits(Hex(name->id));
      }
    }
  }

  Repository& repository_;
  std::map<std::string, NewCommit> commits_;
  std::vector<NewCommit*> order_;
  std::vector<Examined> files_;
};

}  // namespace

std::vector<Examined> AdditionsTo(Repository& repository, const std::vector<const Tree*>& before,
                                  const EarlierRepository& earlier, const Origins& origins) {
  Objects& objects = repository.objects();
  const bool had_any =
      std::ranges::any_of(origins.old_tips, [&](const std::string& id) { return objects.Has(id); });
  Objects::Additions added = objects.AddedSince(before, earlier.checksums, had_any);
  std::set<std::string>& ids = added.commits;
  // A long history is walked only if old commits may be among the new.
  const bool mixed = added.repacked ||
                     std::ranges::any_of(origins.old_tips,
                                         [&](const std::string& id) { return ids.contains(id); });
  Ancestry old(repository, origins.old_tips);
  for (std::string id; mixed && !ids.empty() && old.Next(id);) ids.erase(id);
  for (const std::string& id : repository.refs().replacements) {
    const std::optional<Object> object = objects.Read(id);
    if (object && object->type != ObjectType::kCommit)
      Fail("a file or a tree of git's is replaced");
  }
  return NewHistory(repository, ids).Visit(before, origins, /*fresh=*/earlier.folders.empty());
}

}  // namespace evpack::harness::scanning
