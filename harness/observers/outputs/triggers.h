#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/observers/outputs/layout.h"

namespace evpack::harness::scanning {

struct Followed {
  Triggers triggers;
  // By git directory, where `core.worktree` names one.
  std::map<std::string, std::string> work_trees;
  // What git passes over as things stand, with all that lies below it.
  std::set<std::string> dormant;
  bool complete = true;
};

// Follows links, git's settings, hooks and start-up scripts to the paths in the trees that they
// would run. It starts from the trees, the folders above them and our own home. `layout` has no
// triggers yet.
Followed FollowTriggers(const std::vector<const Tree*>& trees, const Layout& layout);

}  // namespace evpack::harness::scanning
