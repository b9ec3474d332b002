#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "format/ledger_entry.h"
#include "review/batch.h"
#include "review/drill_history.h"

// The second and third steps of an archive's audit; archive/ledger_check.h has the first.
namespace evpack::review {

// All that the conclusion needs of one pack.
struct Examined {
  // A file that is missing or is not the entry's is a kRun whose result has an error.
  enum class Kind : uint8_t { kRun, kRoster, kOtherStandalone };

  Kind kind = Kind::kRun;
  PackResult result;
  std::vector<FailedDrill> failed_drills;
  DrillWindow drill_window;
  // A roster's own bytes.
  std::string roster;
  // From the pack's last record to its entry.
  int64_t delay = 0;

  // A few kilobytes that only this version of the program reads. They leave out `result.detail`.
  std::string Encode() const;
  // Throws Error.
  static Examined Decode(std::string_view bytes);
};

// One pack to examine.
struct Job {
  // As reports name it.
  std::string path;
  format::ArchivedPack pack;
  // None at first. A run with any in its window is examined again, with those.
  std::vector<FailedDrill> drills;

  // As for Examined.
  std::string Encode() const;
  static Job Decode(std::string_view bytes);
};

// The second step. `file` is where the pack's bytes are, which may be a copy. Any thread may call
// it, and trouble with the file is in the result.
Examined Examine(const Job& job, const std::string& file, const Policy& policy,
                 const Options& options);

// Between the second step and the third: which runs to examine again, and with which drills.
class AuditRounds {
 public:
  explicit AuditRounds(size_t count) : windows_(count) {}

  // With the first result of each pack. Any thread may call it.
  void Add(size_t index, const Examined& examined);

  // These are for when all were added. The packs that are runs and could be judged:
  size_t runs() const { return runs_; }
  std::vector<size_t> Again() const;
  std::vector<FailedDrill> DrillsFor(size_t index) const {
    return history_.Within(windows_[index]);
  }

 private:
  std::mutex mutex_;
  std::vector<DrillWindow> windows_;
  DrillHistory history_;
  size_t runs_ = 0;
};

// The third step. `examined` is called twice for each index below `count`: once for all in order,
// and then again for the runs. `take` gets the ledger's `problems`, each other error, each run's
// final result, and then an error for each attempt on a roster that has no pack.
Summary ConcludeAudit(const std::vector<PackResult>& problems, size_t count,
                      const std::function<Examined(size_t)>& examined, const Policy& policy,
                      const Options& options, bool audit, const TakeResult& take);

}  // namespace evpack::review
