#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "harness/observers/outputs/examine.h"
#include "harness/observers/outputs/git/objects.h"
#include "harness/observers/outputs/git/refs.h"

namespace evpack::harness::scanning {

// The git directories of a layout that have objects of their own.
std::vector<std::string> RepositoriesIn(const Layout& layout,
                                        const std::vector<const Tree*>& trees);

// Finds the listed files in one repository's commits and indexes, without running git. Whatever is
// malformed, forged or past a limit throws Error.
class Repository {
 public:
  using Visit = std::function<void(Examined)>;
  struct Commit {
    std::string tree;
    std::vector<std::string> parents;
  };

  // `layout` says what is listed. It and `baseline`, which may be null, must outlive this.
  Repository(std::string directory, const std::vector<const Tree*>& trees, const Layout& layout,
             const Baseline* baseline);

  const std::string& directory() const { return directory_; }
  bool is_bare_clone() const;
  Objects& objects() { return objects_; }
  // With those of its linked work trees.
  const Refs& refs() const { return refs_; }

  // Through any tags. Nothing if it is missing or is no commit. `id` is set to the commit's.
  std::optional<Commit> ReadCommit(std::string& id);
  // Both pass over what an earlier call has visited. A file whose content is missing has no hash.
  void VisitTree(const std::string& tree, const Visit& visit);
  void VisitIndexesChangedSince(const std::vector<const Tree*>& before, const Visit& visit);
  // The scripts that this commit changed and that its own hooks or `.envrc` name, where the work
  // tree does not. Call it once its tree has been visited.
  void VisitNamedScripts(const Commit& commit, const Visit& visit);
  bool names_scripts() const { return !named_.empty(); }

 private:
  struct Entry {
    uint32_t mode = 0;
    std::string id;

    bool operator==(const Entry&) const = default;
  };

  // Of the file at a host path. If a link is on the way, it is the link's.
  Entry Find(std::string tree, std::string_view path);
  void NoteNamedScripts(const std::string& path, std::string_view id, std::string_view text);
  // The length of the path of the one of `embedded_` whose settings or hooks are at `path`, or 0.
  size_t EmbeddedAbove(const std::string& path) const;
  void VisitFolder(const std::string& id, std::string& path, const Visit& visit);
  void VisitEntry(std::string& path, std::string_view name, uint32_t mode, std::string_view id,
                  const Visit& visit);

  const std::string directory_;
  const std::vector<const Tree*> trees_;
  const Layout& layout_;
  const Baseline* baseline_;
  const std::string work_tree_;
  const GitConfig config_;
  Objects objects_;
  // Its own first.
  std::vector<std::string> git_directories_;
  Refs refs_;
  // The folders in commits that would be git directories themselves, once checked out.
  std::set<std::string> embedded_;
  // Each path that a version of a hook names, with that hook's path and id.
  std::set<std::tuple<std::string, std::string, std::string>> named_;
  std::unordered_set<std::string> visited_;
  // By a folder's path: the tree that was last visited there, most of which the next one repeats.
  std::map<std::string, std::shared_ptr<const std::string>> last_trees_;
  uint64_t entries_ = 0;
};

// Goes through the commits that some tips lead to, nearest first.
class Ancestry {
 public:
  Ancestry(Repository& repository, const std::vector<std::string>& tips)
      : repository_(repository), waiting_(tips.begin(), tips.end()) {}

  // Nothing at the end. `id` is set to the commit's.
  std::optional<Repository::Commit> Next(std::string& id);

 private:
  Repository& repository_;
  std::deque<std::string> waiting_;
  std::unordered_set<std::string> seen_;
};

}  // namespace evpack::harness::scanning
