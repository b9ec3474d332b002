// The HTML report: one file, with no script and no request, of less than 2 MB.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "format/base64.h"
#include "format/sha256.h"
#include "reports/html/parts.h"
#include "reports/html/style.h"
#include "reports/report.h"

namespace evpack::reports {
namespace html {
namespace {

using review::Completeness;
using review::PackResult;
using review::Summary;
using verifier::Verdict;

constexpr size_t kMostArticles = 20;
// A pack that passed is shown in detail only among the first few.
constexpr size_t kFewArticles = 3;
constexpr size_t kArticlesBudget = 1'300'000;
constexpr size_t kMostRows = 100;

// From best to worst.
enum Standing { kPassed, kWaived, kUnproven, kUnreadable, kRefuted, kUntrusted };

Standing StandingOfCode(int exit_code) {
  return std::array{kPassed, kRefuted, kUnreadable, kUnproven, kUntrusted}.at(exit_code);
}

Standing StandingOf(const PackResult& pack) {
  const Standing standing = StandingOfCode(ExitCode(pack));
  const auto falls_short = [](const auto& part) { return part.verdict != Verdict::kProven; };
  const bool short_of_proof = std::ranges::any_of(pack.claims, falls_short) ||
                              std::ranges::any_of(pack.controls, falls_short);
  return standing == kPassed && short_of_proof ? kWaived : standing;
}

size_t RoomFor(Standing standing) { return standing == kPassed ? kFewArticles : kMostArticles; }

Verdict VerdictOf(Standing standing) {
  if (standing == kPassed) return Verdict::kProven;
  return standing >= kUnreadable ? Verdict::kRefuted : Verdict::kUnproven;
}

// "reach and artifacts are refuted".
std::string ClaimsThatAre(const PackResult& pack, Verdict verdict) {
  std::vector<std::string> names;
  for (const verifier::Claim& claim : pack.claims) {
    if (claim.verdict == verdict) names.push_back(claim.name);
  }
  if (names.empty()) return "";
  return fmt::format("{} {} {}", names.size() == 3 ? "all three claims" : Join(names, " and "),
                     names.size() == 1 ? "is" : "are", Name(verdict));
}

std::string Headline(const PackResult& pack, Standing standing) {
  if (standing == kUnreadable) return "There is no pack to judge";
  if (standing == kWaived) return "Passed, but only with waivers";
  if (standing == kPassed) return ClaimsThatAre(pack, Verdict::kProven);
  if (standing != kRefuted && pack.integrity != verifier::Integrity::kSealed)
    return fmt::format("The pack is {}", Name(pack.integrity));
  std::string claims = ClaimsThatAre(pack, VerdictOf(standing));
  if (!claims.empty()) return claims;
  return standing == kRefuted ? "A required control failed" : "A required control is unknown";
}

// What is kept of one of the worst packs.
struct Entry {
  Standing standing = kPassed;
  std::string anchor;
  Markup name;
  Markup cells;
  Markup article;
};

Markup Cells(const PackResult& pack, Standing standing) {
  if (!pack.error.empty())
    return Fill("<td colspan=\"5\">{} {}</td>", Badge(Verdict::kRefuted, "error"), ErrorOf(pack));
  Markup cells = Fill("<td>{}</td>", IntegrityBadge(pack.integrity));
  for (const verifier::Claim& claim : pack.claims) {
    cells += Fill("<td data-label=\"{}\">{}</td>", claim.name,
                  Badge(claim.verdict, Name(claim.verdict)));
  }
  Markup notes;
  Verdict controls = Verdict::kProven;
  for (const auto& control : pack.controls) controls = std::max(controls, control.verdict);
  if (controls == Verdict::kRefuted ||
      (controls == Verdict::kUnproven && pack.integrity == verifier::Integrity::kSealed))
    notes += Fill("<span class=\"tag\">control {}</span> ", ControlName(controls));
  if (standing == kWaived) notes += Fill("<span class=\"tag\">waived</span> ");
  if (!pack.rotate.empty()) notes += Fill("<span class=\"tag\">rotate</span>");
  return Fill("{}<td>{}</td>", cells, notes);
}

class Page : public Report {
 public:
  explicit Page(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    const Standing standing = StandingOf(pack);
    if (++results_ == 1) headline_ = Capitalised(Headline(pack, standing));
    waived_ += standing == kWaived ? 1 : 0;
    const auto place = std::ranges::upper_bound(worst_, standing, std::greater(), &Entry::standing);
    if (static_cast<size_t>(place - worst_.begin()) >= kMostRows) return;
    Entry entry{standing, fmt::format("p{}", results_), Fill("{}", pack.path),
                Cells(pack, standing)};
    const auto ahead = std::count_if(worst_.begin(), place,
                                     [](const Entry& other) { return !other.article.empty(); });
    if (pack.error.empty() && static_cast<size_t>(ahead) < RoomFor(standing))
      entry.article = PackArticle(pack, entry.anchor);
    worst_.insert(place, std::move(entry));
    if (worst_.size() > kMostRows) worst_.pop_back();
    DropArticles();
  }

  void Finish(const Summary& summary) override {
    // An audit exits with 0 whatever it finds.
    const Standing worst = std::max(worst_.empty() ? kUnreadable : worst_[0].standing,
                                    StandingOfCode(summary.exit_code));
    const bool alone = results_ == 1 && !worst_[0].article.empty() && worst_[0].standing == worst;
    if (!alone) headline_ = Tally(summary, worst);
    Markup main;
    if (!alone) {
      main = Fill("<article id=\"summary\"><h2>Summary</h2>\n{}{}</article>\n", Overview(summary),
                  Section("Packs", Index()));
    } else {
      if (summary.completeness != Completeness::kUnknown) main = Roster(summary);
      main += FailedDrillList(summary);
    }
    for (const Entry& entry : worst_) main += entry.article;
    context_.write(Document(summary, VerdictOf(worst), main).html);
  }

 private:
  void DropArticles() {
    size_t count = 0;
    size_t bytes = 0;
    for (Entry& entry : worst_) {
      if (entry.article.empty()) continue;
      bytes += entry.article.size();
      if (++count > RoomFor(entry.standing) || (count > 1 && bytes > kArticlesBudget))
        entry.article = {};
    }
  }

  std::string Tally(const Summary& summary, Standing worst) const {
    if (summary.packs == 0) return "There is no pack to judge";
    if (summary.passed < summary.packs) {
      return fmt::format("{} of {} did not pass", Figure(summary.packs - summary.passed),
                         Figure(summary.packs, "pack"));
    }
    const std::string passed = Figure(summary.packs, "pack") + " passed";
    if (summary.errors > 0)
      return passed + ", but " + Figure(summary.errors) + " could not be judged";
    if (worst > kWaived) return passed + ", but some may be missing";
    if (waived_ > 0) return passed + ", " + Figure(waived_) + " only with waivers";
    return "All " + passed;
  }

  Markup Index() const {
    Markup rows;
    uint64_t articles = 0;
    for (const Entry& entry : worst_) {
      articles += entry.article.empty() ? 0 : 1;
      rows += Fill("<tr><th scope=\"row\">{}</th>{}</tr>\n",
                   entry.article.empty() ? entry.name
                                         : Fill("<a href=\"#{}\">{}</a>", entry.anchor, entry.name),
                   entry.cells);
    }
    if (rows.empty()) return rows;
    return Fill(
        "<p class=\"note\">The worst come first. Listed: {} of {}. In detail below: {}. "
        "There is room for {} at most, and for a pack that passed only among the first {}. "
        "To see any other, verify it alone.</p>\n"
        "<table class=\"index fold\"><thead><tr><th>Pack</th><th>Integrity</th><th>Reach"
        "</th><th>Artifacts</th><th>Stop</th><td></td></tr></thead>\n{}</table>\n",
        Figure(worst_.size()), Figure(results_), Figure(articles), kMostArticles, kFewArticles,
        rows);
  }

  // It holds no time of its own, so that the same input gives the same bytes.
  Markup Document(const Summary& summary, Verdict verdict, const Markup& main) const {
    Markup limits;
    for (const std::string_view limit : kNeverProven) limits += Fill("<li>{}</li>", limit);
    const Markup style{std::string(kStyle)};
    return Fill(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · evpack</title><link rel="icon" href="data:,">
<style>{}</style></head><body>
<header class="{}"><p class="over">evpack · containment report</p>
<h1><i aria-hidden="true">{}</i> {}</h1>
<p class="note">Judged under <code>{}</code>. Exit code {}{}.</p></header>
<main>
{}</main>
<footer><h2>What no pack proves</h2><ul>{}</ul>
<p class="note">packverify {}. The policy's SHA-256 is <code>{}</code>. Long text loses its middle to …, and bytes that cannot be shown appear as \xNN.</p></footer>
</body></html>
)",
                format::ToBase64(format::View(format::Sha256({kStyle}))), headline_, style,
                Tone(verdict), Sign(verdict), headline_, context_.policy_path, summary.exit_code,
                summary.audit ? ", in audit mode, where no verdict counts towards it" : "", main,
                limits, EVPACK_VERSION, context_.policy_sha256);
  }

  Context context_;
  // The worst first, and equals in the order given.
  std::vector<Entry> worst_;
  uint64_t results_ = 0;
  uint64_t waived_ = 0;
  std::string headline_;
};

}  // namespace
}  // namespace html

std::unique_ptr<Report> HtmlReport(Context context) {
  return std::make_unique<html::Page>(std::move(context));
}

}  // namespace evpack::reports
