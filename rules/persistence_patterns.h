#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "rules/persistence.h"
#include "rules/persistence_list.h"

// Finds the patterns of a persistence list that a path's segment may start.
namespace evpack::rules::persistence {

// Takes the first segment, and the slash after it, off a relative path.
inline std::string_view TakeSegment(std::string_view& path) {
  const size_t size = std::min(path.find('/'), path.size());
  const std::string_view segment(path.data(), size);
  path.remove_prefix(std::min(size + 1, path.size()));
  return segment;
}

constexpr char Fold(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

// Letter case is ignored throughout, because an output may lie on a file system that ignores it.
inline bool Same(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, Fold);
}

// One pattern of a list, cut after its first segment.
struct Pattern {
  const Row* row;
  std::string_view whole;
  std::string_view first;
  std::string_view rest;

  Listing As(Runs runs) const { return {runs, row->what, whole, row->words}; }
};

// A list, arranged so that an ordinary segment is dismissed by one look-up.
class Index {
 public:
  explicit Index(Lists list);

  // Every pattern that starts with this segment or ending, which is not empty, and a few others.
  const std::vector<Pattern>& Near(std::string_view segment) const { return slots_[Slot(segment)]; }
  const std::vector<Pattern>& settings() const { return settings_; }

 private:
  static constexpr size_t kSlots = 1024;

  static size_t Slot(std::string_view segment) {
    const auto at = [segment](size_t i) -> size_t { return static_cast<uint8_t>(segment[i]) | 32; };
    const size_t size = segment.size();
    return (at(0) * 131 + at(size / 2) * 31 + at(size - 1) * 7 + size * 257) % kSlots;
  }

  std::array<std::vector<Pattern>, kSlots> slots_;
  std::vector<Pattern> settings_;
};

const Index& IndexOf(uint32_t list);

// Whether `below`, the path after the pattern's first segment, completes the pattern. A link need
// only lead part of the way, since it stands in for the directories that follow.
bool Completes(const Pattern& pattern, std::string_view below, bool link);

}  // namespace evpack::rules::persistence
