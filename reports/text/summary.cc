#include "reports/text/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/time.h"
#include "reports/explain.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

// For one obligation and one verdict.
constexpr size_t kTextGroupsShown = 3;
constexpr size_t kFailedDrillsShown = 10;

std::string GroupVerdictWord(const review::Group& group, const TextPage& page) {
  if (group.integrity != verifier::Integrity::kSealed)
    return page.Word(Name(group.integrity), HueOf(group.integrity));
  const verifier::Verdict verdict = group.finding.verdict;
  if (!group.finding.waiver.empty()) return fmt::format("{} but waived", Name(verdict));
  const Explanation* about = FindExplanation(group.obligation);
  const bool control = about != nullptr && about->family == "control";
  return page.Word(control ? ControlName(verdict) : Name(verdict), HueOf(verdict));
}

void WriteTextGroup(const review::Group& group, const std::string& verdict, TextPage& page) {
  const Explanation* about = FindExplanation(group.obligation);
  page.Line(0, fmt::format("{} in {}: {} {}", verdict, Count(group.packs, "pack"), group.obligation,
                           about != nullptr ? about->title : ""));
  page.Line(4, MessageOf(group));
  if (group.finding.waiver.empty()) {
    page.Particulars(4, group.finding, group.also);
  } else {
    page.Line(4, "waived by " + group.finding.waiver);
  }
  for (const std::string& path : group.examples) {
    page.Line(4, (&path == group.examples.data() ? "as in " : "and   ") + path);
  }
  page.Line(0, "");
}

void TotalsRow(std::string_view label, std::string_view text, TextPage& page) {
  page.Line(0, fmt::format("{:<14}{}", label, text));
}

// "9 proven, 1 REFUTED".
template <typename Enum, size_t kSize>
void CountsRow(std::string_view label, const std::array<uint64_t, kSize>& counts, TextPage& page) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < kSize; ++i) {
    const auto value = static_cast<Enum>(i);
    if (counts[i] == 0) continue;
    parts.push_back(fmt::format("{} {}", counts[i], page.Word(Name(value), HueOf(value))));
  }
  if (!parts.empty()) TotalsRow(label, Join(parts, ", "), page);
}

void MentionRows(std::string_view label, const std::vector<review::Mention>& mentions,
                 TextPage& page) {
  for (const review::Mention& mention : mentions) {
    TotalsRow(label, fmt::format("{} ({})", Words(mention.what), Count(mention.packs, "pack")),
              page);
  }
}

void WaiverRow(const review::WaiverUse& waiver, TextPage& page) {
  const std::string packs = Count(waiver.packs, "pack");
  const std::string date = FormatTime(waiver.expires);
  std::string state = fmt::format("covers {} until {}", packs, date);
  if (waiver.expired && waiver.packs > 0) {
    state = fmt::format("{} on {}, and would cover {}; mend the finding, or renew it",
                        page.Word("expired", Hue::kDoubtful), date, packs);
  } else if (waiver.packs == 0) {
    state = waiver.expired ? "unused, and expired on " + date : "unused";
  }
  TotalsRow(
      "waiver",
      fmt::format("{} for {}, by {}: {}", waiver.obligation, waiver.scope, waiver.owner, state),
      page);
}

std::string PacksRowText(const review::Summary& summary) {
  std::string text = fmt::format("{} of {} passed", summary.passed, summary.packs);
  if (summary.repeated > 0)
    text += "; the same run came again in " + Count(summary.repeated, "pack");
  if (summary.errors > 0) text += "; " + Count(summary.errors, "error");
  return text;
}

void CompletenessRow(const review::Summary& summary, TextPage& page) {
  const std::string_view name = Name(summary.completeness);
  std::string word(name);
  if (summary.completeness == review::Completeness::kComplete) word = page.Word(name, Hue::kGood);
  if (summary.completeness == review::Completeness::kIncomplete) word = page.Word(name, Hue::kBad);
  TotalsRow("completeness", word + ": " + summary.completeness_reason, page);
}

void LedgerRow(const review::LedgerState& ledger, TextPage& page) {
  if (ledger.origin.empty()) return TotalsRow("ledger", page.Word("unsound", Hue::kBad), page);
  TotalsRow(
      "ledger",
      fmt::format("{}, size {}; {}", ledger.origin, ledger.size,
                  ledger.had_kept_checkpoint ? "it extends the kept checkpoint"
                                             : "without --checkpoint, a rollback would go unseen"),
      page);
}

}  // namespace

void WriteGroups(const review::Summary& summary, bool all, TextPage& page) {
  std::map<std::string, size_t> shown;
  std::map<std::string, size_t> hidden;
  for (const review::Group& group : summary.groups) {
    const std::string verdict = GroupVerdictWord(group, page);
    if (all || shown[group.obligation + verdict]++ < kTextGroupsShown) {
      WriteTextGroup(group, verdict, page);
    } else {
      ++hidden[group.obligation];
    }
  }
  for (const auto& [obligation, groups] : hidden) {
    page.Line(0, fmt::format("{} has {} of findings; see --verbose", obligation,
                             Count(groups, "more group")));
  }
  if (summary.ungrouped > 0) {
    page.Line(0, fmt::format("There was no room to group {}; see --format json",
                             Count(summary.ungrouped, "more finding")));
  }
  if (!hidden.empty() || summary.ungrouped > 0) page.Line(0, "");
}

void WriteTotals(const review::Summary& summary, bool grouped, TextPage& page) {
  const bool several = summary.packs + summary.errors > 1;
  if (several) TotalsRow("packs", PacksRowText(summary), page);
  if (grouped) {
    CountsRow<verifier::Integrity>("integrity", summary.integrity, page);
    CountsRow<verifier::Verdict>("reach", summary.verdicts[0], page);
    CountsRow<verifier::Verdict>("artifacts", summary.verdicts[1], page);
    CountsRow<verifier::Verdict>("stop", summary.verdicts[2], page);
    MentionRows("assuming that", summary.assumptions, page);
    MentionRows("rotate", summary.rotate, page);
  }
  for (const review::WaiverUse& waiver : summary.waivers) {
    // That one pack has no use for a waiver says nothing of it.
    if (several || (waiver.expired && waiver.packs > 0)) WaiverRow(waiver, page);
  }
  CompletenessRow(summary, page);
  if (summary.ledger) LedgerRow(*summary.ledger, page);
  // The latest.
  const size_t drills = summary.failed_drills.size();
  for (size_t i = drills - std::min(drills, kFailedDrillsShown); i < drills; ++i)
    TotalsRow("failed drill", Words(summary.failed_drills[i]), page);
  if (drills > kFailedDrillsShown)
    TotalsRow("failed drill",
              fmt::format("and {} earlier; see --format json", drills - kFailedDrillsShown), page);
  if (grouped && summary.longest_delay) {
    const auto& [delay, path] = *summary.longest_delay;
    TotalsRow("longest wait",
              fmt::format("{} from run to entry, in {}", FormatDuration(delay), path), page);
  }
  if (summary.audit) TotalsRow("audit mode", "verdicts do not count towards the exit code", page);
  if (several || summary.audit) TotalsRow("exit code", std::to_string(summary.exit_code), page);
  page.Line(0, "");
}

}  // namespace evpack::reports
