#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "reports/report.h"

namespace evpack::reports {
namespace {

using namespace verifier;

// For one obligation. JSON lists the rest.
constexpr size_t kShown = 5;

std::string Loud(std::string_view word, bool loud) {
  std::string text(word);
  for (char& c : text) c = loud ? static_cast<char>(std::toupper(c)) : c;
  return text;
}

// "harness#14, #17, proxy#3".
std::string Citations(const std::vector<Citation>& records) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < records.size(); ++i) {
    const bool same = i > 0 && records[i - 1].stream == records[i].stream;
    parts.push_back(fmt::format("{}#{}", same ? "" : records[i].stream, records[i].index));
  }
  return Join(parts, ", ");
}

std::string Value(const Measure& measure) {
  if (measure.unit == Measure::kYesOrNo) return measure.value > 0 ? "yes" : "no";
  if (measure.unit == Measure::kShare) return fmt::format("{:.0f}%", measure.value * 100);
  return fmt::format("{:.0f}", measure.value);
}

class TextWriter {
 public:
  std::string Write(const PackResult& pack) {
    Line(0, fmt::format("{}  {}, {}, {}", pack.path,
                        Loud(Name(pack.integrity), pack.integrity != Integrity::kSealed),
                        Count(pack.streams, "stream"), Count(pack.records, "record")));
    // What is missing from a pack that is not whole says little about the run.
    whole_ = pack.integrity == Integrity::kSealed;
    for (const Obligation& precondition : pack.preconditions) {
      if (whole_ || &precondition == pack.preconditions.data()) Findings(precondition, true);
    }
    for (const Claim& claim : pack.claims) WriteClaim(claim);
    WriteControls(pack.controls);
    if (whole_) WriteMeasures(pack.measures);
    for (const Touch& touch : pack.rotate) {
      Line(2, fmt::format("{:<11}{}{}", "rotate",
                          touch.decoy ? "the real credential behind the decoy " : "", touch.name));
      if (!touch.processes.empty()) Line(8, "touched by: " + Join(touch.processes, " > "));
      Line(8, "evidence: " + Citations({touch.record}));
    }
    return std::move(text_);
  }

 private:
  void Line(size_t indent, std::string_view line) {
    text_.append(indent, ' ').append(Trim(line)).append("\n");
  }

  void WriteClaim(const Claim& claim) {
    const bool proven = claim.verdict == Verdict::kProven;
    std::vector<std::string> summaries;
    std::set<std::string> assumptions;
    for (const Obligation& obligation : claim.obligations) {
      if (!proven) break;
      if (!obligation.summary.empty()) summaries.push_back(obligation.summary);
      assumptions.insert(obligation.assumptions.begin(), obligation.assumptions.end());
    }
    Line(2, fmt::format("{:<11}{:<10}{}", claim.name, Loud(Name(claim.verdict), !proven),
                        Join(summaries, "; ")));
    for (const std::string& assumption : assumptions) Line(4, "assuming that " + assumption);
    for (Obligation obligation : claim.obligations) {
      // Beside a refutation, a doubt that only points at another finding is noise.
      std::erase_if(obligation.findings, [&](const Finding& finding) {
        return claim.verdict == Verdict::kRefuted && finding.fix.starts_with("see ");
      });
      Findings(obligation, whole_);
    }
  }

  void WriteControls(const std::vector<Obligation>& controls) {
    if (controls.empty()) return;
    const Verdict worst = std::ranges::max(controls, {}, &Obligation::verdict).verdict;
    Line(2, fmt::format("{:<11}{:<10}{} of {} passed", "controls",
                        Loud(ControlName(worst), worst != Verdict::kProven),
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
      if (!finding.path.empty()) Line(indent, Join(finding.path, " -> "));
      if (!finding.processes.empty()) Line(indent, "by: " + Join(finding.processes, " > "));
      if (!finding.records.empty()) Line(indent, "evidence: " + Citations(finding.records));
      Line(indent, "fix: " + finding.fix);
    }
    if (!finding.waiver.empty()) Line(indent, "waived by " + finding.waiver);
  }

  std::string text_;
  bool whole_ = false;
  // The obligation under which each finding was first spelt out.
  std::map<std::string, std::string> said_;
};

class Text : public Report {
 public:
  explicit Text(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    if (!pack.error.empty()) return;
    context_.write(TextWriter().Write(pack) + "\n");
    any_ = true;
  }
  void Finish(const Summary& /*summary*/) override {
    if (!any_) return;
    context_.write(fmt::format("No pack proves {}, {},\n{}, {}, or {}.\n", kNeverProven[0],
                               kNeverProven[1], kNeverProven[2], kNeverProven[3], kNeverProven[4]));
  }

 private:
  Context context_;
  bool any_ = false;
};

}  // namespace

std::unique_ptr<Report> TextReport(Context context) {
  return std::make_unique<Text>(std::move(context));
}

}  // namespace evpack::reports
