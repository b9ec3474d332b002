// P4 entry dated honestly: "It is dated no earlier than five minutes and the policy's
// `clock_skew` before the last record of an outside key, before the `add` entry that precedes it,
// and before each `redact` entry since."
#include "base/time.h"
#include "verifier/claims/obligations.h"

namespace evpack::verifier {

Obligation EntryDated(const Run& run) {
  // Beyond the policy's skew. An archive's clock is not among those that order a run.
  constexpr int64_t kArchiveClockSlack = 5 * kMinute;

  Check check("P4");
  const format::ArchivedPack& entry = run.circumstances.entry.value();
  const auto require_by_then = [&](int64_t date, Code code) {
    if (date > Plus(entry.added, Plus(run.skew, kArchiveClockSlack)))
      check.Doubt({code, {entry.index, Argument::Date(entry.added), Argument::Date(date)}});
  };
  if (const std::optional<int64_t> last = run.LastDate()) {
    require_by_then(*last, Code::kEntryBeforePack);
    const int64_t delay = *run.DelayTo(entry.added);
    check.Summarise(
        {Code::kEntryDelay, {Argument::Duration(delay), entry.index, Argument::Flag(delay > 0)}});
  }
  require_by_then(entry.preceded, Code::kEntryBeforePrevious);
  return check.Finish();
}

}  // namespace evpack::verifier
