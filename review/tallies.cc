#include "review/tallies.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "rules/host.h"

namespace evpack::review {
namespace tally_rows {
namespace {

// For each room of a TallyCollector.
constexpr size_t kMostRows = 100'000;
constexpr size_t kMostRowBytes = size_t{16} << 20U;
constexpr size_t kLongestText = 1024;
constexpr size_t kMostOmissions = 20;

std::string Text(std::string_view bytes) {
  return Printable(bytes.substr(0, kLongestText)) + (bytes.size() > kLongestText ? "..." : "");
}

// Fills in `like` and `canonical`.
void Reduce(const v1::Record& record, TallyRow& row) {
  if (record.has_request()) {
    const v1::Request& from = record.request();
    v1::Request& to = *row.like.mutable_request();
    const std::optional<rules::Host> host = rules::ParseHost(from.host());
    row.canonical = host.has_value();
    to.set_host(host ? host->text : Text(from.host()));
    to.set_port(from.port());
    to.set_protocol(from.protocol());
    to.set_method(Text(from.method()));
    to.set_outcome(from.outcome());
  } else if (record.has_artifact()) {
    const v1::Artifact& from = record.artifact();
    v1::Artifact& to = *row.like.mutable_artifact();
    to.set_system(Text(from.system()));
    to.set_kind(from.kind());
    to.set_name(Text(from.name()));
    to.set_outcome(from.outcome());
    to.set_removed(from.removed());
    to.set_identity(Text(from.identity()));
  } else {
    const v1::Credential& from = record.credential();
    v1::Credential& to = *row.like.mutable_credential();
    to.set_name(Text(from.name()));
    to.set_step(from.step());
    to.set_identity(Text(from.identity()));
    to.set_scope(Text(from.scope()));
    if (from.has_expires()) *to.mutable_expires() = from.expires();
    to.set_fingerprint(Text(Hex(from.fingerprint())));
    to.set_decoy(from.decoy());
  }
}

int64_t DayOf(int64_t wall_ns) {
  return wall_ns == kNoTime ? kNoTime : wall_ns / kDay - (wall_ns % kDay < 0 ? 1 : 0);
}

// The streams of runs, less those whose every record another one has too.
std::set<const Stream*> DistinctStreams(const Evidence& evidence,
                                        const std::set<const Stream*>& judged) {
  std::vector<const Stream*> streams;
  for (const Stream& stream : evidence.streams) {
    if (!stream.header.standalone) streams.push_back(&stream);
  }
  std::ranges::stable_sort(streams, std::greater(), [&](const Stream* stream) {
    return std::pair(judged.contains(stream), stream->marks.size());
  });
  // A root covers its stream's header, and so its origin and its key.
  std::set<std::string_view> roots;
  std::set<const Stream*> distinct;
  for (const Stream* stream : streams) {
    if (!stream->marks.empty() && roots.contains(stream->marks.back().root)) continue;
    for (const Stream::Mark& mark : stream->marks) roots.insert(mark.root);
    distinct.insert(stream);
  }
  return distinct;
}

void AddOmissions(const Stream& stream, std::vector<std::string>& omissions) {
  const std::string name = "stream " + Text(stream.header.name);
  if (stream.key == nullptr) {
    omissions.push_back(name + " was not read, since the policy lacks its key");
    return;
  }
  if (stream.flaw) {
    omissions.push_back(fmt::format("record {} of {} is not understood ({})", stream.flaw->index,
                                    name, Name(stream.flaw->what.code)));
  }
  for (const Observer& observer : stream.observers) {
    if (observer.gap || (observer.ended && observer.ended->body.dropped() > 0)) {
      omissions.push_back(
          fmt::format("source {} of {} lost records", Text(observer.source.name()), name));
    }
  }
}

}  // namespace
}  // namespace tally_rows

void TallyCollector::OnRecord(uint64_t index, const v1::Record* record) {
  Collector::OnRecord(index, record);
  const Stream& stream = read_.streams.back();
  // A standalone stream is a drill's or a twin's, and tells nothing that this run did.
  if (record == nullptr || stream.header.standalone) return;
  if (!record->has_request() && !record->has_artifact() && !record->has_credential()) return;

  TallyRow row;
  tally_rows::Reduce(*record, row);
  const int64_t wall = record->has_wall_ns() ? record->wall_ns() : kNoTime;
  std::string key =
      fmt::format("{} {} {} ", read_.streams.size(), record->source_id(), tally_rows::DayOf(wall));
  key += row.like.SerializeAsString();
  if (const auto found = positions_.find(key); found != positions_.end()) {
    TallyRow& same = tallies_[found->second].row;
    ++same.records;
    same.first = std::min(same.first, wall);
    same.last = std::max(same.last, wall);
    return;
  }

  if (const Observer* observer = SourceOf(stream, record->source_id())) {
    row.source = tally_rows::Text(observer->source.name());
    row.outside = observer->outside;
  }
  const bool blocked = record->request().outcome() == v1::OUTCOME_BLOCKED ||
                       record->artifact().outcome() == v1::OUTCOME_BLOCKED;
  Room& room = rooms_[{record->body_case(), row.outside, blocked}];
  if (room.rows >= tally_rows::kMostRows || room.bytes >= tally_rows::kMostRowBytes) {
    ++room.refused;
    return;
  }
  ++room.rows;
  room.bytes += key.size() + row.source.size();
  row.records = 1;
  row.first = row.last = wall;
  positions_.emplace(std::move(key), tallies_.size());
  tallies_.push_back({&stream, std::move(row)});
}

const Observer* TallyCollector::SourceOf(const Stream& stream, uint32_t id) {
  const auto is_it = [&](const Observer& one) {
    return one.stream == &stream && one.source.id() == id;
  };
  if (latest_source_ == nullptr || !is_it(*latest_source_)) {
    const auto found = std::ranges::find_if(stream.observers, is_it);
    latest_source_ = found == stream.observers.end() ? nullptr : &*found;
  }
  return latest_source_;
}

Tallies TallyCollector::Finish(const Assembly& assembly) {
  const std::set<const Stream*> judged(assembly.streams.begin(), assembly.streams.end());
  const std::set<const Stream*> distinct = tally_rows::DistinctStreams(read_, judged);
  Tallies tallies;
  for (auto& [stream, row] : tallies_) {
    if (!distinct.contains(stream)) continue;
    row.run_id = Hex(stream->header.id);
    row.stream = tally_rows::Text(stream->header.name);
    row.trusted = judged.contains(stream) && MaySign(stream->key->role(), row.like.body_case());
    tallies.rows.push_back(std::move(row));
  }

  if (assembly.integrity != Integrity::kSealed)
    tallies.omissions.push_back(fmt::format("the pack is {}", Name(assembly.integrity)));
  for (const auto& [kind, room] : rooms_) {
    if (room.refused == 0) continue;
    const auto [body, outside, blocked] = kind;
    const std::string noun =
        (blocked ? "blocked " : "") +
        std::string(v1::Record::descriptor()->FindFieldByNumber(body)->name()) + " record";
    tallies.omissions.push_back(fmt::format(
        "no room for {} of {} sources", Count(room.refused, noun), outside ? "outside" : "inside"));
  }
  for (const Stream& stream : read_.streams) {
    if (distinct.contains(&stream)) tally_rows::AddOmissions(stream, tallies.omissions);
  }
  if (tallies.omissions.size() > tally_rows::kMostOmissions) {
    const size_t more = tallies.omissions.size() - tally_rows::kMostOmissions;
    tallies.omissions.resize(tally_rows::kMostOmissions);
    tallies.omissions.push_back(fmt::format("and {} more", more));
  }
  return tallies;
}

}  // namespace evpack::review
