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

Tracing::Tracing(Recorder& recorder, BeforeWrite before_write)
    : recorder_(recorder),
      source_(recorder.Declare(TracerSource())),
      before_write_(std::move(before_write)) {}

Tracer::Sink Tracing::sink() {
  return [this](v1::Record& record) {
    if (!record.has_file_write()) return recorder_.Report(source_, record);
    // The report comes first, as it may be a reason to stop.
    const v1::FileWrite write = record.file_write();
    recorder_.Report(source_, record);
    before_write_(write);
  };
}

void Tracing::End() { recorder_.Append(source_, RecordOf(Dropped(tracer_->Finish()))); }

}  // namespace evpack::harness
