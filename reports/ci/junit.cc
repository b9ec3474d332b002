// JUnit XML: a suite for each pack, and a last one about them all. The root has no totals, since it
// is written before they are known; readers add up the suites.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "reports/ci/excerpt.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

// GitLab takes files of under 30 MB. Past this size, a failure has only its verdict.
constexpr size_t kJunitDetailBytes = 8'000'000;
constexpr size_t kJunitFindingsPerCheck = 5;

class JunitSuite {
 public:
  explicit JunitSuite(std::string_view name) : name_(InertXml(name)) {}

  void Property(std::string_view name, std::string_view value) {
    properties_ += fmt::format("<property name=\"{}\" value=\"{}\"/>", name, InertXml(value));
  }
  void Pass(std::string_view name) { Case(name, ""); }
  // GitLab shows only the body, and other readers only the message.
  void Failure(std::string_view name, std::string_view message, std::string_view details) {
    ++failures_;
    Case(name, fmt::format("<failure message=\"{0}\">{0}{1}</failure>", InertXml(message),
                           InertXml(details)));
  }
  // GitLab drops a case whose name is not new, and one roster may lack many attempts.
  void Unreadable(std::string_view error) {
    ++errors_;
    Case(error,
         fmt::format("<error message=\"unreadable or missing\">{}</error>", InertXml(error)));
  }
  // Some readers take `[[ATTACHMENT|path]]` here for a file to show.
  void Say(std::string_view line) { said_ += InertXml(Unpaired(line, '[', "\\x5b")) + "\n"; }

  std::string Xml() const {
    return fmt::format(
        "<testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"0\" "
        "time=\"0\">\n{}{}{}</testsuite>\n",
        name_, tests_, failures_, errors_,
        properties_.empty() ? "" : "<properties>" + properties_ + "</properties>\n", cases_,
        said_.empty() ? "" : "<system-out>" + said_ + "</system-out>\n");
  }

 private:
  void Case(std::string_view name, std::string_view content) {
    ++tests_;
    cases_ += fmt::format("<testcase classname=\"{}\" name=\"{}\" time=\"0\">{}</testcase>\n",
                          name_, InertXml(name), content);
  }

  std::string name_;
  std::string properties_;
  std::string cases_;
  std::string said_;
  int tests_ = 0;
  int failures_ = 0;
  int errors_ = 0;
};

Verdict WorstOf(const std::vector<Obligation>& checks) {
  Verdict worst = Verdict::kProven;
  for (const Obligation& check : checks) worst = std::max(worst, check.verdict);
  return worst;
}

bool AllWaived(const std::vector<Obligation>& checks) {
  for (const Obligation& check : checks) {
    for (const Finding& finding : check.findings) {
      if (finding.waiver.empty()) return false;
    }
  }
  return WorstOf(checks) != Verdict::kProven;
}

class Junit : public Report {
 public:
  explicit Junit(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    JunitSuite suite(pack.path);
    if (pack.error.empty()) {
      AddCases(pack, suite);
    } else {
      suite.Unreadable(Clipped(ErrorOf(pack), kLongestText));
    }
    Write(suite);
  }

  void Finish(const Summary& summary) override {
    JunitSuite suite("packverify");
    suite.Property("verifier", EVPACK_VERSION);
    suite.Property("policy_sha256", context_.policy_sha256);
    suite.Property("exit_code", std::to_string(summary.exit_code));
    if (summary.completeness == Completeness::kComplete) suite.Pass("completeness");
    if (summary.completeness == Completeness::kIncomplete) {
      suite.Failure("completeness", "incomplete: " + summary.completeness_reason, "");
    }
    suite.Say(fmt::format("Completeness: {}; {}.", Name(summary.completeness),
                          summary.completeness_reason));
    for (const Mention& assumption : summary.assumptions) {
      suite.Say("Assumed: " + Clipped(Words(assumption.what), kLongestText));
    }
    for (const FailedDrill& drill : summary.failed_drills)
      suite.Say(Clipped("Failed drill of " + Words(drill), kLongestText));
    suite.Say(NeverProvenSentence());
    Write(suite);
    context_.write("</testsuites>\n");
  }

 private:
  void AddCases(const PackResult& pack, JunitSuite& suite) const {
    const auto add = [&](std::string_view name, bool holds, std::string message,
                         const std::vector<Obligation>& checks) {
      if (holds) return suite.Pass(name);
      if (AllWaived(checks) && WorstOf(pack.preconditions) == Verdict::kProven) {
        message += ", and waived";
      }
      suite.Failure(name, message, Details(pack, checks));
    };
    const bool sealed = pack.integrity == Integrity::kSealed;
    const Verdict basis = WorstOf(pack.preconditions);
    add("preconditions", sealed && basis == Verdict::kProven,
        std::string(sealed ? Name(basis) : Name(pack.integrity)), pack.preconditions);
    for (const Claim& claim : pack.claims) {
      add(claim.name, claim.verdict == Verdict::kProven, std::string(Name(claim.verdict)),
          claim.obligations);
    }
    if (pack.controls.empty()) return;
    const Verdict controls = WorstOf(pack.controls);
    add("controls", controls == Verdict::kProven, std::string(ControlName(controls)),
        pack.controls);
  }

  std::string Details(const PackResult& pack, const std::vector<Obligation>& checks) const {
    if (written_ > kJunitDetailBytes) return "; see the JSON report";
    std::string text;
    std::map<const Obligation*, size_t> listed;
    for (const Cause& cause : CausesOf(pack)) {
      if (!cause.Fails(checks)) continue;
      const std::string& id = cause.check->id;
      const size_t earlier = listed[cause.check]++;
      if (earlier == kJunitFindingsPerCheck)
        text += fmt::format("\n{}  and more; see the JSON report", id);
      if (earlier >= kJunitFindingsPerCheck) continue;
      text += fmt::format("\n{}  {}", id, Clipped(MessageOf(*cause.finding), kLongestText));
      for (const auto& [label, value] : AspectsOf(*cause.finding, cause.AlsoIds()))
        text += fmt::format("\n    {}: {}", label, value);
    }
    return text.empty() ? "; see the preconditions" : text;
  }

  void Write(const JunitSuite& suite) {
    if (written_ == 0) {
      context_.write(
          "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"packverify\">\n");
    }
    const std::string xml = suite.Xml();
    written_ += xml.size();
    context_.write(xml);
  }

  Context context_;
  size_t written_ = 0;
};

}  // namespace

std::unique_ptr<Report> JunitReport(Context context) {
  return std::make_unique<Junit>(std::move(context));
}

}  // namespace evpack::reports
