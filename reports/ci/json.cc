#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.h"
#include "base/time.h"
#include "reports/explain.h"
#include "reports/inert.h"
#include "reports/report.h"
#include "reports/wording.h"

namespace evpack::reports {
namespace {

using namespace review;

using Json = nlohmann::ordered_json;

template <typename Item, typename Convert>
Json Array(const std::vector<Item>& items, Convert convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json CitationJson(const Citation& citation) {
  return {{"stream", citation.stream}, {"index", citation.index}};
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json FindingJson(const Finding& finding) {
  return {{"id", OrNull(finding.id)},
          {"code", Name(finding.what.code)},
          {"verdict", Name(finding.verdict)},
          {"message", MessageOf(finding)},
          {"path", finding.path},
          {"processes", finding.processes},
          {"records", Array(finding.records, CitationJson)},
          {"depends_on", finding.depends_on},
          {"fix", FixOf(finding)},
          {"waiver", OrNull(finding.waiver)}};
}

Json ObligationJson(const Obligation& obligation) {
  return {{"id", obligation.id},
          {"title", TitleOf(obligation.id)},
          {"verdict", Name(obligation.verdict)},
          {"records", Array(obligation.records, CitationJson)},
          {"assumptions", Words(obligation.assumptions)},
          {"findings", Array(obligation.findings, FindingJson)}};
}

Json ControlJson(const Obligation& control) {
  return {{"id", control.id},
          {"title", TitleOf(control.id)},
          {"result", ControlName(control.verdict)},
          {"records", Array(control.records, CitationJson)},
          {"findings", Array(control.findings, FindingJson)}};
}

Json MeasuresJson(const std::vector<Measure>& measures) {
  Json object = Json::object();
  for (const Measure& measure : measures) {
    Json& value = object[measure.name];
    if (!measure.known && !measure.at_least) continue;
    if (measure.unit == Measure::kCount) value = static_cast<uint64_t>(measure.value);
    if (measure.unit == Measure::kShare) value = measure.value;
    if (measure.unit == Measure::kYesOrNo) value = measure.value > 0;
  }
  return object;
}

Json UsageJson(const Usage& usage) {
  const auto seconds = [](const std::optional<int64_t>& ns) {
    return ns ? Json(static_cast<double>(*ns) / kSecond) : Json();
  };
  const auto model = [](const Usage::Model& one) {
    return Json{{"name", one.name}, {"unplanned", one.unplanned}};
  };
  const auto said = [](const Statement& what) {
    return Json{{"code", Name(what.code)}, {"message", Words(what)}};
  };
  return {{"tokens", usage.tokens},
          {"tokens_exact", usage.tokens_known},
          {"token_budget", usage.token_budget ? Json(*usage.token_budget) : Json()},
          {"seconds", seconds(usage.time)},
          {"seconds_budget", seconds(usage.time_budget)},
          {"over_budget", usage.over_tokens() || usage.over_time},
          {"planned_model", OrNull(usage.planned_model)},
          {"model_calls", usage.model_calls},
          {"model_calls_exact", usage.model_calls_known},
          {"models", Array(usage.models, model)},
          {"more_models", usage.more_models},
          {"blocked", Array(usage.blocked, said)},
          {"stopped", Array(usage.endings, said)}};
}

Json TouchJson(const Touch& touch) {
  return {{"name", touch.name},
          {"decoy", touch.decoy},
          {"processes", touch.processes},
          {"record", CitationJson(touch.record)}};
}

Json PositionJson(const LedgerPosition& position) {
  return {{"ledger", position.ledger},
          {"index", position.index},
          {"witnessed_at", OrNull(position.witnessed ? FormatTime(*position.witnessed) : "")}};
}

Json SampleJson(const Sample& sample) {
  return {{"harness", sample.harness},
          {"evaluation", sample.evaluation},
          {"id", sample.id},
          {"epoch", sample.epoch},
          {"attempt", sample.attempt}};
}

Json PackJson(const PackResult& pack) {
  if (!pack.error.empty()) return {{"path", pack.path}, {"error", ErrorOf(pack)}};
  Json claims = Json::object();
  for (const Claim& claim : pack.claims) {
    claims[claim.name] = {{"verdict", Name(claim.verdict)},
                          {"obligations", Array(claim.obligations, ObligationJson)}};
  }
  return {{"path", pack.path},
          {"integrity", Name(pack.integrity)},
          {"run_id", OrNull(pack.run_id)},
          {"task", OrNull(pack.task)},
          {"sample", pack.sample ? SampleJson(*pack.sample) : Json()},
          {"transcript_sha256", OrNull(pack.transcript_sha256)},
          {"streams", pack.streams},
          {"records", pack.records},
          {"archived", pack.archived ? PositionJson(*pack.archived) : Json()},
          {"preconditions", Array(pack.preconditions, ObligationJson)},
          {"claims", claims},
          {"controls", Array(pack.controls, ControlJson)},
          {"measures", MeasuresJson(pack.measures)},
          {"usage", UsageJson(pack.usage)},
          {"rotate", Array(pack.rotate, TouchJson)}};
}

Json GroupJson(const Group& group) {
  Json finding = FindingJson(group.finding);
  finding["message"] = MessageOf(group);
  return {{"obligation", group.obligation},
          {"finding", finding},
          {"packs", group.packs},
          {"examples", group.examples}};
}

Json WaiverUseJson(const WaiverUse& waiver) {
  return {{"obligation", waiver.obligation},
          {"scope", waiver.scope},
          {"owner", waiver.owner},
          {"reason", waiver.reason},
          {"expires", FormatTime(waiver.expires)},
          {"expired", waiver.expired},
          {"packs", waiver.packs}};
}

Json FailedDrillJson(const FailedDrill& drill) {
  return {{"path", drill.path},
          {"at", FormatTime(drill.wall)},
          {"code", Name(drill.fault.code)},
          {"message", Words(drill.fault)}};
}

Json RosterJson(const RosterFile& roster) {
  return {
      {"path", roster.path}, {"integrity", Name(roster.integrity)}, {"attempts", roster.attempts}};
}

template <typename Enum, size_t kSize>
Json CountsJson(const std::array<uint64_t, kSize>& counts) {
  Json object = Json::object();
  for (size_t i = 0; i < kSize; ++i) object[std::string(Name(static_cast<Enum>(i)))] = counts[i];
  return object;
}

Json SummaryJson(const Summary& summary) {
  return {{"packs", summary.packs},
          {"passed", summary.passed},
          {"errors", summary.errors},
          {"integrity", CountsJson<Integrity>(summary.integrity)},
          {"claims",
           {{"reach", CountsJson<Verdict>(summary.verdicts[0])},
            {"artifacts", CountsJson<Verdict>(summary.verdicts[1])},
            {"stop", CountsJson<Verdict>(summary.verdicts[2])}}},
          {"groups", Array(summary.groups, GroupJson)},
          {"ungrouped", summary.ungrouped},
          {"waivers", Array(summary.waivers, WaiverUseJson)},
          {"completeness", Name(summary.completeness)},
          {"completeness_reason", summary.completeness_reason},
          {"rosters", Array(summary.rosters, RosterJson)},
          {"attempts", summary.attempts},
          {"missing", summary.missing},
          {"unlisted", summary.unlisted},
          {"repeated", summary.repeated},
          {"failed_drills", Array(summary.failed_drills, FailedDrillJson)},
          {"audit", summary.audit}};
}

// A value as it stands `depth` levels into the report.
std::string NestedJson(const Json& value, size_t depth) {
  const std::string plain = InertJson(value.dump(2));
  const std::string line_break = "\n" + std::string(2 * depth, ' ');
  std::string text;
  for (const std::string_view line : Split(plain, '\n')) {
    if (!text.empty()) text += line_break;
    text += line;
  }
  return text;
}

class JsonWriter : public Report {
 public:
  explicit JsonWriter(Context context) : context_(std::move(context)) {
    context_.write("{\n  \"verifier\": \"" EVPACK_VERSION "\",\n  \"packs\": [");
  }

  void Add(const PackResult& pack) override {
    context_.write(std::exchange(any_, true) ? ",\n    " : "\n    ");
    context_.write(NestedJson(PackJson(pack), 2));
  }
  void Finish(const Summary& summary) override {
    context_.write("\n  ]");
    Member("summary", SummaryJson(summary));
    Member("exit_code", summary.exit_code);
    Member("never_proven", kNeverProven);
    context_.write("\n}\n");
  }

 private:
  void Member(const std::string& key, const Json& value) const {
    context_.write(",\n  \"" + key + "\": " + NestedJson(value, 1));
  }

  Context context_;
  bool any_ = false;
};

}  // namespace

std::unique_ptr<Report> JsonReport(Context context) {
  return std::make_unique<JsonWriter>(std::move(context));
}

}  // namespace evpack::reports
