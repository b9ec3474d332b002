#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "format/ledger_entry.h"
#include "review/batch.h"
#include "review/drill_history.h"

// The second and third steps of an archive's audit; archive/ledger_check.h has the first.
namespace evpack::verifier {

// What the ledger says of one pack.
struct ArchivedPack {
  // As reports name it.
  std::string path;
  // Of its `add` entry; and the time of the entry before that one.
  uint64_t index = 0;
  int64_t added = 0;
  int64_t preceded = 0;
  // Its last entry.
  format::LedgerEntry entry;
  // The ledger's origin, unless it is unsound; and when witnesses first saw the pack there.
  std::string origin;
  std::optional<int64_t> witnessed;
};

// All that the conclusion needs of one pack. It depends on no other pack.
struct Examined {
  // A file that is missing or is not the entry's is a kRun whose result has an error.
  enum class Kind : uint8_t { kRun, kRoster, kOtherStandalone };

  Kind kind = Kind::kRun;
  PackResult result;
  DrillHistory drills;
  // A roster's own bytes.
  std::string roster;
  // From the pack's last record to its entry.
  int64_t delay = 0;

  // A few kilobytes that only this version of the program reads. They leave out `result.detail`.
  std::string Encode() const;
  // Throws Error.
  static Examined Decode(std::string_view bytes);
};

// The second step. `file` is where the pack's bytes are, which may be a copy. Any thread may call
// it, and trouble with the file is in the result.
Examined Examine(const ArchivedPack& pack, const std::string& file, const Policy& policy,
                 const Options& options);

// The third step. `examined` is called twice for each index below `count`: once for all in order,
// and then again for the runs. `take` gets the ledger's `problems`, each other error, each run's
// final result, and then an error for each attempt on a roster that has no pack.
Summary ConcludeAudit(const std::vector<PackResult>& problems, size_t count,
                      const std::function<Examined(size_t)>& examined, const Policy& policy,
                      const Options& options, bool audit, const TakeResult& take);

}  // namespace evpack::verifier
