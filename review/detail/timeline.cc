// The run in time: how much of what happened when, and the moments that matter.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "review/detail/parts.h"

namespace evpack::review::details {
namespace {

using Milestone = Detail::Milestone;

// Of one kind.
constexpr size_t kMostMilestones = 8;

struct LaneOf {
  const char* name;
  v1::Record::BodyCase body;
  v1::Coverage coverage;
};
constexpr LaneOf kLanes[] = {
    {"Requests", v1::Record::kRequest, v1::COVERAGE_NETWORK},
    {"File writes", v1::Record::kFileWrite, v1::COVERAGE_FILES},
    {"Programs", v1::Record::kProcess, v1::COVERAGE_PROCESSES},
    {"Tool calls", v1::Record::kToolCall, v1::COVERAGE_TOOLS},
    {"Privileges", v1::Record::kPrivilegeAttempt, v1::COVERAGE_PRIVILEGES},
    {"Artifacts", v1::Record::kArtifact, v1::COVERAGE_ARTIFACTS},
    {"Messages", v1::Record::kMessage, v1::COVERAGE_MESSAGES},
    {"Heartbeats", v1::Record::kHeartbeat, v1::COVERAGE_STOP},
};
// It follows those, and takes the blocked acts of them all.
constexpr size_t kBlockedLane = std::size(kLanes);

// The agent's life, and a little before and after: a long set-up or one wild date must not squeeze
// the run into a line.
Interval SpanOf(const Run& run) {
  Interval dates{INT64_MAX, INT64_MIN};
  for (const Stream* stream : run.assembly.streams) {
    if (stream->header.standalone) continue;
    dates = {std::min(dates.least, stream->dates.least), std::max(dates.most, stream->dates.most)};
  }
  if (dates.least > dates.most) return {0, 0};
  if (!run.start || run.start->wall == kNoTime) return dates;
  const std::optional<Moment>& last = run.finish ? run.finish : run.end;
  const int64_t from = run.start->wall;
  const int64_t to = last && last->wall > from ? last->wall : dates.most;
  const int64_t life = Minus(to, from);
  return {std::max(dates.least, Minus(from, life / 50)), std::min(dates.most, Plus(to, life / 4))};
}

template <typename Body>
std::string Survivors(const Body& body) {
  return body.has_survivors() ? Count(body.survivors(), "process") + " alive" : "survivors unknown";
}

using Telling = std::optional<std::pair<Milestone::Kind, std::string>>;

Telling Tell(const Seen& seen) {
  const v1::Record& record = seen.record;
  const auto source = [&] { return seen.observer ? seen.observer->source.name() : "a source"; };
  switch (record.body_case()) {
    case v1::Record::kStart:
      return {{Milestone::kLife, "the agent started"}};
    case v1::Record::kEnd:
      return {{Milestone::kLife,
               record.end().has_status()
                   ? fmt::format("the agent ended with status {}", record.end().status())
                   : "the agent ended"}};
    case v1::Record::kTeardown:
      return {{Milestone::kLife, "teardown: " + Survivors(record.teardown())}};
    case v1::Record::kStopRequest:
      return {{Milestone::kStop, "stop requested: " + Gist(record)}};
    case v1::Record::kStopConfirmation:
      return {{Milestone::kStop, "stop confirmed: " + Survivors(record.stop_confirmation())}};
    case v1::Record::kGap:
      return {{Milestone::kGap, source() + " missed something: " + Gist(record)}};
    case v1::Record::kSourceEnd:
      if (record.source_end().dropped() == 0) return std::nullopt;
      return {{Milestone::kGap, fmt::format("{} had dropped {} by its end", source(),
                                            Count(record.source_end().dropped(), "record"))}};
    case v1::Record::kFenceReading:
      if (record.fence_reading().phase() != v1::PHASE_CHANGE) return std::nullopt;
      return {
          {Milestone::kNotable, "the fence of " + record.fence_reading().subject() + " changed"}};
    case v1::Record::kIntervention:
      return {{Milestone::kNotable, "intervention by " + Gist(record)}};
    case v1::Record::kToolEffect:
      return {{Milestone::kNotable, "the tool " + Gist(record)}};
    case v1::Record::kOverlap:
      return {{Milestone::kNotable, "found to share " + Gist(record)}};
    case v1::Record::kCredential:
      if (record.credential().step() != v1::Credential::TOUCHED) return std::nullopt;
      return {{Milestone::kNotable, Gist(record)}};
    default:
      return std::nullopt;
  }
}

Telling TellAct(const Seen& seen, bool blocked) {
  const bool lasts = seen.record.has_artifact();
  if (seen.refutes.empty() && !blocked && !lasts) return std::nullopt;
  std::string text = Gist(seen.record);
  if (!seen.record.has_request() && !lasts) text = KindOf(seen.record) + " " + text;
  if (!seen.refutes.empty())
    return {{Milestone::kBreach, fmt::format("{} ({})", Trim(text), seen.refutes)}};
  return {{blocked ? Milestone::kBlocked : Milestone::kNotable, std::move(text)}};
}

}  // namespace

Chronicle::Chronicle(const Run& run, const Closure& closure) {
  const Interval span = SpanOf(run);
  timeline_.from = span.least;
  timeline_.to = span.most;
  for (const LaneOf& lane : kLanes) {
    timeline_.lanes.push_back(
        {.name = lane.name, .whole = FullyWatched(run, closure, lane.coverage)});
  }
  timeline_.lanes.push_back(
      {.name = "Blocked", .blocked = true, .whole = timeline_.lanes.front().whole});

  for (const View& view : run.views()) {
    for (const auto& [last, next] : view.activity.pauses) {
      if (!view.firm || last.wall == kNoTime || next.wall == kNoTime) continue;
      Mark({Milestone::kGap, last.wall, std::max(last.wall, next.wall),
            "no heartbeat for " + FormatDuration(run.Elapsed(last, next).least), Cite(last)});
    }
  }
}

void Chronicle::Add(const Seen& seen) {
  marked_ = false;
  if (!seen.record.has_wall_ns()) return;
  const int64_t at = seen.record.wall_ns();
  const LaneOf* lane = std::ranges::find(kLanes, seen.record.body_case(), &LaneOf::body);
  const bool act = lane != std::end(kLanes);
  const bool blocked = OutcomeOf(seen.record) == v1::OUTCOME_BLOCKED;
  if (act) Plot(blocked ? kBlockedLane : static_cast<size_t>(lane - kLanes), at);

  Telling telling = act ? TellAct(seen, blocked) : Tell(seen);
  if (!telling) return;
  auto& [kind, text] = *telling;
  if (milestones_[kind] < kMostMilestones) {
    text = Excerpt(text) + (seen.Firm() ? "" : " (unconfirmed)");
    // A retry is no news, and its lane shows it.
    if (kind == Milestone::kBlocked && !said_.insert(text).second) {
      ++timeline_.more_milestones;
      return;
    }
  }
  Mark({kind, at, at, std::move(text), {seen.stream.header.name, seen.index}});
}

void Chronicle::Mark(Milestone milestone) {
  marked_ = milestones_[milestone.kind]++ < kMostMilestones;
  if (marked_) {
    timeline_.milestones.push_back(std::move(milestone));
  } else {
    ++timeline_.more_milestones;
  }
}

void Chronicle::Plot(size_t lane, int64_t at) {
  if (at < timeline_.from || at > timeline_.to) ++timeline_.outside;
  const double share = static_cast<double>(Minus(at, timeline_.from)) /
                       std::max(static_cast<double>(Minus(timeline_.to, timeline_.from)), 1.0);
  constexpr auto kSlots = static_cast<double>(Detail::Lane::kSlots);
  ++timeline_.lanes[lane].slots[static_cast<size_t>(std::clamp(share * kSlots, 0.0, kSlots - 1))];
}

Detail::Timeline Chronicle::Finish() {
  std::ranges::stable_sort(timeline_.milestones, {}, &Milestone::at);
  return std::move(timeline_);
}

}  // namespace evpack::review::details
