// Findings, each with its path, its processes, its records and its fix.
#include <algorithm>

#include "base/text.h"
#include "reports/explain.h"
#include "reports/html/parts.h"

namespace evpack::reports::html {
namespace {

using review::PackResult;
using verifier::Finding;
using verifier::Obligation;
using verifier::Verdict;

constexpr size_t kFindingsBudget = 150'000;
constexpr size_t kMostSteps = 12;

// A long one keeps both of its ends.
Markup Steps(const std::vector<std::string>& steps, const char* arrow) {
  Markup chain;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i > 0) chain += Fill(" <span class=\"note\">{}</span> ", arrow);
    if (i == kMostSteps / 2 && steps.size() > kMostSteps) {
      chain += Fill("<span class=\"note\">{} more</span>", Figure(steps.size() - kMostSteps));
      i = steps.size() - kMostSteps / 2 - 1;
    } else {
      chain += Fill("<code class=\"step\">{}</code>",
                    i + 1 == steps.size() ? steps[i] : review::Excerpt(steps[i], 120));
    }
  }
  return chain;
}

// A fix sets what to type between backticks.
Markup WithCode(std::string_view fix) {
  const std::string text = review::Excerpt(fix, 600);
  const std::vector<std::string_view> pieces = Split(text, '`');
  if (pieces.size() % 2 == 0 || pieces.size() > kMostSteps) return Fill("{}", text);
  Markup markup;
  for (size_t i = 0; i < pieces.size(); ++i)
    markup += i % 2 == 0 ? Fill("{}", pieces[i]) : Fill("<code>{}</code>", pieces[i]);
  return markup;
}

Markup CauseCard(const PackResult& pack, const review::Cause& cause, const std::string& anchor,
                 Records& records) {
  const Finding& finding = *cause.finding;
  const auto is_control = [&](const Obligation* check) {
    return std::ranges::count(pack.controls, check->id, &Obligation::id) > 0;
  };
  Markup heading = Badge(finding.verdict, is_control(cause.check) ? ControlName(finding.verdict)
                                                                  : Name(finding.verdict));
  std::vector<const Obligation*> checks = cause.also;
  checks.insert(checks.begin(), cause.check);
  for (const Obligation* check : checks) {
    heading += Fill(R"( <a href="#{}-{}"><b>{}</b> {}</a>)", anchor, check->id,
                    is_control(check) ? "Control" : check->id, TitleOf(check->id));
  }
  Markup rows;
  if (!finding.records.empty())
    rows = Fill("<dt>Records</dt><dd>{}</dd>",
                records.Links(finding.records, finding.verdict == Verdict::kRefuted));
  return FindingCard(finding, MessageOf(finding), heading, rows);
}

// With `grave`, what is wrong with the pack itself and its refutations; otherwise the rest.
Markup Cards(const PackResult& pack, bool grave, const std::string& anchor, Records& records) {
  Markup all;
  uint64_t left_out = 0;
  for (const review::Cause& cause : CausesOf(pack)) {
    if (grave !=
        (cause.check == pack.preconditions.data() || cause.finding->verdict == Verdict::kRefuted))
      continue;
    const auto position = static_cast<size_t>(cause.finding - cause.check->findings.data());
    if (position < review::kDetailedFindings && all.size() < kFindingsBudget) {
      all += CauseCard(pack, cause, anchor, records);
    } else {
      ++left_out;
    }
  }
  return Fill("{}{}", all, LeftOut(left_out, "finding", kSeeJson));
}

}  // namespace

Markup ProcessChain(const std::vector<std::string>& programs) { return Steps(programs, "›"); }

Markup FindingCard(const Finding& finding, const std::string& message, const Markup& heading,
                   const Markup& more) {
  Markup rows;
  if (!finding.path.empty()) rows += Fill("<dt>Path</dt><dd>{}</dd>", Steps(finding.path, "→"));
  if (!finding.processes.empty())
    rows += Fill("<dt>Processes</dt><dd>{}</dd>", ProcessChain(finding.processes));
  rows += more;
  rows += Fill("<dt class=\"fix\">Fix</dt><dd>{}</dd>", WithCode(FixOf(finding)));
  const bool waived = !finding.waiver.empty();
  if (waived) rows += Fill("<dt class=\"fix\">Waived</dt><dd>by {}</dd>", finding.waiver);
  return Fill(R"(<div class="finding {}{}"><p class="over">{}{}<small>{}</small></p>)"
              "<h4>{}</h4><dl>{}</dl></div>\n",
              Tone(finding.verdict), waived ? " waived" : "", heading,
              waived ? Fill(" <span class=\"tag\">waived</span>") : Markup(), finding.id, message,
              rows);
}

Markup Breaches(const PackResult& pack, const std::string& anchor, Records& records) {
  return Cards(pack, true, anchor, records);
}

Markup Doubts(const PackResult& pack, const std::string& anchor, Records& records) {
  return Cards(pack, false, anchor, records);
}

}  // namespace evpack::reports::html
