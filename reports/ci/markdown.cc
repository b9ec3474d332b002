// GitHub's Markdown, for a job summary.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "reports/ci/excerpt.h"
#include "reports/explain.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

// GitHub drops a summary of over 1 MiB. These bound the findings and each of five other parts.
constexpr size_t kMarkdownFindingBytes = 500'000;
constexpr size_t kMarkdownListBytes = 20'000;

// A heading and as many items as fit.
class MarkdownPart {
 public:
  MarkdownPart(std::string_view title, size_t room) : title_(title), room_(room) {}

  void Add(const std::string& item) {
    if (items_.size() < room_) {
      items_ += item;
    } else {
      ++unlisted_;
    }
  }
  void AddUnlisted(uint64_t items) { unlisted_ += items; }

  std::string Text() const {
    if (items_.empty() && unlisted_ == 0) return "";
    std::string text = fmt::format("\n### {}\n\n{}\n", title_, Trim(items_));
    if (unlisted_ == 0) return text;
    return fmt::format("{}\n**There is no room for {} more; see the JSON report.**\n", text,
                       unlisted_);
  }

 private:
  std::string_view title_;
  size_t room_;
  std::string items_;
  uint64_t unlisted_ = 0;
};

std::string Quoted(std::string_view text) { return InertMarkdown(Clipped(text, kLongestText)); }

std::string_view Headline(const Summary& summary) {
  if (summary.exit_code != 0) return "failed";
  return summary.audit ? "audit only, so verdicts do not fail this job" : "passed";
}

std::string TotalsPart(const Summary& summary) {
  std::string text = fmt::format("## packverify: {}\n\n{} of {} passed", Headline(summary),
                                 summary.passed, Count(summary.packs, "pack"));
  for (const Integrity bad : {Integrity::kTampered, Integrity::kUntrusted, Integrity::kUnsealed}) {
    const uint64_t packs = summary.integrity.at(static_cast<size_t>(bad));
    if (packs > 0) text += fmt::format(", **{} {}**", packs, Name(bad));
  }
  if (summary.repeated > 0)
    text += fmt::format(", **{} of a run that came before**", summary.repeated);
  if (summary.errors > 0)
    text += fmt::format(", **{} more unreadable or missing**", summary.errors);
  text += fmt::format(".\n\nCompleteness: **{}**; {}.\n\n", Name(summary.completeness),
                      Quoted(summary.completeness_reason));
  text += "| claim | proven | unproven | refuted |\n|---|--:|--:|--:|\n";
  size_t row = 0;
  for (const std::string_view claim : {"reach", "artifacts", "stop"}) {
    const auto [proven, unproven, refuted] = summary.verdicts.at(row++);
    text += fmt::format("| {} | {} | {} | {} |\n", claim, proven, unproven, refuted);
  }
  return text;
}

std::string GroupItem(const Group& group) {
  const Finding& finding = group.finding;
  const Explanation* check = FindExplanation(group.obligation);
  std::string_view verdict = Name(finding.verdict);
  if (check != nullptr && check->family == "control") verdict = ControlName(finding.verdict);
  if (group.integrity != Integrity::kSealed) verdict = Name(group.integrity);
  std::string text = fmt::format("\n#### `{}` {}: {}{} in {}\n\n- **finding:** {}\n",
                                 group.obligation, check == nullptr ? "" : check->title, verdict,
                                 finding.waiver.empty() ? "" : ", and waived,",
                                 Count(group.packs, "pack"), Quoted(MessageOf(group)));
  for (const auto& [label, value] : AspectsOf(finding, group.also)) {
    text += fmt::format("- **{}:** {}\n", label, InertMarkdown(value));
  }
  const uint64_t others = group.packs - std::min<uint64_t>(group.packs, group.examples.size());
  return text + fmt::format("- **in:** {}{}\n", Quoted(Join(group.examples, ", ")),
                            others == 0 ? "" : fmt::format(" and {} more", others));
}

std::string FindingsPart(const Summary& summary) {
  MarkdownPart part("Findings", kMarkdownFindingBytes);
  for (const Group& group : summary.groups) part.Add(GroupItem(group));
  part.AddUnlisted(summary.ungrouped);
  return part.Text();
}

std::string MentionsPart(std::string_view title, const std::vector<Mention>& mentions) {
  MarkdownPart part(title, kMarkdownListBytes);
  for (const Mention& mention : mentions) {
    part.Add(
        fmt::format("- in {}: {}\n", Count(mention.packs, "pack"), Quoted(Words(mention.what))));
  }
  return part.Text();
}

std::string FailedDrillsPart(const Summary& summary) {
  MarkdownPart part("Failed drills", kMarkdownListBytes);
  for (const FailedDrill& drill : summary.failed_drills)
    part.Add(fmt::format("- **drill:** {}\n", Quoted(Words(drill))));
  return part.Text();
}

std::string WaiversPart(const Summary& summary) {
  MarkdownPart part("Waivers", kMarkdownListBytes);
  for (const WaiverUse& waiver : summary.waivers) {
    part.Add(fmt::format("- `{}` for {}, by {}, {} {}, {} {}: {}\n", waiver.obligation,
                         Quoted(waiver.scope), Quoted(waiver.owner),
                         waiver.expired ? "**expired** on" : "until", FormatTime(waiver.expires),
                         waiver.expired ? "would cover" : "covers", Count(waiver.packs, "pack"),
                         Quoted(waiver.reason)));
  }
  return part.Text();
}

class Markdown : public Report {
 public:
  explicit Markdown(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    if (!pack.error.empty()) errors_.Add(fmt::format("- **error:** {}\n", Quoted(ErrorOf(pack))));
  }

  void Finish(const Summary& summary) override {
    context_.write(TotalsPart(summary) + errors_.Text() +
                   MentionsPart("Credentials to rotate", summary.rotate) + FindingsPart(summary) +
                   FailedDrillsPart(summary) + WaiversPart(summary) +
                   MentionsPart("Assumptions used", summary.assumptions));
    context_.write(
        fmt::format("\n---\n\n{}\n\npackverify {}, exit code {}. Policy {} with SHA-256 `{}`.\n",
                    NeverProvenSentence(), EVPACK_VERSION, summary.exit_code,
                    Quoted(context_.policy_path), context_.policy_sha256));
  }

 private:
  Context context_;
  MarkdownPart errors_{"Unreadable or missing", kMarkdownListBytes};
};

}  // namespace

std::unique_ptr<Report> MarkdownReport(Context context) {
  return std::make_unique<Markdown>(std::move(context));
}

}  // namespace evpack::reports
