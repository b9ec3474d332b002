#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "harness/observers/outputs/git/repository.h"

namespace evpack::harness::scanning {

// What a repository had before the run.
struct EarlierRepository {
  Objects::Checksums checksums;
  // Of objects, with its alternates.
  std::vector<std::string> folders;
};

struct Origins {
  // What the references of all repositories named before the run.
  const std::vector<std::string>& old_tips;
  // The commits that any repository's log says were made there since.
  std::set<std::string> made;
  // Whether a read-only mount had this commit before the run.
  std::function<bool(const std::string& id)> had_commit;
  // Whether this file is a copy of what was there before the run.
  std::function<bool(Examined&)> had_file;
};

// The listed files that the run's commits and indexes brought into a repository, each once, with
// `held_at` or `commits` where those apply. Every new commit counts, whatever refers to it. Throws
// Error as Repository does.
std::vector<Examined> AdditionsTo(Repository& repository, const std::vector<const Tree*>& before,
                                  const EarlierRepository& earlier, const Origins& origins);

}  // namespace evpack::harness::scanning
