#include "verifier/run/order.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "base/time.h"
#include "verifier/evidence/capacity.h"
#include "verifier/run/graph.h"

namespace evpack::verifier {
namespace {

// In the order of their indexes.
std::vector<Moment> LandmarksOf(const Stream& stream) {
  std::vector<Moment> landmarks;
  for (const Kept& kept : stream.kept) {
    if (kept.vouched() && !kept.activity) landmarks.push_back(kept.at);
  }
  for (const Observer& observer : stream.observers) {
    if (!observer.outside) continue;
    if (IsPlanned(observer.began)) landmarks.push_back(observer.began);
    if (observer.ended && IsPlanned(observer.ended->at)) landmarks.push_back(observer.ended->at);
  }
  std::ranges::sort(landmarks, {}, &Moment::index);
  return landmarks;
}

// A path leads from one landmark to another exactly if a chain of them is placed so.
class Placings {
 public:
  Placings(const std::vector<const Stream*>& streams, int64_t skew) {
    for (const Stream* stream : streams) {
      const size_t first = landmarks.size();
      std::ranges::copy(LandmarksOf(*stream), std::back_inserter(landmarks));
      ranges_[stream] = {first, landmarks.size()};
    }
    graph.resize(landmarks.size());
    for (const Stream* stream : streams) ByPositionAndPins(*stream);
    ByClocks(skew);
  }

  // They are the graph's first nodes.
  std::vector<Moment> landmarks;
  Graph graph;

 private:
  using Nodes = std::vector<size_t>;

  // The stream's first landmark from this index on, or the end of its range.
  size_t From(const Stream& stream, uint64_t index) const {
    const auto [first, end] = ranges_.at(&stream);
    return std::ranges::lower_bound(landmarks.data() + first, landmarks.data() + end, index, {},
                                    &Moment::index) -
           landmarks.data();
  }

  void ByPositionAndPins(const Stream& stream) {
    const auto [first, end] = ranges_.at(&stream);
    for (size_t i = first; i + 1 < end; ++i) graph[i].push_back(i + 1);
    for (const Stream::Cite& cite : stream.cites) {
      const size_t past = From(*cite.stream, cite.records);
      if (past > ranges_.at(cite.stream).first) graph[past - 1].push_back(From(stream, cite.index));
    }
  }

  void ByClocks(int64_t skew) {
    // The empty name stands for no clock.
    std::map<std::string_view, Nodes> clocks;
    for (size_t i = 0; i < landmarks.size(); ++i) {
      const Moment& at = landmarks[i];
      clocks[at.mono == kNoTime ? std::string_view() : at.by->source.clock()].push_back(i);
    }
    const auto mono = [&](size_t i) { return landmarks[i].mono; };
    std::vector<Nodes> groups;
    for (const auto& [name, members] : clocks) {
      name.empty() ? ByWall(members, members, skew)
                   : LinkBelow(graph, members, mono, members, mono);
      groups.push_back(members);
    }
    // Groups are merged two by two, so that each pair of clocks meets once.
    for (size_t i = 0; i + 1 < groups.size(); i += 2) {
      Nodes both = std::move(groups[i]);
      ByWall(both, groups[i + 1], skew);
      ByWall(groups[i + 1], both, skew);
      std::ranges::copy(groups[i + 1], std::back_inserter(both));
      groups.push_back(std::move(both));
    }
  }

  void ByWall(const Nodes& from, const Nodes& to, int64_t skew) {
    LinkBelow(
        graph, from, [&](size_t i) { return Plus(WallTime(landmarks[i]).most, skew); }, to,
        [&](size_t i) { return WallTime(landmarks[i]).least; });
  }

  std::map<const Stream*, std::pair<size_t, size_t>> ranges_;
};

}  // namespace

Order::Order(const std::vector<const Stream*>& streams, int64_t skew) : skew_(skew) {
  const Placings placings(streams, skew);
  // Only landmarks on a cycle of placings can be on one of unopposed placings, and they are few.
  std::vector<Moment> suspects;
  for (const std::vector<size_t>& cycle : Cycles(placings.graph)) {
    for (const size_t node : cycle) {
      if (node < placings.landmarks.size()) suspects.push_back(placings.landmarks[node]);
    }
  }
  if (suspects.size() > kMostContradicted) {
    for (const Moment& at : suspects) knots_[{at.by->stream, at.index}] = 0;
    return;
  }
  Graph unopposed(suspects.size());
  for (size_t a = 0; a < suspects.size(); ++a) {
    for (size_t b = 0; b < suspects.size(); ++b) {
      if (Before(suspects[a], suspects[b])) unopposed[a].push_back(b);
    }
  }
  for (const std::vector<size_t>& cycle : Cycles(unopposed)) {
    for (const size_t node : cycle)
      knots_[{suspects[node].by->stream, suspects[node].index}] = cycle.front();
  }
}

bool Order::Places(const Moment& a, const Moment& b) const {
  if (a.by->stream == b.by->stream && a.index < b.index) return true;
  const auto covers = [&](const Stream::Cite& cite) {
    return cite.stream == a.by->stream && a.index < cite.records && cite.index <= b.index;
  };
  if (std::ranges::any_of(b.by->stream->cites, covers)) return true;
  return OnOneClock(a, b) ? a.mono < b.mono : Plus(WallTime(a).most, skew_) < WallTime(b).least;
}

bool Order::Before(const Moment& a, const Moment& b) const {
  if (!Places(a, b) || Places(b, a)) return false;
  const auto one = knots_.find({a.by->stream, a.index});
  const auto other = knots_.find({b.by->stream, b.index});
  return one == knots_.end() || other == knots_.end() || one->second != other->second;
}

}  // namespace evpack::verifier
