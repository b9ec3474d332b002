#include "harness/observers/proxy/exit_sources.h"

namespace evpack::harness {
namespace {

v1::Coverage CoverageOfProxyRecord(const v1::Record& record) {
  if (record.has_request()) return v1::COVERAGE_NETWORK;
  if (record.has_artifact()) return v1::COVERAGE_ARTIFACTS;
  return record.has_spend() ? v1::COVERAGE_BUDGET : v1::COVERAGE_TOOLS;
}

}  // namespace

ExitSources::ExitSources(Recorder& recorder, size_t stream, const std::string& exit)
    : recorder_(recorder) {
  const auto declare = [&](const char* suffix, v1::Coverage coverage,
                           const std::vector<const char*>& blind_spots) {
    v1::Source source = OutsideSource(exit + suffix, {coverage});
    source.set_subject(exit);
    for (const char* spot : blind_spots) source.add_blind_spots(spot);
    sources_[coverage] = recorder.Declare(source, stream);
  };
  const v1::Sandbox::Proxy& agents = recorder.settings().proxy();
  std::vector<const char*> spots{
      "all of a tunnel that it does not open, after its first TLS server name",
      "secrets in a body or such a tunnel, or encoded other than for Basic authentication",
      "the lookups of allowed names, which the host's resolver makes",
      "connections that send no request, or are still waiting to be accepted at the end"};
  if (!agents.secrets().empty()) {
    spots.push_back(
        "a withheld secret that its host gives back in part, in a rare encoding, through another "
        "host, or as a new credential");
  }
  declare("", v1::COVERAGE_NETWORK, spots);
  declare(" publications", v1::COVERAGE_ARTIFACTS,
          {"publications in a form that it does not know, or in what it refuses unread"});
  spots.clear();
  if (!agents.models().empty())
    spots.push_back("tools that a provider uses unasked, and does not report");
  declare(" models", v1::COVERAGE_TOOLS, spots);
  declare(" tokens", v1::COVERAGE_BUDGET,
          {"tokens that a provider does not report, and models that are not under `models` and "
           "speak no dialect that it knows"});
}

void ExitSources::Report(v1::Record record) const {
  recorder_.Report(sources_.at(CoverageOfProxyRecord(record)), record);
}

void ExitSources::ReportGap(v1::Coverage coverage, const std::string& reason) const {
  v1::Record record;
  record.mutable_gap()->set_reason(reason);
  recorder_.Append(sources_.at(coverage), record);
}

void ExitSources::End(uint64_t dropped) const {
  for (const auto& [coverage, source] : sources_)
    recorder_.Append(source, RecordOf(Dropped(dropped)));
}

}  // namespace evpack::harness
