// What many packs come to.
#include <fmt/core.h>

#include <algorithm>

#include "base/time.h"
#include "reports/explain.h"
#include "reports/html/parts.h"

namespace evpack::reports::html {
namespace {

using review::Completeness;
using review::Summary;
using verifier::Verdict;

constexpr size_t kGroupsBudget = 150'000;
// For one obligation and one verdict.
constexpr size_t kMostAlikeGroups = 5;
constexpr size_t kMostMentions = 30;

Markup Totals(const Summary& summary) {
  Markup cards;
  constexpr std::array<const char*, 3> kClaims = {"reach", "artifacts", "stop"};
  for (size_t claim = 0; claim < kClaims.size() && summary.packs > 0; ++claim) {
    Markup bar;
    Markup counts;
    double x = 0;
    Verdict worst = Verdict::kProven;
    for (const Verdict verdict : {Verdict::kRefuted, Verdict::kUnproven, Verdict::kProven}) {
      const uint64_t count = summary.verdicts.at(claim).at(static_cast<size_t>(verdict));
      if (count == 0) continue;
      worst = std::max(worst, verdict);
      // One in ten thousand still shows.
      const double width =
          std::max(100 * static_cast<double>(count) / static_cast<double>(summary.packs), 1.5);
      bar += Fill(R"(<rect class="{}" x="{}%" width="{}%" height="8"/>)", Tone(verdict), x, width);
      x = std::min(x + width, 98.5);
      counts += Badge(verdict, fmt::format("{} {}", Figure(count), Name(verdict)));
    }
    cards += Fill(R"(<div class="claim {}"><h3>{}</h3><p class="note">{}</p>)"
                  R"(<svg class="share" aria-hidden="true">{}</svg><p class="chips">{}</p></div>)",
                  Tone(worst), kClaims.at(claim), Statement(kClaims.at(claim)), bar, counts);
  }
  Markup integrity;
  for (size_t i = 0; i < summary.integrity.size(); ++i) {
    if (summary.integrity.at(i) == 0) continue;
    integrity += Fill("<div><dt>{}</dt><dd>{}</dd></div>",
                      Capitalised(Name(static_cast<verifier::Integrity>(i))),
                      Figure(summary.integrity.at(i)));
  }
  return Fill(
      "<dl class=\"facts\"><div><dt>Packs</dt><dd>{}</dd></div><div><dt>Passed</dt><dd>{}"
      "</dd></div>{}<div><dt>Unreadable or missing</dt><dd>{}</dd></div></dl>\n"
      "<div class=\"claims\">{}</div>\n",
      Figure(summary.packs), Figure(summary.passed), integrity, Figure(summary.errors), cards);
}

Markup GroupCard(const review::Group& group) {
  const Explanation* about = FindExplanation(group.obligation);
  const bool control = about != nullptr && about->family == "control";
  const Verdict verdict = group.finding.verdict;
  const Markup badge = group.integrity != verifier::Integrity::kSealed
                           ? IntegrityBadge(group.integrity)
                           : Badge(verdict, control ? ControlName(verdict) : Name(verdict));
  Markup examples;
  for (const std::string& path : group.examples) examples += Fill("<code>{}</code> ", path);
  if (group.packs > group.examples.size())
    examples += Fill("and {} more", Figure(group.packs - group.examples.size()));
  return FindingCard(group.finding, MessageOf(group),
                     Fill("{} <b>in {}</b> <span class=\"note\"><b>{}</b> {}</span>", badge,
                          Figure(group.packs, "pack"), control ? "Control" : group.obligation,
                          about != nullptr ? about->title : ""),
                     Fill("<dt>Packs</dt><dd>{}</dd>", examples));
}

Markup Groups(const Summary& summary) {
  Markup cards;
  uint64_t hidden = 0;
  std::map<std::pair<std::string, Verdict>, size_t> alike;
  for (const review::Group& group : summary.groups) {
    const bool room = alike[{group.obligation, group.finding.verdict}]++ < kMostAlikeGroups;
    if (room && cards.size() < kGroupsBudget) {
      cards += GroupCard(group);
    } else {
      ++hidden;
    }
  }
  return Fill("{}{}{}", cards, LeftOut(hidden, "group", kSeeJson),
              LeftOut(summary.ungrouped, "finding", "There was no room to group them."));
}

template <typename Item, typename Show>
Markup FirstFew(const std::vector<Item>& items, const char* style, const char* noun, Show show) {
  if (items.empty()) return {};
  Markup list;
  const size_t shown = std::min(items.size(), kMostMentions);
  for (size_t i = 0; i < shown; ++i) list += Fill("<li>{}</li>\n", show(items[i]));
  return Fill("<ul class=\"{}\">{}</ul>{}", style, list,
              LeftOut(items.size() - shown, noun, kSeeJson));
}

Markup Mentioned(const review::Mention& mention) {
  return Fill("<bdi dir=\"ltr\">{}</bdi> <span class=\"tag\">{}</span>", Words(mention.what),
              Figure(mention.packs, "pack"));
}

Markup WaiverState(const review::WaiverUse& waiver) {
  const std::string covers =
      (waiver.expired ? "would cover " : "covers ") + Figure(waiver.packs, "pack");
  return Fill("<b>{}</b> for <code>{}</code>, by {}: {} <span class=\"tag\">{}</span> {}",
              waiver.obligation, waiver.scope, waiver.owner, waiver.reason,
              waiver.packs == 0 ? "unused" : covers,
              waiver.expired
                  ? Badge(Verdict::kUnproven, "expired " + FormatTime(waiver.expires))
                  : Fill("<span class=\"tag\">until {}</span>", FormatTime(waiver.expires)));
}

}  // namespace

Markup FailedDrillList(const Summary& summary) {
  return Section("Failed drills", FirstFew(summary.failed_drills, "plain", "drill",
                                           [](const verifier::FailedDrill& drill) {
                                             return Fill("<bdi dir=\"ltr\">{}</bdi>", Words(drill));
                                           }));
}

Markup Roster(const Summary& summary) {
  Markup badge = Badge(Verdict::kUnproven, "unknown");
  if (summary.completeness == Completeness::kComplete) badge = Badge(Verdict::kProven, "complete");
  if (summary.completeness == Completeness::kIncomplete)
    badge = Badge(Verdict::kRefuted, "incomplete");
  Markup body = Fill("<p>{} {}</p>\n", badge, summary.completeness_reason);
  if (summary.repeated > 0) {
    body += Fill("<p class=\"note\">The same run came again in {}.</p>\n",
                 Figure(summary.repeated, "pack"));
  }
  return Section("Completeness", body);
}

Markup Overview(const Summary& summary) {
  Markup body = Totals(summary);
  body += Roster(summary);
  body += Section("Findings, grouped", Groups(summary));
  body += FailedDrillList(summary);
  body +=
      Section("Credentials to rotate", FirstFew(summary.rotate, "rotate", "credential", Mentioned));
  body += Section("The proven claims assume that",
                  FirstFew(summary.assumptions, "plain", "assumption", Mentioned));
  body += Section("Waivers", FirstFew(summary.waivers, "plain", "waiver", WaiverState));
  return body;
}

}  // namespace evpack::reports::html
