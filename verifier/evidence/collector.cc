#include "verifier/evidence/collector.h"

#include <fmt/core.h>

#include <algorithm>

#include "verifier/evidence/unknown.h"

namespace evpack::verifier {

bool Collector::OnStream(const format::StreamHeader& header) {
  stream_ = &evidence_.streams.emplace_back();
  stream_->header = header;
  const v1::TrustedKey* key = policy_.FindKey(header.key.bytes);
  stream_->key = key != nullptr ? key : stranger_;
  observers_.clear();
  first_observers_ = {};
  firm_processes_ = {};
  reported_processes_ = {};
  return stream_->key != nullptr;
}

void Collector::OnRecord(uint64_t index, const v1::Record* record) {
  if (record == nullptr) return Flaw(index, "does not parse");
  const std::optional<std::string> unknown = FindUnknown(*record);
  if (unknown) Flaw(index, "has " + *unknown);
  if (record->has_wall_ns()) {
    stream_->dates = {std::min(stream_->dates.least, record->wall_ns()),
                      std::max(stream_->dates.most, record->wall_ns())};
  } else {
    Flaw(index, "has no wall time");
  }
  if (record->has_seal() || record->body_case() == v1::Record::BODY_NOT_SET) return;

  Observer* observer = FindObserver(index, *record);
  if (observer == nullptr) return;
  const bool has_clock = record->has_mono_ns() && !observer->source.clock().empty();
  const Moment at{observer, index, record->has_wall_ns() ? record->wall_ns() : kNoTime,
                  has_clock ? record->mono_ns() : kNoTime};
  const bool firm =
      observer->outside && !unknown && MaySign(stream_->key->role(), record->body_case());
  if (observer->ended) Flaw(index, "comes after the end of its source");

  if (record->has_source()) {
    observer->began = at;
    observer->outside = firm;
  } else if (record->has_source_end()) {
    if (!observer->ended) observer->ended = {record->source_end(), at};
  } else if (record->has_gap()) {
    if (!observer->gap) observer->gap = {record->gap(), at};
  } else if (!(firm ? observer->firm : observer->reported)
                  .Add(*record, at, policy_, firm ? firm_processes_ : reported_processes_)) {
    Keep(*record, *observer, at, firm);
  }
}

Observer* Collector::FindObserver(uint64_t index, const v1::Record& record) {
  const uint32_t id = record.source_id();
  if (id < first_observers_.size() && first_observers_[id] != nullptr && !record.has_source()) {
    return first_observers_[id];
  }
  const auto found = observers_.find(id);
  if (!record.has_source()) {
    if (found != observers_.end()) return found->second;
    Flaw(index, fmt::format("comes from source {}, which was not declared", id));
  } else if (found != observers_.end() || id == 0 || id != record.source().id()) {
    Flaw(index, "declares a source whose id is 0, is in use, or is not its source_id");
  } else if (observers_.size() >= kMostSources) {
    Flaw(index, fmt::format("is past the limit of {} sources in a stream", kMostSources));
  } else {
    Observer& observer = stream_->observers.emplace_back();
    observer.stream = stream_;
    observer.source = record.source();
    observer.outside = record.source().vantage() == v1::VANTAGE_OUTSIDE &&
                       stream_->key->vantage() == v1::VANTAGE_OUTSIDE;
    if (id < first_observers_.size()) first_observers_[id] = &observer;
    return observers_[id] = &observer;
  }
  return nullptr;
}

void Collector::Keep(const v1::Record& record, Observer& observer, const Moment& at, bool firm) {
  const auto* field = v1::Record::descriptor()->FindFieldByNumber(record.body_case());
  const auto& body = record.GetReflection()->GetMessage(record, field);
  observer.kept_bytes += body.SpaceUsedLong() + sizeof(Kept);
  if (observer.kept_bytes > kMostKeptBytes) {
    return Flaw(at.index, fmt::format("is past the limit of {} MiB of checks, fences and artifacts "
                                      "from one source",
                                      kMostKeptBytes >> 20U));
  }
  ProcessTable& processes = firm ? firm_processes_ : reported_processes_;
  Kept& kept =
      stream_->kept.emplace_back(Kept{std::unique_ptr<google::protobuf::Message>(body.New()), at,
                                      firm, processes.Find(record.credential().process())});
  kept.body->CopyFrom(body);
}

void Collector::Flaw(uint64_t index, std::string what) {
  if (!stream_->flaw) stream_->flaw = {index, std::move(what)};
}

void Collector::OnAttachment(bool redacted, std::string_view /*name*/,
                             std::string_view /*content*/) {
  ++(redacted ? stream_->redacted : stream_->attachments);
}

void Collector::OnPart(format::Kind kind, std::string_view stored) {
  if (evidence_.identity) evidence_.identity->AddPart(kind, stored);
}

void Collector::OnUnsigned(std::string_view bytes) {
  if (evidence_.identity) evidence_.identity->AddUnsigned(bytes);
}

void Collector::OnCheckpoint(const format::Checkpoint& checkpoint, uint64_t records) {
  stream_->marks.push_back({checkpoint.size, checkpoint.root, records});
}

void Collector::OnEnd(const format::Ending& ending) {
  if (stream_ != nullptr) {
    stream_->ending = ending;
  } else if (evidence_.debris.size() < kMostExamples) {
    evidence_.debris.push_back(ending);
  }
  stream_ = nullptr;
}

}  // namespace evpack::verifier
