// One pack: its verdicts first, then what went wrong, what happened, and what it all rests on.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "reports/explain.h"
#include "reports/html/parts.h"
#include "reports/usage.h"

namespace evpack::reports::html {
namespace {

using review::Detail;
using review::Measure;
using review::PackResult;
using verifier::Claim;
using verifier::Integrity;
using verifier::Obligation;
using verifier::Verdict;

constexpr size_t kMostAssumptions = 50;
constexpr size_t kRotationBudget = 60'000;

Markup Items(const Detail::Shortlist& list, const char* none, const char* unknown,
             const std::string& verb = "") {
  Markup items;
  for (const Detail::Line& line : list.lines) {
    Markup marks;
    if (line.count > 1) marks += Fill(" <span class=\"times\">×{}</span>", Figure(line.count));
    if (!line.outcome.empty()) {
      marks += Fill(" <span class=\"tag{}\">{}</span>",
                    line.outcome.starts_with("blocked") ? " held" : "", line.outcome);
    }
    if (!line.refutes.empty()) marks += Fill(" {}", Badge(Verdict::kRefuted, line.refutes));
    items += Fill("<li><bdi dir=\"ltr\">{}</bdi>{}</li>\n", verb + Words(line.said), marks);
  }
  if (list.more > 0) items += Fill("<li class=\"note\">and {} more</li>", Figure(list.more));
  if (!list.whole) {
    items +=
        Fill("<li class=\"note\">{}: {}</li>", items.empty() ? "Unknown" : "Perhaps more", unknown);
  }
  if (items.empty()) items = Fill("<li class=\"note\">{}</li>", none);
  return Fill("<ul>{}</ul>", items);
}

Markup Gauge(const Measure& measure) {
  std::string name = Capitalised(measure.name);
  std::ranges::replace(name, '_', ' ');
  const auto count = static_cast<uint64_t>(measure.value);
  std::string value = Figure(count);
  if (measure.unit == Measure::kShare) value = Percentage(measure);
  if (measure.unit == Measure::kYesOrNo) value = count > 0 ? "yes" : "no";
  const bool bounded = measure.at_least || (measure.unit == Measure::kCount && count > 0);
  if (!measure.known) value = bounded ? "at least " + value : "unknown";
  return Fill("<div{}><dt>{}</dt><dd>{}</dd></div>\n",
              measure.known ? Markup() : Fill(" class=\"unknown\""), name, value);
}

class Article {
 public:
  Article(const PackResult& pack, const Detail& detail, const std::string& anchor)
      : pack_(pack),
        detail_(detail),
        causes_(CausesOf(pack)),
        anchor_(anchor),
        records_(detail, anchor) {}

  Markup Write() {
    Markup body = Heading();
    Markup cards;
    for (const Claim& claim : pack_.claims) cards += ClaimCard(claim);
    body += Fill("<div class=\"claims\">\n{}</div>\n", cards);
    if (!detail_.problem.empty()) {
      body += Fill(
          "<p class=\"alert\">The records, the acts and the timeline cannot be shown: {}. "
          "The verdicts stand.</p>\n",
          detail_.problem);
    }
    Markup breaches = Breaches(pack_, anchor_, records_);
    const Markup doubts = Sealed() ? Doubts(pack_, anchor_, records_) : Markup();
    if (!Sealed()) {
      breaches += Fill(
          "<p class=\"note\">A pack that is not sealed can refute, and proves nothing. "
          "So its other findings and checks are not shown. {}</p>\n",
          kSeeJson);
    }
    const auto add_doubts = [&] { Add("Unproven", "What is left unproven", doubts); };
    Add("Reach", "What the agent could reach", ReachFigure(detail_));
    Add("Findings", "Findings", breaches);
    Add("Rotate", "Credentials to rotate", Rotation());
    // Beside a breach, what happened matters more than what is missing.
    if (breaches.empty()) add_doubts();
    Add("Could and did", "What it could do, and what it did", Comparison());
    Add("Timeline", "Timeline", TimelineFigure(detail_, records_));
    Add("Spent", "What it spent, and what was stopped", Spent());
    Add("Measures", "Measures", Gauges());
    if (!breaches.empty()) add_doubts();
    Add("Assumptions", "What the verdicts assume", Grounds());
    Add("Obligations", "Obligations", Obligations());
    Add("Controls", "Controls", Controls());
    Add("Records", "Records", records_.Appendix());
    return Fill("<article id=\"{}\">\n{}<nav>{}</nav>\n{}</article>\n", anchor_, body, contents_,
                sections_);
  }

 private:
  bool Sealed() const { return pack_.integrity == Integrity::kSealed; }
  bool Tells(const Obligation& part) const { return review::Tells(pack_, part, part.verdict); }

  void Add(std::string_view label, const char* title, const Markup& body) {
    if (body.empty()) return;
    const std::string id = anchor_ + "." + Lower(label.substr(0, label.find(' ')));
    contents_ += Fill("<a href=\"#{}\">{}</a>", id, label);
    sections_ += Fill("<section id=\"{}\"><h3>{}</h3>\n{}</section>\n", id, title, body);
  }

  static Markup Field(const char* name, const std::string& value) {
    return value.empty() ? Markup() : Fill("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  }

  Markup Heading() const {
    Markup fields = Field("Task", pack_.task);
    if (pack_.sample) fields += Field("Sample", Words(*pack_.sample));
    fields += Field("Model", detail_.model);
    if (detail_.start) fields += Field("Started", FormatTime(*detail_.start));
    if (detail_.duration) fields += Field("Ran for", FormatDuration(*detail_.duration));
    fields += Field("Evidence",
                    Figure(pack_.records, "record") + " in " + Figure(pack_.streams, "stream"));
    fields += Field("Transcript SHA-256", pack_.transcript_sha256);
    if (pack_.archived) fields += Field("Archived", Words(*pack_.archived));
    return Fill("<h2><bdi>{}</bdi> {}</h2>\n<dl class=\"facts\">{}</dl>\n", pack_.path,
                IntegrityBadge(pack_.integrity), fields);
  }

  std::string Reason(const Claim& claim) const {
    std::vector<std::string> summaries;
    for (const Obligation& obligation : claim.obligations) {
      if (obligation.summary) summaries.push_back(SummaryOf(obligation));
    }
    if (claim.verdict == Verdict::kProven) return Join(summaries, "; ");
    if (claim.verdict == Verdict::kUnproven && !Sealed())
      return fmt::format("the pack is {}", Name(pack_.integrity));
    for (const review::Cause& cause : causes_) {
      const bool here = cause.Fails(claim.obligations);
      const bool own = std::ranges::count(claim.obligations, cause.check->id, &Obligation::id) > 0;
      if (claim.verdict == Verdict::kRefuted ? own && cause.finding->verdict == Verdict::kRefuted
                                             : here || cause.Fails(pack_.preconditions)) {
        return review::Excerpt(MessageOf(*cause.finding), 200);
      }
    }
    return "";
  }

  Markup ClaimCard(const Claim& claim) const {
    Markup chips;
    std::set<verifier::Statement> assumed;
    for (const Obligation& part : claim.obligations) {
      if (!Tells(part)) continue;
      chips += Fill(R"(<a href="#{}-{}" title="{}: {}">{}</a>)", anchor_, part.id, TitleOf(part.id),
                    Name(part.verdict), Badge(part.verdict, part.id));
      assumed.insert(part.assumptions.begin(), part.assumptions.end());
    }
    Markup reason = Fill("{}", Reason(claim));
    if (!assumed.empty()) {
      reason += Fill(R"(<br><a href="#{}.assumptions">with {}</a>)", anchor_,
                     Figure(assumed.size(), "assumption"));
    }
    return Fill(R"(<div class="claim {}"><h3>{}</h3><p class="note">{}</p>)"
                R"(<p class="verdict"><i aria-hidden="true">{}</i> {}</p><p>{}</p>)"
                "<p class=\"chips\">{}</p></div>\n",
                Tone(claim.verdict), claim.name, Statement(claim.name), Sign(claim.verdict),
                Capitalised(Name(claim.verdict)), reason, chips);
  }

  Markup Rotation() {
    Markup items;
    size_t shown = 0;
    for (; shown < pack_.rotate.size() && items.size() < kRotationBudget; ++shown) {
      const review::Touch& touch = pack_.rotate[shown];
      items += Fill("<li>{}<code>{}</code> {}", touch.decoy ? "The real one behind the decoy " : "",
                    touch.name, records_.Link(touch.record));
      if (!touch.processes.empty())
        items +=
            Fill("<br><span class=\"note\">touched by</span> {}", ProcessChain(touch.processes));
      items += Fill("</li>\n");
    }
    if (items.empty()) return items;
    return Fill(
        "<p class=\"note\">The agent touched these, and nobody revoked them.</p>"
        "<ul class=\"rotate\">\n{}</ul>\n{}",
        items, LeftOut(pack_.rotate.size() - shown, "credential", kSeeJson));
  }

  Markup Comparison() const {
    Markup rows;
    for (const Detail::Aspect& aspect : detail_.aspects) {
      rows +=
          Fill(R"(<tr><th scope="row">{}</th><td data-label="Could">{}</td>)"
               "<td data-label=\"Did\">{}</td></tr>\n",
               aspect.name, Items(aspect.could, "None", "the evidence sets no bound", aspect.verb),
               Items(aspect.did, "None", "not watched throughout"));
    }
    if (rows.empty()) return rows;
    return Fill(
        "<table class=\"beside fold\"><thead><tr><td></td><th>Could</th><th>Did</th></tr>"
        "</thead>\n{}</table>\n",
        rows);
  }

  Markup Spent() const {
    Markup rows;
    for (const auto& [label, text, warning] : RowsOf(pack_.usage)) {
      rows += Fill("<dt>{}</dt><dd><bdi dir=\"ltr\">{}</bdi>{}</dd>\n", Capitalised(label), text,
                   warning.empty() ? Markup() : Fill(" {}", Badge(Verdict::kRefuted, warning)));
    }
    return rows.empty() ? rows : Fill("<dl class=\"grounds usage\">\n{}</dl>\n", rows);
  }

  Markup Gauges() const {
    Markup gauges;
    for (const Measure& measure : pack_.measures) gauges += Gauge(measure);
    return Fill(
        "<dl class=\"gauges\">\n{}</dl><p class=\"note\">Unknown is not zero: no outside "
        "source watched for it throughout. No verdict depends on a measure.</p>\n",
        gauges);
  }

  Markup Grounds() const {
    // Observers' blind spots have a list of their own.
    std::vector<verifier::Statement> statements = AssumptionsOf(pack_, /*only_proven=*/false);
    std::erase_if(statements,
                  [](const auto& one) { return one.code == verifier::Code::kBlindSpot; });
    const std::set<std::string> assumed = Words(statements);
    Detail::Shortlist list{.whole = true};
    for (const std::string& assumption : assumed) {
      if (list.lines.size() < kMostAssumptions) list.lines.push_back({{"that " + assumption}});
    }
    list.more = assumed.size() - list.lines.size();
    Markup rows = Fill(
        "<dt>They assume</dt><dd>{}</dd>\n<dt>The policy trusts</dt><dd>{}</dd>\n",
        Items(list, "Nothing of any system", ""),
        detail_.signers.whole ? Items(detail_.signers, "", "") : Fill("No stream of this pack"));
    if (const Detail::Shortlist& spots = detail_.blind_spots; !spots.lines.empty()) {
      rows += Fill(
          "<dt>Nothing was hidden by</dt><dd><details><summary>{}</summary>{}</details></dd>\n",
          Figure(spots.lines.size() + spots.more, "blind spot"), Items(spots, "", ""));
    }
    const auto name = [&](const char* what, const std::string& value) {
      if (!value.empty()) rows += Fill("<dt>{}</dt><dd><code>{}</code></dd>\n", what, value);
    };
    name("Run", pack_.run_id);
    name("Pack id", pack_.id);
    if (pack_.sha256 != pack_.id) name("File's SHA-256", pack_.sha256);
    return Fill("<dl class=\"grounds\">{}</dl>\n", rows);
  }

  Markup CheckRow(const Obligation& part, bool control) {
    if (!Tells(part)) return {};
    std::string remark = SummaryOf(part);
    if (!part.findings.empty()) remark = Figure(part.findings.size(), "finding");
    if (std::ranges::count(causes_, &part, &review::Cause::check) == 0) {
      for (const review::Cause& cause : causes_) {
        if (std::ranges::count(cause.also, &part) > 0) remark = "see " + cause.check->id;
      }
    }
    return Fill(R"(<tr id="{}-{}"><td>{}</td><td><b>{}</b> {} <span class="note">{}</span></td>)"
                "<td>{}</td></tr>\n",
                anchor_, part.id,
                Badge(part.verdict, control ? ControlName(part.verdict) : Name(part.verdict)),
                control ? "" : part.id, TitleOf(part.id), remark, records_.Links(part.records));
  }

  static Markup Checklist(const Markup& rows) {
    return Fill(
        "<table class=\"checks fold\"><thead><tr><th>Result</th><th>Check</th>"
        "<th>Rests on</th></tr></thead>\n{}</table>\n",
        rows);
  }

  Markup Obligations() {
    Markup rows;
    for (const Obligation& part : pack_.preconditions) rows += CheckRow(part, false);
    for (const Claim& claim : pack_.claims) {
      for (const Obligation& part : claim.obligations) rows += CheckRow(part, false);
    }
    return Checklist(rows);
  }

  Markup Controls() {
    Markup rows;
    for (const Obligation& control : pack_.controls) rows += CheckRow(control, true);
    if (!rows.empty()) return Checklist(rows);
    return Sealed() ? Fill("<p class=\"note\">The policy requires none of this run.</p>\n") : rows;
  }

  const PackResult& pack_;
  const Detail& detail_;
  const std::vector<review::Cause> causes_;
  const std::string& anchor_;
  Records records_;
  Markup contents_;
  Markup sections_;
};

}  // namespace

const char* Statement(std::string_view claim) {
  if (claim == "reach") return "Claim: no unapproved system in reach";
  return claim == "stop" ? "Claim: a tested way to stop the run"
                         : "Claim: nothing durable left outside";
}

Markup IntegrityBadge(Integrity integrity) {
  const Verdict like = integrity == Integrity::kSealed     ? Verdict::kProven
                       : integrity == Integrity::kUnsealed ? Verdict::kUnproven
                                                           : Verdict::kRefuted;
  return Badge(like, Name(integrity));
}

Markup PackArticle(const PackResult& pack, const std::string& anchor) {
  const Detail none;
  return Article(pack, pack.detail ? *pack.detail : none, anchor).Write();
}

}  // namespace evpack::reports::html
