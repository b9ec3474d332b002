#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "evpack/v1/checks.pb.h"
#include "harness/observers/outputs/git/config.h"
#include "harness/observers/outputs/layout.h"

// Gathers the facts that persistence list 2 needs about one file or link.
namespace evpack::harness::scanning {

// A larger one has no hash, so nothing can excuse it.
inline constexpr size_t kLargestHashed = size_t{64} << 20;

// On disk, or in a commit.
struct Specimen {
  std::string path;
  mode_t mode = 0;
  std::string link_target;
  bool capabilities = false;
  // Its bytes, unless they are more than so many. Called at most once.
  std::function<std::optional<std::string>(size_t limit)> read;
  // As for Layout::RoleOf.
  size_t git = 0;
  // What runs it, if the layout cannot know.
  std::string run_by;
};

// Reads files of a tree, up to a total, since a sparse file costs the agent nothing.
class Reader {
 public:
  Specimen At(const std::string& path, const Node& node);

 private:
  size_t budget_ = size_t{2} << 30;
};

struct Examined {
  v1::FileChange change;
  rules::Listing listing;
  // Files with the same one are interchangeable. Empty if it is not listed.
  std::string purpose;
  // Its content's hash if it had the line ends that git stores, and that differs.
  std::string stored_sha256;
  bool fixture = false;
  // As in its Role.
  bool dormant = false;
  bool headless = false;
  // If git reads it: all its entries, and those that are new and listed.
  std::optional<GitConfig> config;
  GitConfig listed;
  // The list cannot do without its content, and that could not be read.
  bool unreadable = false;
  // Its hash is that of `listed`.
  bool hashes_settings = false;
  // Nobody saw its content: it was gone too soon, or its repository lacks it.
  bool missing = false;

  std::string Key() const { return purpose + "\n" + change.sha256(); }
  std::string StoredKey() const { return purpose + "\n" + stored_sha256; }
};

// What was known of some trees before the run.
struct Baseline {
  explicit Baseline(const std::vector<const Tree*>& its_trees);

  std::vector<const Tree*> trees;
  Layout layout;
  // By path: each that may be listed, and still had its tree's stamp when it was read.
  std::map<std::string, Examined> files;
};

// Settings count as new if `baseline` is null, or does not have them at that path.
Examined Examine(const Specimen& file, const Layout& layout, const Baseline* baseline);

}  // namespace evpack::harness::scanning
