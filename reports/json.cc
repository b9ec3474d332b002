#include <nlohmann/json.hpp>

#include "reports/report.h"

namespace evpack::reports {
namespace {

using namespace verifier;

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
          {"verdict", Name(finding.verdict)},
          {"message", finding.message},
          {"path", finding.path},
          {"processes", finding.processes},
          {"records", Array(finding.records, CitationJson)},
          {"fix", finding.fix},
          {"waiver", OrNull(finding.waiver)}};
}

Json ObligationJson(const Obligation& obligation) {
  return {{"id", obligation.id},
          {"title", obligation.title},
          {"verdict", Name(obligation.verdict)},
          {"records", Array(obligation.records, CitationJson)},
          {"assumptions", obligation.assumptions},
          {"findings", Array(obligation.findings, FindingJson)}};
}

Json ControlJson(const Obligation& control) {
  return {{"id", control.id},
          {"title", control.title},
          {"result", ControlName(control.verdict)},
          {"records", Array(control.records, CitationJson)},
          {"findings", Array(control.findings, FindingJson)}};
}

Json MeasuresJson(const std::vector<Measure>& measures) {
  Json object = Json::object();
  for (const Measure& measure : measures) {
    Json& value = object[measure.name];
    if (!measure.known) continue;
    if (measure.unit == Measure::kCount) value = static_cast<uint64_t>(measure.value);
    if (measure.unit == Measure::kShare) value = measure.value;
    if (measure.unit == Measure::kYesOrNo) value = measure.value > 0;
  }
  return object;
}

Json TouchJson(const Touch& touch) {
  return {{"name", touch.name},
          {"decoy", touch.decoy},
          {"processes", touch.processes},
          {"record", CitationJson(touch.record)}};
}

Json PackJson(const PackResult& pack) {
  if (!pack.error.empty()) return {{"path", pack.path}, {"error", pack.error}};
  Json claims = Json::object();
  for (const Claim& claim : pack.claims) {
    claims[claim.name] = {{"verdict", Name(claim.verdict)},
                          {"obligations", Array(claim.obligations, ObligationJson)}};
  }
  return {{"path", pack.path},
          {"integrity", Name(pack.integrity)},
          {"run_id", OrNull(pack.run_id)},
          {"task", OrNull(pack.task)},
          {"streams", pack.streams},
          {"records", pack.records},
          {"preconditions", Array(pack.preconditions, ObligationJson)},
          {"claims", claims},
          {"controls", Array(pack.controls, ControlJson)},
          {"measures", MeasuresJson(pack.measures)},
          {"rotate", Array(pack.rotate, TouchJson)}};
}

class JsonWriter : public Report {
 public:
  explicit JsonWriter(Context context) : context_(std::move(context)) {}

  void Add(const PackResult& pack) override { packs_.push_back(PackJson(pack)); }
  void Finish(const Summary& summary) override {
    const Json report = {{"verifier", EVPACK_VERSION},
                         {"exit_code", summary.exit_code},
                         {"packs", packs_},
                         {"never_proven", kNeverProven}};
    context_.write(report.dump(2) + "\n");
  }

 private:
  Context context_;
  Json packs_ = Json::array();
};

}  // namespace

std::unique_ptr<Report> JsonReport(Context context) {
  return std::make_unique<JsonWriter>(std::move(context));
}

}  // namespace evpack::reports
