#include "rules/persistence_patterns.h"

#include "base/text.h"
#include "rules/paths.h"

namespace evpack::rules::persistence {
namespace {

bool SegmentMatches(std::string_view segment, std::string_view pattern) {
  if (pattern.find('*') == pattern.npos) return Same(segment, pattern);
  std::array<char, 256> lower;
  // No file system has longer names.
  if (segment.size() > lower.size()) return false;
  std::ranges::transform(segment, lower.begin(), Fold);
  return MatchesGlob({lower.data(), segment.size()}, pattern);
}

}  // namespace

Index::Index(Lists list) {
  for (const Row& row : kList) {
    if ((row.lists & list) == 0) continue;
    for (const std::string_view whole : Split(row.patterns, ' ')) {
      std::string_view rest = whole;
      std::string_view first = TakeSegment(rest);
      if (first.starts_with("*.")) first.remove_prefix(1);
      (row.test >= Test::kSetting ? settings_ : slots_[Slot(first)])
          .push_back({&row, whole, first, rest});
    }
  }
}

const Index& IndexOf(uint32_t list) {
  static const Index kFirst(kOnly1);
  if (list == 1) return kFirst;
  static const Index kSecond(kFrom2);
  return kSecond;
}

bool Completes(const Pattern& pattern, std::string_view below, bool link) {
  // A link that is merely called `lib` or `run` is ordinary.
  if (below.empty() && !pattern.rest.empty()) return link && pattern.first.starts_with('.');
  for (std::string_view rest = pattern.rest; !rest.empty();) {
    if (below.empty()) return link;
    if (rest == "**") return true;
    if (!SegmentMatches(TakeSegment(below), TakeSegment(rest))) return false;
  }
  return below.empty();
}

}  // namespace evpack::rules::persistence
