#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "harness/observers/outputs/tree.h"

namespace evpack::harness::scanning {

// What a git directory's references and their logs name, as raw ids. It is the word of whoever
// could write there.
struct Refs {
  // Adds those of one git directory.
  void Read(const std::string& directory, const Node& node, size_t id_size);

  std::vector<std::string> all;
  // What a clone or a fetch brought, with what it checked out first.
  std::vector<std::string> fetched;
  std::vector<std::string> tags;
  // In a bare clone, these were fetched too.
  std::vector<std::string> packed_branches;
  // What a commit, a merge or the like made here.
  std::set<std::string> made;
  // What is to be read in the place of another object.
  std::vector<std::string> replacements;
};

}  // namespace evpack::harness::scanning
