#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "verifier/evidence/text_head.h"

namespace evpack::verifier {

// Summarises any number of paths in at most `capacity` entries. When it is full, the paths that are
// most alike merge into their common prefix, so the entries always cover every path added.
// Without kCounts, entries' counts mean nothing, and a path that is covered already costs less.
template <typename Example, bool kCounts = true>
class PrefixCover {
 public:
  struct Entry {
    std::string text;
    // `text` stands for every path that starts with it, rather than for itself.
    bool merged = false;
    uint64_t count = 0;
    Example example;
  };

  explicit PrefixCover(size_t capacity) : capacity_(capacity) {}

  // Calls `make_example` only if no entry covers `path` yet.
  template <typename MakeExample>
  void Add(std::string_view path, MakeExample make_example) {
    const TextHead head(path, /*is_prefix=*/false);
    const size_t after = CountUpTo(path, head);
    if (after > 0 && Covers(after - 1, path, head)) {
      if constexpr (kCounts) ++entries_[after - 1].count;
      return;
    }
    entries_.insert(entries_.begin() + after, Entry{std::string(path), false, 1, make_example()});
    heads_.insert(heads_.begin() + after, head);
    if (entries_.size() > capacity_) Shrink();
  }

  // Has the processor start to fetch what the next Add will search.
  void Fetch() const {
    constexpr size_t kPerCacheLine = 64 / sizeof(TextHead);
    for (size_t i = 0; i < heads_.size(); i += kPerCacheLine) {
      __builtin_prefetch(&heads_[i]);
      // GCC removes a loop that does nothing else.
      asm volatile("");
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  // How many entries sort before `path` or equal it.
  size_t CountUpTo(std::string_view path, const TextHead& head) const {
    size_t first = 0;
    for (size_t size = heads_.size(); size > 0; size /= 2) {
      const size_t middle = first + size / 2;
      bool up_to = heads_[middle].Before(head);
      if (heads_[middle].Ties(head)) up_to = entries_[middle].text <= path;
      // Arithmetic, since a branch here would be mispredicted half of the time.
      first += (size - size / 2) * static_cast<size_t>(up_to);
    }
    return first;
  }

  bool Covers(size_t index, std::string_view path, const TextHead& head) const {
    if (heads_[index].SurelyStarts(head)) return true;
    const Entry& entry = entries_[index];
    return entry.merged ? path.starts_with(entry.text) : path == entry.text;
  }

  static size_t Shared(const Entry& a, const Entry& b) {
    return std::ranges::mismatch(a.text, b.text).in1 - a.text.begin();
  }

  // Merges at least a quarter of the neighbouring pairs.
  void Shrink() {
    std::vector<size_t> shared;
    for (size_t i = 1; i < entries_.size(); ++i)
      shared.push_back(Shared(entries_[i - 1], entries_[i]));
    std::ranges::sort(shared);
    const size_t least = shared[shared.size() * 3 / 4];
    std::vector<Entry> kept;
    for (Entry& entry : entries_) {
      const size_t common = kept.empty() ? 0 : Shared(kept.back(), entry);
      if (kept.empty() || common < least) {
        kept.push_back(std::move(entry));
        continue;
      }
      kept.back().text.resize(common);
      kept.back().merged = true;
      kept.back().count += entry.count;
    }
    entries_ = std::move(kept);
    heads_.clear();
    for (const Entry& entry : entries_) heads_.emplace_back(entry.text, entry.merged);
  }

  size_t capacity_;
  // Sorted, and no merged entry is a prefix of another entry.
  std::vector<Entry> entries_;
  // Theirs, side by side, so that a search touches little memory.
  std::vector<TextHead> heads_;
};

}  // namespace evpack::verifier
