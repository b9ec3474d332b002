#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/observers/outputs/git/pack.h"
#include "harness/observers/outputs/tree.h"

namespace evpack::harness::scanning {

// The objects that one repository has in some trees, with those of its alternates there. Git reads
// most objects on trust. Here none counts unless it has the id that its content gives it, and one
// that has not throws Error.
class Objects {
 public:
  // By the stem of each pack.
  using Checksums = std::map<std::string, std::string>;

  // `folder` is the repository's `objects`.
  Objects(const std::string& folder, size_t id_size, const std::vector<const Tree*>& trees);
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;

  size_t id_size() const { return id_size_; }
  const std::vector<std::string>& folders() const { return folders_; }
  Checksums checksums() const;

  bool Has(const std::string& id) const;
  // Nothing if it is missing, as it may be from a shallow or a partial clone.
  std::optional<Object> Read(const std::string& id);

  struct Additions {
    std::set<std::string> commits;
    // Some files are gone, so some of those commits may only have been repacked.
    bool repacked = false;
  };
  // The commits that are only in files which `before` did not have. If the repository `had_any`,
  // every object in such a file is checked, since it could stand in for one that an old commit
  // names.
  Additions AddedSince(const std::vector<const Tree*>& before, const Checksums& checksums,
                       bool had_any);

 private:
  struct Loose {
    std::string path;
    Stamp stamp;
  };
  struct Packed {
    Packed(const std::string& its_stem, size_t id_size, uint64_t& budget)
        : stem(its_stem), pack(its_stem, id_size, budget) {}

    std::string stem;
    GitPack pack;
  };

  void AddFolder(const std::string& folder);
  bool IsOld(const Packed& packed, const std::vector<const Tree*>& before,
             const Checksums& checksums) const;

  const size_t id_size_;
  const std::vector<const Tree*> trees_;
  // Bytes left to unpack.
  uint64_t budget_ = uint64_t{64} << 30;
  std::vector<std::string> folders_;
  std::multimap<std::string, Loose> loose_;
  std::deque<Packed> packs_;
};

// The id that `hex` spells, or nothing.
std::optional<std::string> IdFromHex(std::string_view hex, size_t id_size);

}  // namespace evpack::harness::scanning
