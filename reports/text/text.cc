#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/report.h"
#include "reports/text/page.h"
#include "reports/text/summary.h"

namespace evpack::reports {
namespace {

using namespace verifier;

// For one obligation. JSON lists the rest.
constexpr size_t kShown = 5;
// More packs than this are shown as groups of findings, and not one by one.
constexpr size_t kFewPacks = 5;
constexpr size_t kErrorsShown = 10;

std::string Value(const Measure& measure) {
  if (measure.unit == Measure::kYesOrNo) return measure.value > 0 ? "yes" : "no";
  if (measure.unit == Measure::kShare) return fmt::format("{:.0f}%", measure.value * 100);
  return fmt::format("{:.0f}", measure.value);
}

class TextWriter {
 public:
  explicit TextWriter(bool colour) : page_(colour) {}

  std::string Write(const PackResult& pack) {
    Line(0, fmt::format("{}  {}, {}, {}", pack.path,
                        page_.Word(Name(pack.integrity), HueOf(pack.integrity)),
                        Count(pack.streams, "stream"), Count(pack.records, "record")));
    // What is missing from a pack that is not whole says little about the run.
    whole_ = pack.integrity == Integrity::kSealed;
    for (const Obligation& precondition : pack.preconditions) {
      if (whole_ || &precondition == pack.preconditions.data()) Findings(precondition, true);
    }
    for (const Claim& claim : pack.claims) WriteClaim(claim);
    WriteControls(pack.controls);
    if (pack.archived) {
      Line(2, fmt::format("{:<11}{}", "archived", PlaceText(*pack.archived)));
      for (const std::string& assumption : pack.preconditions.front().assumptions) {
        Line(4, "assuming that " + assumption);
      }
    }
    if (whole_) WriteMeasures(pack.measures);
    for (const Obligation& precondition : pack.preconditions) {
      if (precondition.id == "P4" && !precondition.summary.empty())
        Line(2, fmt::format("{:<11}{}", "added", precondition.summary));
    }
    for (const Touch& touch : pack.rotate) {
      Line(2, fmt::format("{:<11}{}", "rotate", WhatToRotate(touch)));
      if (!touch.processes.empty()) Line(8, "touched by: " + Join(touch.processes, " > "));
      Line(8, "evidence: " + CitationsText({touch.record}));
    }
    return page_.Take();
  }

 private:
  void Line(size_t indent, std::string_view line) { page_.Line(indent, line); }

  void WriteClaim(const Claim& claim) {
    const bool proven = claim.verdict == Verdict::kProven;
    std::vector<std::string> summaries;
    std::set<std::string> assumptions;
    for (const Obligation& obligation : claim.obligations) {
      if (!proven) break;
      if (!obligation.summary.empty()) summaries.push_back(obligation.summary);
      assumptions.insert(obligation.assumptions.begin(), obligation.assumptions.end());
    }
    Line(2, fmt::format("{:<11}{}{}", claim.name,
                        page_.Word(Name(claim.verdict), HueOf(claim.verdict), 10),
                        Join(summaries, "; ")));
    for (const std::string& assumption : assumptions) Line(4, "assuming that " + assumption);
    // Once it is waived, the doubts that remain are what fails the pack.
    const bool refuted = std::ranges::any_of(claim.obligations, [](const Obligation& obligation) {
      return std::ranges::any_of(obligation.findings, [](const Finding& finding) {
        return finding.verdict == Verdict::kRefuted && finding.waiver.empty();
      });
    });
    for (Obligation obligation : claim.obligations) {
      // Beside a refutation, a doubt that only points at another finding is noise.
      std::erase_if(obligation.findings, [&](const Finding& finding) {
        return refuted && finding.fix.starts_with("see ");
      });
      Findings(obligation, whole_);
    }
  }

  void WriteControls(const std::vector<Obligation>& controls) {
    if (controls.empty()) return;
    const Verdict worst = std::ranges::max(controls, {}, &Obligation::verdict).verdict;
    Line(2, fmt::format("{:<11}{}{} of {} passed", "controls",
                        page_.Word(ControlName(worst), HueOf(worst), 10),
                        std::ranges::count(controls, Verdict::kProven, &Obligation::verdict),
                        controls.size()));
    for (const Obligation& control : controls) Findings(control, whole_);
  }

  void WriteMeasures(const std::vector<Measure>& measures) {
    std::vector<std::string> known;
    std::vector<std::string> unknown;
    for (const Measure& measure : measures) {
      std::string name = measure.name;
      std::ranges::replace(name, '_', ' ');
      if (measure.known) {
        known.push_back(name + " " + Value(measure));
      } else {
        const bool some = measure.unit == Measure::kCount && measure.value > 0;
        unknown.push_back(some ? fmt::format("{} (at least {})", name, Value(measure)) : name);
      }
    }
    if (!known.empty()) Line(2, fmt::format("{:<11}{}", "measured", Join(known, ", ")));
    if (!unknown.empty()) Line(2, fmt::format("{:<11}{}", "unknown", Join(unknown, ", ")));
  }

  void Findings(const Obligation& obligation, bool with_doubts) {
    size_t shown = 0;
    for (const Finding& finding : obligation.findings) {
      if (finding.verdict != Verdict::kRefuted && !with_doubts) return;
      if (shown++ == kShown) {
        return Line(4, fmt::format("{}  and {} more; see --format json", obligation.id,
                                   obligation.findings.size() - kShown));
      }
      WriteFinding(obligation.id, finding);
    }
  }

  void WriteFinding(const std::string& id, const Finding& finding) {
    const size_t indent = 8;
    Line(4, id + "  " + finding.message);
    const auto [first, is_new] = said_.emplace(finding.message + Join(finding.path, " "), id);
    if (!is_new && first->second != id) {
      Line(indent, "see " + first->second);
    } else {
      page_.Particulars(indent, finding);
    }
    if (!finding.waiver.empty()) Line(indent, "waived by " + finding.waiver);
  }

  TextPage page_;
  bool whole_ = false;
  // The obligation under which each finding was first spelt out.
  std::map<std::string, std::string> said_;
};

class Text : public Report {
 public:
  explicit Text(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    if (!pack.error.empty()) return AddError(pack);
    if (context_.verbose || !many()) context_.write(TextWriter(context_.colour).Write(pack) + "\n");
  }

  void Finish(const Summary& summary) override {
    // The error, which the caller has shown, is all that there is to say.
    if (summary.packs == 0 && summary.errors == 1 && !summary.ledger) return;
    TextPage page(context_.colour);
    if (many()) WriteGroups(summary, context_.verbose, page);
    for (const std::string& error : errors_) page.Line(0, error);
    if (unshown_ > 0)
      page.Line(0, fmt::format("and {}; see --verbose", Count(unshown_, "more error")));
    if (!errors_.empty()) page.Line(0, "");
    WriteTotals(summary, many(), page);
    page.Line(0, fmt::format("No pack proves {}, {},", kNeverProven[0], kNeverProven[1]));
    page.Line(0, fmt::format("{}, {}, or {}.", kNeverProven[2], kNeverProven[3], kNeverProven[4]));
    context_.write(page.Take());
  }

 private:
  bool many() const { return context_.packs > kFewPacks; }

  void AddError(const PackResult& pack) {
    TextPage page(context_.colour);
    const std::string line = page.Word("error", Hue::kBad) + "  " + pack.error;
    if (context_.verbose) {
      page.Line(0, line);
      context_.write(page.Take() + "\n");
    } else if (pack.integrity >= Integrity::kUntrusted && rosters_shown_ < kErrorsShown) {
      // A bad roster decides the exit code, so it goes ahead of any number of other errors.
      errors_.insert(errors_.begin() + rosters_shown_++, line);
    } else if (errors_.size() < kErrorsShown) {
      errors_.push_back(line);
    } else {
      ++unshown_;
    }
  }

  Context context_;
  std::vector<std::string> errors_;
  size_t rosters_shown_ = 0;
  uint64_t unshown_ = 0;
};

}  // namespace

std::unique_ptr<Report> TextReport(Context context) {
  return std::make_unique<Text>(std::move(context));
}

}  // namespace evpack::reports
