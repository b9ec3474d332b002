#include "verifier/evidence/collector.h"

#include <algorithm>

#include "base/time.h"
#include "schema/values.h"
#include "verifier/evidence/unknown.h"

namespace evpack::verifier {
namespace {

Statement PastLimit() { return {Code::kStreamPastLimit, {kMostSources, kMostKeptBytes >> 20U}}; }

}  // namespace

bool Collector::OnStream(const format::StreamHeader& header) {
  stream_ = &evidence_.streams.emplace_back();
  stream_->header = header;
  const v1::TrustedKey* key = policy_.FindKey(header.key.bytes);
  stream_->key = key != nullptr ? key : stranger_;
  producers_.clear();
  first_producers_ = {};
  clocks_.clear();
  latest_ = {};
  firm_processes_ = {};
  reported_processes_ = {};
  return stream_->key != nullptr;
}

void Collector::OnRecord(uint64_t index, const v1::Record* record) {
  if (record == nullptr) return Flaw(index, {Code::kRecordUnparsed});
  const std::optional<Statement> unknown = FindUnknown(*record);
  if (unknown) Flaw(index, *unknown);
  if (record->has_wall_ns()) {
    stream_->dates = {std::min(stream_->dates.least, record->wall_ns()),
                      std::max(stream_->dates.most, record->wall_ns())};
  } else {
    Flaw(index, {Code::kRecordUndated});
  }
  const Producer* producer = record->has_seal() ? nullptr : FindProducer(index, *record);
  if (producer == nullptr) return;

  Observer& observer = *producer->observer;
  const bool has_clock = record->has_mono_ns() && !observer.source.clock().empty();
  const Moment at{&observer, index, record->has_wall_ns() ? record->wall_ns() : kNoTime,
                  has_clock ? record->mono_ns() : kNoTime};
  if (observer.anchor.mono == kNoTime && at.wall != kNoTime) observer.anchor = at;
  const bool firm = IsFirm(observer, *record, !unknown);
  if (observer.ended) Flaw(index, {Code::kRecordAfterSourceEnd});
  if (firm) FollowClock(*record, at, has_clock ? producer->clock : nullptr);

  if (record->has_source()) {
    observer.began = at;
    observer.outside = firm;
  } else if (record->has_source_end()) {
    if (!observer.ended) observer.ended = {record->source_end(), at};
  } else if (record->has_gap()) {
    if (!observer.gap) observer.gap = {record->gap(), at};
  } else if (!(firm ? observer.firm : observer.reported)
                  .Add(*record, at, policy_, firm ? firm_processes_ : reported_processes_)) {
    Keep(*record, observer, at, firm);
  }
}

const Collector::Producer* Collector::FindProducer(uint64_t index, const v1::Record& record) {
  const uint32_t id = record.source_id();
  if (id < first_producers_.size() && first_producers_[id] != nullptr && !record.has_source()) {
    return first_producers_[id];
  }
  const auto found = producers_.find(id);
  if (!record.has_source()) {
    if (found != producers_.end()) return &found->second;
    Flaw(index, {Code::kSourceUndeclared, {id}});
  } else if (found != producers_.end() || id == 0 || id != record.source().id()) {
    Flaw(index, {Code::kSourceMisdeclared});
  } else if (producers_.size() >= kMostSources) {
    Flaw(index, PastLimit());
  } else {
    const v1::Source& source = record.source();
    Observer& observer = stream_->observers.emplace_back();
    observer.stream = stream_;
    observer.source = source;
    if (source.subject() != kAgent) observer.subject = source.subject();
    observer.outside =
        source.vantage() == v1::VANTAGE_OUTSIDE && stream_->key->vantage() == v1::VANTAGE_OUTSIDE;
    const Producer& producer =
        producers_[id] = {&observer, &clocks_.try_emplace(source.clock(), kNoTime).first->second};
    if (id < first_producers_.size()) first_producers_[id] = &producer;
    return &producer;
  }
  return nullptr;
}

// "It runs backwards", in S4.
void Collector::FollowClock(const v1::Record& record, const Moment& at, int64_t* clock) {
  const Interval wall = WallTime(at);
  const bool shared = clock != nullptr && clock == latest_[0].clock;
  if (record.has_heartbeat() || record.has_start() || record.has_end() || record.has_teardown() ||
      record.has_stop_request() || record.has_stop_confirmation()) {
    const int64_t skew = Nanos(policy_.limits().clock_skew());
    if ((clock != nullptr && Plus(at.mono, skew) < *clock) ||
        Plus(wall.most, skew) < latest_[shared ? 1 : 0].wall) {
      stream_->runs_backwards = true;
    }
  }
  if (clock != nullptr) *clock = std::max(*clock, at.mono);
  if (wall.least > latest_[0].wall) {
    if (!shared) latest_[1] = latest_[0];
    latest_[0] = {wall.least, clock};
  } else if (!shared && wall.least > latest_[1].wall) {
    latest_[1] = {wall.least, clock};
  }
}

void Collector::Keep(const v1::Record& record, Observer& observer, const Moment& at, bool firm) {
  const auto* field = v1::Record::descriptor()->FindFieldByNumber(record.body_case());
  if (field == nullptr) return;
  const auto& body = record.GetReflection()->GetMessage(record, field);
  observer.kept_bytes += body.SpaceUsedLong() + sizeof(Kept);
  if (observer.kept_bytes > kMostKeptBytes) return Flaw(at.index, PastLimit());
  ProcessTable& processes = firm ? firm_processes_ : reported_processes_;
  Kept& kept = stream_->kept.emplace_back(
      Kept{std::unique_ptr<google::protobuf::Message>(body.New()), at, firm,
           IsAboutSubject(observer, record), IsAct(record) || record.has_artifact(),
           processes.Find(record.credential().process())});
  kept.body->CopyFrom(body);
}

void Collector::Flaw(uint64_t index, Statement what) {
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
