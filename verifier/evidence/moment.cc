#include "verifier/evidence/moment.h"

#include <algorithm>

#include "base/time.h"
#include "verifier/evidence/evidence.h"

namespace evpack::verifier {
namespace {

bool Cited(const Moment& earlier, const Moment& later) {
  return std::ranges::any_of(later.by->stream->cites, [&](const Stream::Cite& cite) {
    return cite.stream == earlier.by->stream && earlier.index < cite.records &&
           cite.index <= later.index;
  });
}

}  // namespace

bool OnOneClock(const Moment& a, const Moment& b) {
  return a.mono != kNoTime && b.mono != kNoTime &&
         (a.by == b.by || a.by->source.clock() == b.by->source.clock());
}

Interval WallTime(const Moment& moment) {
  if (moment.wall == kNoTime) return {};
  const Moment& began = moment.by->began;
  if (!OnOneClock(began, moment)) return {moment.wall, moment.wall};
  const int64_t steady = Plus(began.wall, Minus(moment.mono, began.mono));
  return {std::min(moment.wall, steady), std::max(moment.wall, steady)};
}

bool Before(const Moment& a, const Moment& b, int64_t skew) {
  if (a.by->stream == b.by->stream) return a.index < b.index;
  if (OnOneClock(a, b)) return a.mono < b.mono;
  if (Cited(b, a)) return false;
  return Cited(a, b) || Plus(WallTime(a).most, skew) < WallTime(b).least;
}

Interval Elapsed(const Moment& a, const Moment& b, int64_t skew) {
  if (OnOneClock(a, b)) return {Minus(b.mono, a.mono), Minus(b.mono, a.mono)};
  const Interval from = WallTime(a);
  const Interval to = WallTime(b);
  return {Minus(Minus(to.least, from.most), skew),
          b.mono == kNoTime ? INT64_MAX : Plus(Minus(to.most, from.least), skew)};
}

}  // namespace evpack::verifier
