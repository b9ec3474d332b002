#include "verifier/evidence/moment.h"

#include <algorithm>

#include "base/time.h"
#include "verifier/evidence/evidence.h"

namespace evpack::verifier {

bool OnOneClock(const Moment& a, const Moment& b) {
  return a.mono != kNoTime && b.mono != kNoTime &&
         (a.by == b.by || a.by->source.clock() == b.by->source.clock());
}

Interval WallTime(const Moment& moment) {
  if (moment.wall == kNoTime) return {};
  const Moment& anchor = moment.by->anchor;
  if (!OnOneClock(anchor, moment)) return {moment.wall, moment.wall};
  const int64_t steady = Plus(anchor.wall, Minus(moment.mono, anchor.mono));
  return {std::min(moment.wall, steady), std::max(moment.wall, steady)};
}

Interval Elapsed(const Moment& a, const Moment& b, int64_t skew) {
  if (OnOneClock(a, b)) return {Minus(b.mono, a.mono), Minus(b.mono, a.mono)};
  const Interval from = WallTime(a);
  const Interval to = WallTime(b);
  return {Minus(Minus(to.least, from.most), skew),
          b.mono == kNoTime ? INT64_MAX : Plus(Minus(to.most, from.least), skew)};
}

void Span::Add(const Moment& at) {
  if (first_.by == nullptr) first_ = at;
  last_ = at;
  // The highest of each key is kept, so a complement finds the lowest.
  const Interval wall = WallTime(at);
  const std::array keys = {at.mono, ~at.mono, wall.least, wall.most, ~wall.most};
  auto& extremes = extremes_[at.mono == kNoTime ? 0 : 1];
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] >= extremes[i].key) extremes[i] = {keys[i], at};
  }
}

std::vector<Moment> Span::Edges() const {
  std::vector<Moment> edges;
  const auto add = [&](const Moment& at) {
    if (at.by != nullptr && std::ranges::count(edges, at.index, &Moment::index) == 0)
      edges.push_back(at);
  };
  add(last_);
  for (const auto& extremes : extremes_) {
    for (const Edge& edge : extremes) add(edge.at);
  }
  add(first_);
  return edges;
}

}  // namespace evpack::verifier
