#include "harness/observers/tracer/tracing.h"

namespace evpack::harness {
namespace {

v1::Source TracerSource() {
  v1::Source source = OutsideSource("tracer", {v1::COVERAGE_NETWORK, v1::COVERAGE_FILES,
                                               v1::COVERAGE_PROCESSES, v1::COVERAGE_PRIVILEGES});
  for (const std::string& spot : Tracer::BlindSpots()) source.add_blind_spots(spot);
  return source;
}

}  // namespace

Tracing::Tracing(Recorder& recorder, std::function<void()> before_write)
    : recorder_(recorder),
      source_(recorder.Declare(TracerSource())),
      before_write_(std::move(before_write)) {}

Tracer::Sink Tracing::sink() {
  return [this](v1::Record& record) {
    const bool writes = record.has_file_write();
    recorder_.Report(source_, record);
    if (writes) before_write_();
  };
}

void Tracing::End() { recorder_.Append(source_, RecordOf(Dropped(tracer_->Finish()))); }

}  // namespace evpack::harness
