#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "evpack/v1/checks.pb.h"
#include "rules/persistence.h"
#include "verifier/evidence/moment.h"

namespace evpack::verifier {

class Policy;

struct Change {
  v1::FileChange body;
  Moment at;
  rules::Listing listing;
};

// What one source's scans found, sorted as A3 and A4 need it, in bounded memory.
class Changes {
 public:
  struct Tally {
    uint64_t count = 0;
    v1::FileChange first;
  };
  struct Scanned {
    // The `file_change` records since the scan before, unless they cannot all be judged.
    std::optional<uint64_t> changes;
    uint32_t list = 1;
  };

  void Add(const v1::FileChange& change, const Moment& at, const Policy& policy);
  void Add(const v1::Scan& scan, const Moment& at);

  std::vector<Change> outside;
  // On the list: those that are a breach, and those that the policy could accept and does not.
  std::vector<Change> planted;
  std::vector<Change> suspect;
  // Those of which the scan says too little to tell.
  std::vector<Change> unclear;
  std::optional<Change> linked_outside;
  // The policy's entries that excused something.
  std::set<std::string> accepted;
  Tally build_files;
  Tally links_out;
  // By the index of its record.
  std::map<uint64_t, Scanned> scans;

 private:
  // Returns whether it is a breach.
  bool Sort(const v1::FileChange& change, const Moment& at, const Policy& policy);

  // Since the last scan.
  struct Pending {
    uint64_t count = 0;
    // Up to two.
    std::set<std::string> roots;
    bool any_on_list_1 = false;
    // What list 1 exempts for a folder of packages that may turn out to lie above the output.
    std::vector<Change> exempt;
  } pending_;
};

}  // namespace evpack::verifier
