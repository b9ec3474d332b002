// SARIF 2.1.0, within what GitHub's code scanning takes.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/text.h"
#include "base/time.h"
#include "format/sha256.h"
#include "reports/ci/excerpt.h"
#include "reports/explain.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

using Json = nlohmann::ordered_json;

// GitHub refuses a run of over 25,000 results. So that a common finding cannot hide a rare one, or
// a warning an error, the last places go to new findings and the very last to new errors.
constexpr size_t kRoomForRepeats = 15'000;
constexpr size_t kRoomForWarnings = 20'000;
constexpr size_t kRoomForErrors = 24'999;

constexpr Explanation kNoPackRule = {
    .id = "no_pack",
    .title = "pack unreadable or missing",
    .family = "precondition",
    .demands = "Each file can be read as a pack or a roster, and each attempt has its pack.",
    .evidence = "The packs, and any rosters and checkpoints that were kept elsewhere.",
    .fix = "Find the pack, or record the run again."};
constexpr Explanation kOverflowRule = {
    .id = "too_many_results",
    .title = "more results than code scanning takes",
    .family = "report",
    .demands = "Every finding is listed.",
    .evidence = "The JSON report lists them all.",
    .fix = "Mend the findings that are listed, or verify fewer packs at once."};

// In a message `{0}` is a placeholder and `[text](target)` a link.
Json SarifMessage(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '{' || c == '}') escaped += c;
    if (c == '[' || c == ']' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return {{"text", escaped}};
}

// The bytes of which Printable made this.
std::string RawPath(std::string_view printable) {
  std::string raw;
  for (size_t i = 0; i < printable.size(); ++i) {
    const std::string_view escape = printable.substr(i, 4);
    const char* const end = escape.data() + escape.size();
    unsigned char byte = 0;
    const bool escaped = escape.size() == 4 && escape.starts_with("\\x") &&
                         std::from_chars(escape.data() + 2, end, byte, 16).ptr == end;
    raw += escaped ? static_cast<char>(byte) : printable[i];
    if (escaped) i += 3;
  }
  return std::string(Printable(raw) == printable ? raw : printable);
}

// Relative to the working directory if the file is below it, since code scanning starts there.
std::string UriOf(std::string_view printable_path) {
  namespace fs = std::filesystem;
  fs::path path = fs::path(RawPath(printable_path)).lexically_normal();
  if (path.is_absolute()) {
    std::error_code ignored;
    const fs::path relative = path.lexically_relative(fs::current_path(ignored));
    if (!relative.empty() && *relative.begin() != "..") path = relative;
  }
  std::string uri = path.is_absolute() ? "file://" : "";
  for (const char c : path.string()) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '-' && c <= '9') ||
                       c == '_' || c == '~';
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return uri.empty() ? "." : uri;
}

Json SarifRule(const Explanation& rule) {
  return {{"id", rule.id},
          {"shortDescription", SarifMessage(rule.title)},
          {"fullDescription", SarifMessage(rule.demands)},
          {"help", SarifMessage(fmt::format("{}\n\nEvidence: {}\n\nFix: {}", rule.demands,
                                            rule.evidence, rule.fix))},
          {"defaultConfiguration", {{"level", "error"}}},
          {"properties", {{"tags", Json::array({rule.family})}}}};
}

Json SarifTool() {
  Json rules = Json::array();
  for (const Explanation& rule : Explanations()) rules.push_back(SarifRule(rule));
  for (const Explanation& rule : {kNoPackRule, kOverflowRule}) rules.push_back(SarifRule(rule));
  return {
      {"driver", {{"name", "packverify"}, {"semanticVersion", EVPACK_VERSION}, {"rules", rules}}}};
}

std::string FingerprintOf(std::string_view rule, std::string_view identity) {
  return Hex(format::View(format::Sha256({rule, "\n", identity}))).substr(0, 16);
}

// A pack has no lines, so a location has no region. GitHub reads only this one fingerprint.
Json SarifResult(std::string_view rule, std::string_view level, std::string_view text,
                 const std::string& uri, const std::string& fingerprint) {
  const Json location = {{"physicalLocation", {{"artifactLocation", {{"uri", uri}}}}}};
  return {{"ruleId", rule},
          {"level", level},
          {"message", SarifMessage(text)},
          {"locations", Json::array({location})},
          {"partialFingerprints", {{"primaryLocationLineHash", fingerprint + ":1"}}}};
}

// GitHub ignores suppressions, so what is waived also has the lowest level.
std::string_view LevelOf(const PackResult& pack, const Finding& finding) {
  if (!finding.waiver.empty()) return "note";
  const bool grave =
      finding.verdict == Verdict::kRefuted || pack.integrity >= Integrity::kUntrusted;
  return grave ? "error" : "warning";
}

class Sarif : public Report {
 public:
  explicit Sarif(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override {
    const std::string uri = UriOf(pack.path);
    if (!pack.error.empty()) {
      const std::string fingerprint = FingerprintOf(kNoPackRule.id, ErrorOf(pack));
      if (!Admit("error", fingerprint)) return;
      return Write(SarifResult(kNoPackRule.id, "error", Clipped(ErrorOf(pack), kLongestText), uri,
                               fingerprint));
    }
    for (const Cause& cause : CausesOf(pack)) AddFinding(pack, uri, cause);
  }

  void Finish(const Summary& summary) override {
    if (unlisted_ > 0) {
      Write(SarifResult(kOverflowRule.id, unlisted_error_ ? "error" : "warning",
                        fmt::format("there is no room for {} more; see the JSON report", unlisted_),
                        UriOf(context_.policy_path), FingerprintOf(kOverflowRule.id, "")));
    }
    if (written_ == 0) Begin();
    const Json notice = {
        {"level", "note"},
        {"message", SarifMessage(fmt::format("Completeness: {}; {}. {}", Name(summary.completeness),
                                             summary.completeness_reason, NeverProvenSentence()))}};
    Json notices = Json::array({notice});
    for (const FailedDrill& drill : summary.failed_drills) {
      notices.push_back(
          {{"level", "warning"},
           {"message", SarifMessage(Clipped("Failed drill of " + Words(drill), kLongestText))}});
    }
    // What could not be read is a result. GitHub shows no result of an unsuccessful execution.
    const Json invocation = {{"executionSuccessful", true},
                             {"exitCode", summary.exit_code},
                             {"toolExecutionNotifications", notices}};
    Json assumptions = Json::array();
    for (const Mention& assumption : summary.assumptions) {
      assumptions.push_back(Clipped(Words(assumption.what), kLongestText));
    }
    const Json properties = {{"policy_sha256", context_.policy_sha256},
                             {"at", FormatTime(context_.at)},
                             {"audit", summary.audit},
                             {"completeness", Name(summary.completeness)},
                             {"assumptions", assumptions},
                             {"never_proven", kNeverProven}};
    context_.write(fmt::format("\n],\n\"invocations\":[{}],\n\"properties\":{}}}]}}\n",
                               InertJson(invocation.dump()), InertJson(properties.dump())));
  }

 private:
  void AddFinding(const PackResult& pack, const std::string& uri, const Cause& cause) {
    const std::string& rule = cause.check->id;
    const Finding& finding = *cause.finding;
    const std::string_view level = LevelOf(pack, finding);
    const std::string fingerprint = FingerprintOf(rule, finding.id);
    if (!Admit(level, fingerprint)) return;
    std::string text = Clipped(MessageOf(finding), kLongestText);
    for (const auto& [label, value] : AspectsOf(finding, cause.AlsoIds()))
      text += fmt::format("\n{}: {}", label, value);
    Json result = SarifResult(rule, level, text, uri, fingerprint);
    if (!finding.waiver.empty()) {
      result["suppressions"].push_back({{"kind", "external"},
                                        {"status", "accepted"},
                                        {"justification", Clipped(finding.waiver, kLongestText)}});
    }
    result["properties"] = {{"code", Name(finding.what.code)},
                            {"verdict", Name(finding.verdict)},
                            {"integrity", Name(pack.integrity)}};
    if (!finding.id.empty()) result["properties"]["finding"] = finding.id;
    Write(result);
  }

  bool Admit(std::string_view level, const std::string& fingerprint) {
    const bool error = level == "error";
    std::string kind = fingerprint + std::string(level);
    const size_t room = listed_.contains(kind) ? kRoomForRepeats
                        : error                ? kRoomForErrors
                                               : kRoomForWarnings;
    if (written_ < room) {
      listed_.insert(std::move(kind));
      return true;
    }
    ++unlisted_;
    unlisted_error_ = unlisted_error_ || error;
    return false;
  }

  void Begin() const {
    context_.write(fmt::format(
        "{{\"$schema\":\"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/"
        "sarif-schema-2.1.0.json\",\n\"version\":\"2.1.0\",\n\"runs\":[{{\"tool\":{},\n\"results\":"
        "[",
        InertJson(SarifTool().dump())));
  }

  // The standard wants `suppressions` in every result or in none.
  void Write(Json result) {
    if (written_ == 0) Begin();
    if (!result.contains("suppressions")) result["suppressions"] = Json::array();
    context_.write((written_++ == 0 ? "\n" : ",\n") + InertJson(result.dump()));
  }

  Context context_;
  std::unordered_set<std::string> listed_;
  size_t written_ = 0;
  uint64_t unlisted_ = 0;
  bool unlisted_error_ = false;
};

}  // namespace

std::unique_ptr<Report> SarifReport(Context context) {
  return std::make_unique<Sarif>(std::move(context));
}

}  // namespace evpack::reports
