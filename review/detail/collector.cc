#include "review/detail/collector.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "review/detail/parts.h"

namespace evpack::review {
namespace details {
namespace {

constexpr size_t kMostBytesInMemory = size_t{4} << 20U;
constexpr const char* kCopyName = "the temporary copy of the pack";

class SecondReading : public format::PackVisitor {
 public:
  SecondReading(const std::vector<const Stream*>& streams, const Run& run, const Closure& closure,
                const PackResult& pack)
      : streams_(streams), run_(run), deeds_(run), chronicle_(run, closure), exhibits_(pack) {}

  bool OnStream(const format::StreamHeader& header) override {
    if (next_ == streams_.size() || streams_[next_]->header.Origin() != header.Origin())
      Fail("{} does not hold the streams that were judged", kCopyName);
    stream_ = streams_[next_++];
    observers_.clear();
    for (const Observer& observer : stream_->observers)
      observers_[observer.source.id()] = &observer;
    // Copies, and streams of other runs, were not judged.
    return std::ranges::count(run_.assembly.streams, stream_) > 0;
  }

  void OnRecord(uint64_t index, const v1::Record* record) override {
    if (record == nullptr) return exhibits_.Offer(*stream_, index, nullptr, false);
    const auto source = observers_.find(record->source_id());
    const Seen seen{*record, *stream_, index, source == observers_.end() ? nullptr : source->second,
                    exhibits_.Refutes(*stream_, index)};
    const bool of_run = !stream_->header.standalone;
    if (of_run) {
      deeds_.Add(seen);
      chronicle_.Add(seen);
    }
    exhibits_.Offer(*stream_, index, &seen, of_run && chronicle_.marked());
  }

  void OnEnd(const format::Ending& /*ending*/) override {}

  void Finish(Detail& detail) {
    deeds_.Finish(detail.aspects);
    detail.timeline = chronicle_.Finish();
    detail.exhibits = exhibits_.Finish();
  }

 private:
  const std::vector<const Stream*>& streams_;
  const Run& run_;
  size_t next_ = 0;
  const Stream* stream_ = nullptr;
  std::unordered_map<uint32_t, const Observer*> observers_;
  Deeds deeds_;
  Chronicle chronicle_;
  Exhibits exhibits_;
};

Fd OpenNameless() {
  const char* set = std::getenv("TMPDIR");
  const std::string folder = set != nullptr && *set != '\0' ? set : "/tmp";
  std::string path = folder + "/packverify-XXXXXX";
  Fd file(mkstemp(path.data()));
  if (!file) FailErrno("cannot make {} in {}", kCopyName, folder);
  unlink(path.c_str());
  return file;
}

}  // namespace
}  // namespace details

void DetailCollector::OnPart(format::Kind kind, std::string_view stored) {
  Collector::OnPart(kind, stored);
  if (streams_read_.back().key == nullptr || !problem_.empty()) return;
  if (kind == format::Kind::kHeader) streams_kept_.push_back(&streams_read_.back());
  try {
    bytes_ += stored;
    if (bytes_.size() > details::kMostBytesInMemory) Spill();
  } catch (const std::exception& error) {
    problem_ = std::string(error.what()) + "; set TMPDIR to a folder with room for it";
  }
}

void DetailCollector::Spill() {
  if (!spilt_) spilt_ = details::OpenNameless();
  WriteAll(spilt_.get(), bytes_, details::kCopyName);
  bytes_.clear();
}

void DetailCollector::ReadAgain(format::PackVisitor& visitor) {
  if (!problem_.empty()) throw Error(problem_);
  if (!spilt_) return format::ReadPack(bytes_, details::kCopyName, visitor);
  Spill();
  if (lseek(spilt_.get(), 0, SEEK_SET) != 0) FailErrno("cannot rewind {}", details::kCopyName);
  format::ReadPack(spilt_.get(), details::kCopyName, visitor);
}

std::shared_ptr<const Detail> DetailCollector::Describe(const Run& run, const Closure& closure,
                                                        const PackResult& pack) {
  auto detail = std::make_shared<Detail>();
  if (run.assembly.streams.empty()) return detail;
  try {
    details::MapReach(run, closure, pack, *detail);
    details::Survey(run, closure, *detail);
    details::SecondReading reading(streams_kept_, run, closure, pack);
    ReadAgain(reading);
    reading.Finish(*detail);
  } catch (const std::exception& error) {
    detail->aspects.clear();
    detail->problem = Excerpt(error.what());
  }
  return detail;
}

}  // namespace evpack::review
