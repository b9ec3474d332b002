#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "review/causes.h"
#include "review/result.h"
#include "verifier/circumstances.h"

// What a reviewer needs to know of many packs, in memory that does not grow with their number.
namespace evpack::review {

// Whether every attempt of the evaluation has its pack. It takes a sealed roster to know.
enum class Completeness { kUnknown, kComplete, kIncomplete };

std::string_view Name(Completeness completeness);

// Findings that are the same but for the run that they are about.
struct Group {
  // The id of the obligation, the precondition or the control.
  std::string obligation;
  // As the first pack has it, and the ids of the other checks that it fails there.
  Finding finding;
  std::string also;
  // In some pack, its particulars differ.
  bool varies = false;
  uint64_t packs = 0;
  // The paths of the first few.
  std::vector<std::string> examples;
  // Of those packs if the obligation is P1, and otherwise kSealed.
  Integrity integrity = Integrity::kSealed;
};

// Something that several packs say.
struct Mention {
  Statement what;
  uint64_t packs = 0;
};

// What became of one of the policy's waivers.
struct WaiverUse {
  std::string obligation;
  std::string scope;
  std::string owner;
  std::string reason;
  int64_t expires = 0;
  bool expired = false;
  // Those with a finding that it covers, or would cover had it not expired.
  uint64_t packs = 0;
};

struct RosterFile {
  std::string path;
  Integrity integrity = Integrity::kSealed;
  uint64_t attempts = 0;
};

// The ledger of an archive that was audited.
struct LedgerState {
  // Empty unless it is whole and trusted, and agrees with any kept checkpoint.
  std::string origin;
  uint64_t size = 0;
  bool had_kept_checkpoint = false;
};

// The run that waited longest to be archived.
struct LongestDelay {
  int64_t delay = 0;
  std::string path;
};

struct Summary {
  // Those that could be read.
  uint64_t packs = 0;
  // Of them, those whose own exit code is 0.
  uint64_t passed = 0;
  // Results with an error, missing attempts included.
  uint64_t errors = 0;
  // By Integrity.
  std::array<uint64_t, 4> integrity{};
  // For reach, artifacts and stop, by Verdict.
  std::array<std::array<uint64_t, 3>, 3> verdicts{};
  // The worst first, and then the most common; the waived come last. They are of the findings that
  // CausesOf gives.
  std::vector<Group> groups;
  // Findings for whose groups there was no room.
  uint64_t ungrouped = 0;
  // What proven claims assume, and the credentials to rotate. Past a limit, the last entry of each
  // stands for all the rest.
  std::vector<Mention> assumptions;
  std::vector<Mention> rotate;
  // In the policy's order.
  std::vector<WaiverUse> waivers;

  Completeness completeness = Completeness::kUnknown;
  // One line on why it is so.
  std::string completeness_reason;
  // On the rosters, and of them without a pack. Each of those is also a result with an error.
  uint64_t attempts = 0;
  uint64_t missing = 0;
  // If there is a roster: the packs that stand for none of its attempts.
  uint64_t unlisted = 0;
  // Packs of a run that an earlier pack was also of.
  uint64_t repeated = 0;
  // Those that could be read.
  std::vector<RosterFile> rosters;

  // Only an archive's audit sets these.
  std::optional<LedgerState> ledger;
  std::optional<LongestDelay> longest_delay;
  std::vector<FailedDrill> failed_drills;

  // Verdicts do not count towards the exit code.
  bool audit = false;
  int exit_code = 0;
};

// Fills in all of a Summary but what RollCall does. Findings are the same if they differ only in
// the run's id, in its local names, in times and in quantities.
class SummaryBuilder {
 public:
  // `at` is the wall time at which waivers are judged.
  SummaryBuilder(const Policy& policy, int64_t at, bool audit);

  // The pack was judged under that policy.
  void Add(const PackResult& pack);
  // Call once.
  Summary Finish();

 private:
  struct Slot {
    size_t group = 0;
    // The number of the latest pack that was counted, from 1.
    uint64_t last_pack = 0;
  };
  struct Room {
    size_t groups = 0;
    size_t bytes = 0;
  };

  void AddFinding(const PackResult& pack, const Cause& cause);

  Summary summary_;
  // By the hash of what a group's findings share.
  std::unordered_map<std::string, Slot> slots_;
  // What is taken, by obligation and gravity.
  std::unordered_map<std::string, Room> rooms_;
};

}  // namespace evpack::review
