#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/observers/outputs/examine.h"
#include "harness/observers/outputs/git/additions.h"

namespace evpack::harness::scanning {

// All that is noted before the run. The rest of what was there cannot change unseen, and is read
// only if a verdict needs it.
struct Before {
  // `trees` are the writable mounts, and must outlive this.
  Before(const std::vector<const Tree*>& trees, std::vector<std::string> its_read_only);

  Baseline baseline;
  std::vector<std::string> read_only;
  // By git directory.
  std::map<std::string, EarlierRepository> repositories;
  // What their references named and they had. A repository may be moved, or copied.
  std::vector<std::string> tips;
  // On the clock that dates changes to files.
  int64_t time_ns = 0;
};

// The listed content that the outputs and the read-only mounts held before the run, in files and
// in commits. It reads no more of them than it must to answer.
class Holdings {
 public:
  // `trees` are the writable mounts after the run. All three must outlive this.
  Holdings(const Before& before, const std::vector<const Tree*>& trees, const Layout& layout);

  // Sets `held_at` if the file is a copy that serves the same purpose, and returns whether it is.
  // If its content is missing, any that was held at its path will do.
  bool Explain(Examined& file);
  bool HasCommit(const std::string& id);

 private:
  struct Holder {
    std::string place;
    rules::Runs runs = rules::Runs::kNever;
    bool fixture = false;
    bool dormant = false;
    bool headless = false;
  };
  struct History {
    History(const std::string& directory, const std::vector<const Tree*>& trees,
            const Layout& layout, const std::vector<std::string>* tips);

    Repository repository;
    Ancestry ancestry;
    bool read_only = false;
    bool ended = false;
  };

  void Add(const Examined& file, const std::string& place, bool read_only);
  const Holder* Find(const std::string& key, const Examined& file) const;
  const Holder* Find(const Examined& file) const;
  void OpenReadOnly();
  bool ReadAnotherCommit();

  const Before& before_;
  const std::vector<const Tree*>& trees_;
  const Layout& layout_;
  std::multimap<std::string, Holder> holders_;
  std::deque<Tree> read_only_trees_;
  std::optional<Baseline> read_only_;
  bool opened_own_ = false;
  std::deque<History> histories_;
};

}  // namespace evpack::harness::scanning
