// Findings, each with its path, its processes, its records and its fix.
#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "reports/html/parts.h"

namespace evpack::reports::html {
namespace {

using verifier::Finding;
using verifier::Obligation;
using verifier::PackResult;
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
                    i + 1 == steps.size() ? steps[i] : verifier::Excerpt(steps[i], 120));
    }
  }
  return chain;
}

// A fix sets what to type between backticks.
Markup WithCode(std::string_view fix) {
  const std::string text = verifier::Excerpt(fix, 600);
  const std::vector<std::string_view> pieces = Split(text, '`');
  if (pieces.size() % 2 == 0 || pieces.size() > kMostSteps) return Fill("{}", text);
  Markup markup;
  for (size_t i = 0; i < pieces.size(); ++i)
    markup += i % 2 == 0 ? Fill("{}", pieces[i]) : Fill("<code>{}</code>", pieces[i]);
  return markup;
}

// Several obligations often lack the same thing, which then has one card.
class Cards {
 public:
  Cards(const PackResult& pack, const std::string& anchor) : pack_(pack), anchor_(anchor) {}

  void Add(const Obligation& obligation, Verdict verdict) {
    const bool control = std::ranges::count(pack_.controls, obligation.id, &Obligation::id) > 0;
    for (size_t i = 0; i < obligation.findings.size(); ++i) {
      const Finding& finding = obligation.findings[i];
      if (finding.verdict != verdict || IsPointer(finding)) continue;
      if (i >= verifier::kDetailedFindings) {
        ++left_out_;
        continue;
      }
      auto card = std::ranges::find_if(cards_, [&](const Card& other) {
        const Finding& said = *other.finding;
        return std::tie(said.message, said.path, said.fix, said.records, said.waiver) ==
               std::tie(finding.message, finding.path, finding.fix, finding.records,
                        finding.waiver);
      });
      if (card == cards_.end()) {
        const std::string_view word = control ? ControlName(verdict) : Name(verdict);
        card = cards_.insert(card, {&finding, Badge(verdict, word)});
      }
      card->heading += Fill(R"( <a href="#{}-{}"><b>{}</b> {}</a>)", anchor_, obligation.id,
                            control ? "Control" : obligation.id, obligation.title);
      card->ids += finding.id + " ";
    }
  }

  // All but whether the pack is whole.
  void AddRest(Verdict verdict) {
    for (size_t i = 1; i < pack_.preconditions.size(); ++i) Add(pack_.preconditions[i], verdict);
    for (const verifier::Claim& claim : pack_.claims) {
      for (const Obligation& obligation : claim.obligations) Add(obligation, verdict);
    }
    for (const Obligation& control : pack_.controls) Add(control, verdict);
  }

  Markup Write(Records& records) const {
    Markup all;
    size_t shown = 0;
    for (; shown < cards_.size() && all.size() < kFindingsBudget; ++shown) {
      Finding finding = *cards_[shown].finding;
      finding.id = Trim(cards_[shown].ids);
      Markup facts;
      if (!finding.records.empty()) {
        facts = Fill("<dt>Records</dt><dd>{}</dd>",
                     records.Links(finding.records, finding.verdict == Verdict::kRefuted));
      }
      all += FindingCard(finding, cards_[shown].heading, facts);
    }
    return Fill("{}{}", all, LeftOut(left_out_ + cards_.size() - shown, "finding", kSeeJson));
  }

 private:
  struct Card {
    const Finding* finding;
    Markup heading;
    std::string ids;
  };

  const PackResult& pack_;
  const std::string& anchor_;
  std::vector<Card> cards_;
  uint64_t left_out_ = 0;
};

}  // namespace

bool IsPointer(const Finding& finding) {
  return finding.fix.starts_with("see ") && finding.waiver.empty();
}

Markup ProcessChain(const std::vector<std::string>& programs) { return Steps(programs, "›"); }

Markup FindingCard(const Finding& finding, const Markup& heading, const Markup& facts) {
  Markup rows;
  if (!finding.path.empty()) rows += Fill("<dt>Path</dt><dd>{}</dd>", Steps(finding.path, "→"));
  if (!finding.processes.empty())
    rows += Fill("<dt>Processes</dt><dd>{}</dd>", ProcessChain(finding.processes));
  rows += facts;
  rows += Fill("<dt class=\"fix\">Fix</dt><dd>{}</dd>", WithCode(finding.fix));
  const bool waived = !finding.waiver.empty();
  if (waived) rows += Fill("<dt class=\"fix\">Waived</dt><dd>by {}</dd>", finding.waiver);
  return Fill(R"(<div class="finding {}{}"><p class="over">{}{}<small>{}</small></p>)"
              "<h4>{}</h4><dl>{}</dl></div>\n",
              Tone(finding.verdict), waived ? " waived" : "", heading,
              waived ? Fill(" <span class=\"tag\">waived</span>") : Markup(), finding.id,
              finding.message, rows);
}

Markup Breaches(const PackResult& pack, const std::string& anchor, Records& records) {
  Cards cards(pack, anchor);
  for (const Verdict verdict : {Verdict::kRefuted, Verdict::kUnproven})
    cards.Add(pack.preconditions.front(), verdict);
  cards.AddRest(Verdict::kRefuted);
  return cards.Write(records);
}

Markup Doubts(const PackResult& pack, const std::string& anchor, Records& records) {
  Cards cards(pack, anchor);
  cards.AddRest(Verdict::kUnproven);
  return cards.Write(records);
}

}  // namespace evpack::reports::html
