#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/observers/outputs/holdings.h"

namespace evpack::harness::scanning {

// Says where listed content came from: it was there before the run, or a repository fetched it.
class Provenance {
 public:
  // Reads what the run added to each repository. The trees and their layout are those after the
  // run. All three must outlive this.
  Provenance(const Before& before, const std::vector<const Tree*>& trees, const Layout& layout);

  // Sets `held_at` or `commits`, if either applies.
  void Explain(Examined& file);

  // The listed files that the run added to repositories, less those that were held before it.
  const std::vector<Examined>& committed() const { return committed_; }
  // The git directories that changed, and could not be read in full.
  const std::vector<std::string>& unreadable() const { return unreadable_; }

 private:
  void Learn(std::vector<Examined> additions);
  // Returns whether a commit that arrived during the run explains it.
  bool Trace(Examined& file) const;

  Holdings holdings_;
  // The files of such commits, by their key and by their path.
  std::map<std::string, v1::FileChange> arrivals_;
  std::vector<Examined> committed_;
  std::vector<std::string> unreadable_;
};

}  // namespace evpack::harness::scanning
