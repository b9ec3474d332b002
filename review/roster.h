#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "review/inputs.h"
#include "review/result.h"
#include "review/summary.h"
#include "verifier/evidence/receipt.h"
#include "verifier/policy.h"

namespace evpack::review {

// Whether the key may sign a roster, and the stream by which a pack stands for an attempt.
bool MayVouchForRuns(const v1::TrustedKey& key);

// Holds packs against rosters, as "Completeness" in spec/claims.md says. Add the rosters first.
class RollCall {
 public:
  // Returns a result with an error if the roster is unreadable, tampered or untrusted. The attempts
  // that trusted signatures cover are expected all the same. With `bytes`, the file is not read,
  // and `inclusion` stands for its receipt.
  std::optional<PackResult> AddRoster(const InputFile& file, const Policy& policy,
                                      std::optional<std::string_view> bytes = {},
                                      const std::optional<Inclusion>& inclusion = {});
  void AddPack(const PackResult& pack);

  // Gives a result with an error for each attempt without a pack, in the rosters' order.
  void ForEachMissing(const std::function<void(const PackResult&)>& take) const;
  // Fills in the completeness and its counts.
  void Describe(Summary& summary) const;
  // Whether some pack had a trusted stream of this run.
  bool Saw(const std::string& run_id) const { return runs_.contains(run_id); }

 private:
  struct Entry {
    // Both printable.
    std::string run_id;
    std::string name;
    size_t roster = 0;
    bool answered = false;
    // An earlier attempt has its run id, and one pack stands for one attempt.
    bool shares_run = false;
  };

  std::optional<PackResult> Read(const std::string& path, std::optional<std::string_view> bytes,
                                 const std::optional<Inclusion>& inclusion, const Policy& policy);
  void Enrol(const v1::Attempt& attempt);

  std::vector<RosterFile> rosters_;
  std::vector<Entry> entries_;
  // The first entry with each run id.
  std::unordered_map<std::string, size_t> by_run_;
  // The run id and the name of each entry that shares its run.
  std::unordered_set<std::string> sharers_;
  std::unordered_set<std::string> runs_;
  // The first reason why the rosters may lack attempts.
  std::string doubt_;
  uint64_t unlisted_ = 0;
  std::string first_unlisted_;
  uint64_t repeated_ = 0;
};

}  // namespace evpack::review
