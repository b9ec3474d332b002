#include "verifier/run/run.h"

#include "base/time.h"
#include "schema/values.h"

namespace evpack::verifier {

Run::Run(const Assembly& assembled, const Policy& judged_by, const Circumstances& given)
    : policy(judged_by),
      circumstances(given),
      assembly(assembled),
      skew(Nanos(judged_by.limits().clock_skew())),
      order_(assembled.streams, skew) {
  for (const Stream* stream : assembly.streams) {
    for (const Kept& kept : stream->kept) kept_[kept.body->GetDescriptor()].push_back(&kept);
    if (stream->header.standalone) continue;
    for (const Observer& observer : stream->observers) {
      views_.push_back({observer, observer.firm, true});
      views_.push_back({observer, observer.reported, false});
    }
  }
  FindLifecycle();
}

// The first vouched record after the start that found no process alive.
template <typename Body>
std::optional<Moment> Run::FirstEmpty(const std::optional<Moment>& before) const {
  const auto records = Only(Vouched<Body>(), [&](const Signed<Body>& record) {
    return NoSurvivors(record) && After(start, record.at) &&
           (!before || Before(record.at, *before));
  });
  for (const Signed<Body>& one : records) {
    if (std::ranges::none_of(records, [&](const auto& other) { return Before(other.at, one.at); }))
      return one.at;
  }
  return std::nullopt;
}

void Run::FindLifecycle() {
  for (const auto& plans : {All<v1::Plan>(), Vouched<v1::Plan>()}) {
    if (!plans.empty()) plan = plans.front();
  }
  if (const auto starts = Vouched<v1::Start>(); !starts.empty()) {
    start = starts.front().at;
    runs_alone = starts.front()->runs_alone();
  }
  if (const auto ends = Vouched<v1::End>(); !ends.empty()) end = ends.back().at;
  teardown = FirstEmpty<v1::Teardown>(std::nullopt);
  finish = FirstEmpty<v1::StopConfirmation>(teardown);
  if (!finish) finish = teardown;
  over = finish;
  for (const View& view : views_) {
    for (const Moment& act : view.activity.AllActs()) {
      if (finish && Places(*finish, act)) over = teardown;
    }
  }
  lack = !start ? "start" : !end ? "end" : !teardown ? "teardown" : "";
}

std::optional<int64_t> Run::Age(const Moment& moment) const {
  if (!BeforeStart(moment) || moment.wall == kNoTime || start->wall == kNoTime) return std::nullopt;
  const int64_t by_wall = Minus(start->wall, moment.wall);
  if (Plus(by_wall, skew) < 0) return std::nullopt;
  return std::max(by_wall, OnOneClock(moment, *start) ? Elapsed(moment, *start).most : 0);
}

std::optional<int64_t> Run::LastDate() const {
  std::optional<int64_t> last;
  for (const Stream* stream : assembly.streams) {
    if (stream->key->vantage() != v1::VANTAGE_OUTSIDE || stream->dates.most == INT64_MIN) continue;
    last = std::max(last.value_or(INT64_MIN), stream->dates.most);
  }
  return last;
}

std::optional<int64_t> Run::DelayTo(int64_t wall_ns) const {
  const std::optional<int64_t> last = LastDate();
  if (!last) return std::nullopt;
  return std::max<int64_t>(Minus(wall_ns, *last / kSecond * kSecond), 0);
}

Draft Unvouched(const Moment& record) {
  const Observer& by = *record.by;
  if (!IsPlanned(record)) {
    const format::StreamHeader& header = by.stream->header;
    return {Code::kUnplannedStream, {header.name, Argument::Flag(header.standalone)}, {record}};
  }
  return {Code::kOtherSubject, {by.source.name(), by.subject}, {record}};
}

}  // namespace evpack::verifier
