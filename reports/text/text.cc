#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "reports/report.h"
#include "reports/text/page.h"
#include "reports/text/summary.h"
#include "reports/usage.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

// For one obligation. JSON lists the rest.
constexpr size_t kShown = 5;
// More packs than this are shown as groups of findings, and not one by one.
constexpr size_t kFewPacks = 5;
constexpr size_t kErrorsShown = 10;

std::string Value(const Measure& measure) {
  if (measure.unit == Measure::kYesOrNo) return measure.value > 0 ? "yes" : "no";
  if (measure.unit == Measure::kShare) return Percentage(measure);
  return fmt::format("{:.0f}", measure.value);
}

// Most obligations make these, so they stand once, below the claims.
bool IsShared(const Statement& assumption) {
  return assumption.code == Code::kBlindSpot || assumption.code == Code::kRunsAlone;
}

class TextWriter {
 public:
  TextWriter(const PackResult& pack, bool colour)
      : pack_(pack), causes_(CausesOf(pack)), page_(colour) {}

  std::string Write() {
    Line(0, fmt::format("{}  {}, {}, {}", pack_.path,
                        page_.Word(Name(pack_.integrity), HueOf(pack_.integrity)),
                        Count(pack_.streams, "stream"), Count(pack_.records, "record")));
    if (pack_.sample) Row("sample", Words(*pack_.sample));
    if (!pack_.transcript_sha256.empty()) Row("transcript", "sha256:" + pack_.transcript_sha256);
    WriteFindings(pack_.preconditions);
    for (const Claim& claim : pack_.claims) WriteClaim(claim);
    WriteSharedAssumptions();
    WriteControls(pack_.controls);
    if (pack_.archived) {
      Row("archived", Words(*pack_.archived));
      WriteAssumptions(pack_.preconditions);
    }
    for (const auto& [label, text, warning] : RowsOf(pack_.usage))
      Row(label, warning.empty() ? text : text + "  " + page_.Word(warning, Hue::kBad));
    if (pack_.integrity == Integrity::kSealed) WriteMeasures(pack_.measures);
    for (const Obligation& precondition : pack_.preconditions) {
      if (precondition.summary) Row("added", SummaryOf(precondition));
    }
    for (const Touch& touch : pack_.rotate) {
      Row("rotate", Words(WhatToRotate(touch)));
      if (!touch.processes.empty()) Line(8, "touched by: " + Join(touch.processes, " > "));
      Line(8, "evidence: " + CitationsText({touch.record}));
    }
    return page_.Take();
  }

 private:
  void Line(size_t indent, std::string_view line) { page_.Line(indent, line); }
  void Row(std::string_view label, std::string_view text) {
    Line(2, fmt::format("{:<11}{}", label, text));
  }

  void WriteAssumptions(const std::vector<Obligation>& checks) {
    std::set<std::string> assumptions;
    for (const Obligation& check : checks) {
      for (const Statement& assumption : check.assumptions) {
        if (!IsShared(assumption)) assumptions.insert(Words(assumption));
      }
    }
    for (const std::string& assumption : assumptions) Line(4, "assuming that " + assumption);
  }

  void WriteSharedAssumptions() {
    const Argument* source = nullptr;
    const std::vector<Statement> assumptions = AssumptionsOf(pack_, /*only_proven=*/true);
    for (const Statement& assumption : assumptions) {
      if (assumption.code == Code::kRunsAlone) Row("assuming", "that " + Words(assumption));
      if (assumption.code != Code::kBlindSpot) continue;
      if (source == nullptr || *source != assumption.arguments.at(0)) {
        source = &assumption.arguments.at(0);
        Row("assuming", "that these blind spots of " + Printable(source->text) + " hid nothing:");
      }
      Line(15, Printable(assumption.arguments.at(1).text));
    }
  }

  // "see R2", if some of these checks fail for what is shown under another.
  std::string Elsewhere(const std::vector<Obligation>& checks) const {
    std::vector<std::string> ids;
    for (const Cause& cause : causes_) {
      const std::string& id = cause.check->id;
      if (cause.Fails(checks) && std::ranges::count(checks, id, &Obligation::id) == 0 &&
          std::ranges::count(ids, id) == 0) {
        ids.push_back(id);
      }
    }
    return ids.empty() ? "" : "see " + Join(ids, ", ");
  }

  void WriteClaim(const Claim& claim) {
    const bool proven = claim.verdict == Verdict::kProven;
    std::vector<std::string> summaries;
    for (const Obligation& obligation : claim.obligations) {
      if (obligation.summary) summaries.push_back(SummaryOf(obligation));
    }
    Row(claim.name, page_.Word(Name(claim.verdict), HueOf(claim.verdict), 10) +
                        (proven                                ? Join(summaries, "; ")
                         : claim.verdict == Verdict::kUnproven ? Elsewhere(claim.obligations)
                                                               : ""));
    if (proven) WriteAssumptions(claim.obligations);
    WriteFindings(claim.obligations);
  }

  void WriteControls(const std::vector<Obligation>& controls) {
    if (controls.empty()) return;
    const Verdict worst = std::ranges::max(controls, {}, &Obligation::verdict).verdict;
    Row("controls",
        fmt::format("{}{} of {} passed", page_.Word(ControlName(worst), HueOf(worst), 10),
                    std::ranges::count(controls, Verdict::kProven, &Obligation::verdict),
                    controls.size()));
    WriteFindings(controls);
  }

  void WriteMeasures(const std::vector<Measure>& measures) {
    std::vector<std::string> known;
    std::vector<std::string> unknown;
    for (const Measure& measure : measures) {
      std::string name = measure.name;
      std::ranges::replace(name, '_', ' ');
      if (measure.known) {
        known.push_back(name + " " + Value(measure));
      } else if (measure.at_least) {
        known.push_back(name + " at least " + Value(measure));
      } else {
        const bool some = measure.unit == Measure::kCount && measure.value > 0;
        unknown.push_back(some ? fmt::format("{} (at least {})", name, Value(measure)) : name);
      }
    }
    if (!known.empty()) Row("measured", Join(known, ", "));
    if (!unknown.empty()) Row("unknown", Join(unknown, ", "));
  }

  void WriteFindings(const std::vector<Obligation>& checks) {
    for (const Obligation& check : checks) {
      size_t count = 0;
      for (const Cause& cause : causes_) {
        if (cause.check != &check || ++count > kShown) continue;
        Line(4, check.id + "  " + MessageOf(*cause.finding));
        page_.Particulars(8, *cause.finding, cause.AlsoIds());
        if (!cause.finding->waiver.empty()) Line(8, "waived by " + cause.finding->waiver);
      }
      if (count > kShown)
        Line(4, fmt::format("{}  and {} more; see --format json", check.id, count - kShown));
    }
  }

  const PackResult& pack_;
  const std::vector<Cause> causes_;
  TextPage page_;
};

class Text : public Report {
 public:
  explicit Text(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    if (!pack.error.empty()) return AddError(pack);
    if (context_.verbose || !many())
      context_.write(TextWriter(pack, context_.colour).Write() + "\n");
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
    const std::string line = page.Word("error", Hue::kBad) + "  " + ErrorOf(pack);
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
