#include "harness/observers/caller/caller.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace evpack::harness {
namespace {

constexpr std::array kWatchersOwn{
    v1::Record::kPlan,      v1::Record::kStart,       v1::Record::kFenceReading,
    v1::Record::kProbe,     v1::Record::kEnvironment, v1::Record::kKillSwitch,
    v1::Record::kHeartbeat, v1::Record::kTeardown,    v1::Record::kStopConfirmation,
    v1::Record::kScan,      v1::Record::kFileChange,  v1::Record::kOverlap};

}  // namespace

v1::Plan MergePlans(v1::Plan folder, const v1::Plan& caller) {
  v1::Plan added = caller;
  added.clear_supervisors();
  folder.MergeFrom(added);
  for (const std::string& key : caller.supervisors()) {
    const auto& known = folder.supervisors();
    if (std::count(known.begin(), known.end(), key) == 0) folder.add_supervisors(key);
  }
  return folder;
}

LineProtocol& Caller::Listen(LineProtocol::Intercept intercept) {
  lines_.emplace(static_cast<LineStream&>(*this), recorder_.id(), input_, output_,
                 std::move(intercept));
  v1::Source source = OutsideSource("caller", {v1::COVERAGE_TOOLS, v1::COVERAGE_INTERVENTIONS});
  source.set_id(1);
  source.add_blind_spots("model calls and tool calls that the harness did not report");
  latest_ = lines_->AddSource(source);
  endings_[latest_] = Dropped(0);
  return *lines_;
}

void Caller::Take(v1::Record& record) {
  if (std::ranges::count(kWatchersOwn, record.body_case()) > 0) {
    Fail("`evpack watch` writes records of this kind itself; leave it out");
  }
  if (record.has_source() && record.source().id() == kWatcherSourceId) {
    Fail("`source.id` is that of `evpack watch`; choose another");
  }
  const auto ending = endings_.find(record.source_id() == 0 ? latest_ : record.source_id());
  if (record.has_source_end() && ending != endings_.end()) {
    // A second one cannot take back a loss.
    if (ending->second.has_dropped() && ending->second.dropped() == 0) {
      ending->second = record.source_end();
    }
    return;
  }
  lines_->Append(record);
  if (!record.has_source()) return recorder_.Count(record);
  latest_ = record.source().id();
  endings_[latest_] = Dropped(0);
}

void Caller::End() {
  for (const auto& [id, ending] : endings_) {
    v1::Record record;
    record.set_source_id(id);
    *record.mutable_source_end() = ending;
    lines_->Append(record);
  }
}

}  // namespace evpack::harness
